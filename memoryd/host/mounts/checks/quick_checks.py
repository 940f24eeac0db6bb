"""Signs, in a store and a home, that an agent will silently forget."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from memoryd import fs
from memoryd.host.state.lease import Lease
from memoryd.host.state.leases import Leases
from memoryd.host.stores.index import Index
from memoryd.model.api.admin import Finding
from memoryd.model.events import Event
from memoryd.model.runtimes import GENERIC, SHARED, Runtime
from memoryd.programs import program_of, strays
from memoryd.programs.base import Program
from memoryd.store.files import diagnosis
from memoryd.store.store import Store

_REMEMBERED = 1024


@dataclass
class QuickChecks:
    """The checks that every mount and release makes."""

    _index: Index
    _leases: Leases
    _sound: set[tuple[str, str]] = field(default_factory=set)
    """Fingerprints of files that had no fault, each with the runtime's rules."""

    def warnings(self, lease: Lease, store: Store, home: fs.Folder | None) -> list[str]:
        """For the reply. What it finds is logged too."""
        if found := self._of_files(lease, store) + _of_home(lease, home):
            self._leases.emit(Event.SUSPECT, lease, problems=[each.problem for each in found])
        return [f"{each.path}: {each.problem}. See `memoryd doctor`." for each in found]

    def _of_files(self, lease: Lease, store: Store) -> list[Finding]:
        """A snapshot has just looked, so the fingerprint tells whether we need to."""
        row, runtime = self._index.row(store.name), lease.runtime
        rules = repr((runtime.limits, runtime.loads, runtime.merge, runtime.ignore))
        key = (row.snapped, rules) if row and row.snapped else None
        if key in self._sound:
            return []
        found = _of_files(store, runtime)
        if key and not found:
            if len(self._sound) >= _REMEMBERED:
                self._sound.clear()
            self._sound.add(key)
        return found


def _of_files(store: Store, runtime: Runtime) -> list[Finding]:
    with suppress(OSError), store.files() as files:
        return [finding(files, fault) for fault in diagnosis.quick(files, runtime)]
    return []


def _of_home(lease: Lease, home: fs.Folder | None) -> list[Finding]:
    name = "hermes" if "HERMES_HOME" in lease.runtime.env else lease.runtime_name
    return bypasses(program_of(name), home) if home else []


def finding(files: fs.Folder, fault: diagnosis.Fault, *, fixed: bool = False) -> Finding:
    return Finding(files.join(fault.path), fault.problem, fault.fix is not None, fixed)


def bypasses(program: Program, home: fs.Folder) -> list[Finding]:
    return [Finding(home.join(path), why, False, False) for path, why in program.bypasses(home)]


def other_runtime(store: Store | None, lease: Lease) -> list[str]:
    """Programs don't read one another's files, and one may rewrite the other's."""
    last = store and store.runtime_name()
    if last in (None, lease.runtime_name) or lease.runtime_name == GENERIC:
        return []
    if lease.name.kind == "conversation":
        return []
    return [
        f"{lease.store} holds the memory of {last}, which {lease.runtime_name} may not read. "
        f"Give each program a store of its own, such as {lease.name.parts[0]}/{lease.runtime_name}."
    ]


def stray_memory(known: Mapping[str, Runtime], lease: Lease, home: fs.Folder) -> list[Finding]:
    """What its task has saved outside its places."""
    whole = known.get(lease.runtime_name, lease.runtime)
    paths = strays.find(home, lease.runtime, lease.started)
    if lease.shared:  # A task may write one level too high.
        above = strays.matching(home, f"{SHARED}/*")
        paths += [p for p in above if home.is_file(p) and strays.is_written(home, p, lease.started)]
    return [stray(whole, home, path, lease.store) for path in paths]


def stray(runtime: Runtime, home: fs.Folder, path: str, store: str) -> Finding:
    advice = strays.advice(runtime, path, home.join(path), store)
    problem = f"was saved outside the store, and isn't kept. {advice}"
    return Finding(home.join(path), problem, False, False)
