"""Signs, in a store and a home, that an agent will silently forget."""

from contextlib import suppress

from memoryd import fs
from memoryd.host.state.lease import Lease
from memoryd.host.state.leases import Leases
from memoryd.model.api.admin import Finding
from memoryd.model.events import Event
from memoryd.model.runtimes import Runtime
from memoryd.store.files import diagnosis
from memoryd.store.store import Store


def warnings(leases: Leases, lease: Lease, store: Store, home: fs.Folder | None) -> list[str]:
    """For the reply to a mount or a release. What it finds is logged too."""
    if found := quick(store, lease.runtime, home):
        leases.emit(Event.SUSPECT, lease, problems=[each.problem for each in found])
    return [f"{each.path}: {each.problem}. See `memoryd doctor`." for each in found]


def quick(store: Store, runtime: Runtime, home: fs.Folder | None) -> list[Finding]:
    """Those that are cheap enough to look for at every mount and release."""
    found: list[Finding] = []
    if runtime.merge == "entries":
        with suppress(OSError), store.files() as files:
            found += [finding(files, fault) for fault in diagnosis.quick(files, runtime)]
    if home and "HERMES_HOME" in runtime.env:
        found += bypass(home)
    return found


def finding(files: fs.Folder, fault: diagnosis.Fault, *, fixed: bool = False) -> Finding:
    return Finding(files.join(fault.path), fault.problem, fault.fix is not None, fixed)


def bypass(home: fs.Folder) -> list[Finding]:
    """Hermes follows `active_profile`, unless its home is itself a profile's."""
    with suppress(OSError):
        profile = home.read("active_profile", 256).strip()
        if profile not in (b"", b"default") and home.path.split("/")[-2] != "profiles":
            problem = (
                "it sends Hermes to profiles/NAME/memories, past the store; "
                "remove it, or pass `-p default`"
            )
            return [Finding(home.join("active_profile"), problem, False, False)]
    return []
