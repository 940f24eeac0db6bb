"""Examining stores and homes, and mending what is safe to."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

from memoryd import fs
from memoryd.host.mounts import homes
from memoryd.host.mounts.checks import quick_checks
from memoryd.host.mounts.migration import Migrator
from memoryd.host.state.context import Context
from memoryd.host.state.faults import FAULTS, explain
from memoryd.host.state.leases import Leases
from memoryd.host.state.locks import Locks
from memoryd.host.state.outcome import Outcome
from memoryd.host.stores.index import Index
from memoryd.host.stores.registry import Stores
from memoryd.host.stores.snapshots import Snapshots
from memoryd.model import records, unseen
from memoryd.model.api import admin as api
from memoryd.model.api.records import Filter, Record
from memoryd.model.errors import InvalidArgument, NoSuchStore
from memoryd.model.events import Event
from memoryd.model.names import StoreName
from memoryd.model.records.layers import LAYERS
from memoryd.model.secrets import Secret
from memoryd.model.units import quoted
from memoryd.programs import every_program, strays
from memoryd.store.changes import secrets
from memoryd.store.files import diagnosis
from memoryd.store.records.table import Records
from memoryd.store.records.visible import Visible
from memoryd.store.store import Store

_MOST_SECRETS = 20
"""How many are named in one file."""


@dataclass
class Doctor:
    """Looks for what would make an agent forget in silence."""

    _context: Context
    _stores: Stores
    _index: Index
    _leases: Leases
    _snapshots: Snapshots
    _home_locks: Locks
    _migrator: Migrator

    def examine(self, request: api.Doctor) -> api.Diagnosis:
        if request.home is not None and request.store is not None:
            raise InvalidArgument("give a store or a home, not both.")
        if request.store is not None:
            return api.Diagnosis(self._all_of(request.store, request.fix))
        findings: list[api.Finding] = []
        if request.home is None:
            names = [row.name for row in self._index.in_place()]
        else:
            findings, names = self._home(request.home, request.fix)
        for name in names:
            try:
                findings += self._all_of(name, request.fix)
            except NoSuchStore:
                continue
            except FAULTS as error:
                findings.append(api.Finding(name, str(explain(error)), False, False))
        return api.Diagnosis(findings)

    def _all_of(self, name: str, fix: bool) -> list[api.Finding]:
        found = self._store(name, fix) + self._secrets(name) + self._hidden_text(name)
        if fault := self._context.hub.fault_of(store := StoreName.parse(name)):
            found.append(api.Finding(str(store), f"cannot sync: {fault}", False, False))
        return found

    def _hidden_text(self, name: str) -> list[api.Finding]:
        """Records with text that a reader can't see. `_store` finds such text in files."""
        with self._stores.reading(name) as store:
            return [
                api.Finding(str(store.name), f"record {each.id} {unseen.PROBLEM}", False, False)
                for each in self._shown_records(store)
                if unseen.first_line_with_tags(" ".join(records.searchable(each)))
            ]

    def _shown_records(self, store: Store) -> Iterator[Record]:
        if store.has_database():
            with suppress(*FAULTS), store.database(mend=False) as db:  # That is for `check`.
                table = Records(db, self._context.clock.now())
                visible = Visible.of(Filter(sensitive="omit"), table.moment, list(LAYERS))
                yield from table.each(visible, newest_first=True)

    def _store(self, name: str, fix: bool) -> list[api.Finding]:
        with self._stores.reading(name) as store:
            runtime = self._snapshots.editors.of(store).runtime
            with store.files() as files:
                faults = diagnosis.thorough(files, runtime)
                if not (fix and any(fault.fix for fault in faults)):
                    return [quick_checks.finding(files, fault) for fault in faults]
            with self._stores.using(name) as in_place:
                findings = self._mend(in_place, faults)
            problem = "this running task's copy isn't mended; release it, and mount it again"
            copies = (each for each in self._leases.of(store.name) if not each.access.in_place)
            return findings + [
                api.Finding(each.home or "", problem, False, False) for each in copies
            ]

    def _secrets(self, name: str) -> list[api.Finding]:
        with self._stores.reading(name) as store:
            policy = self._context.settings.policy_of(store.name)
            if policy.secrets == "off" or store.name.kind == "conversation":
                return []
            found: list[Secret] = []
            with store.files() as files:
                for entry in store.scan().files:
                    with suppress(OSError):  # That is a finding of its own.
                        found += islice(secrets.of_files(files, [entry]), _MOST_SECRETS)
            advice = f"revoke it, and erase it with `memoryd erase {quoted(name)} --text -`"
            findings = [
                api.Finding(
                    f"{store.files_path}/{e.place}",
                    f"line {e.line} seems to hold {e.kind}; {advice}",
                    False,
                    False,
                )
                for e in found
            ]
            kept = filter(None, map(secrets.of_record, self._shown_records(store)))
            findings += [api.Finding(str(store.name), f"{e}; {advice}", False, False) for e in kept]
        return findings

    def _mend(self, store: Store, first: list[diagnosis.Fault]) -> list[api.Finding]:
        """Access first, so that the snapshot can hold each file before its text changes."""
        snapshots = self._snapshots
        target, seen = snapshots.editors.of(store), list(first)
        with target.changing() as files:
            for fault in (each for each in first if each.fix == "access"):
                with suppress(PermissionError):
                    diagnosis.mend(target, files, fault)
            gaps = snapshots.take(store, "before doctor", store.scan())
            faults = diagnosis.thorough(files, target.runtime)
            seen += faults
            with snapshots.around(store, "doctor") as actor:
                for fault in faults:
                    if fault.fix == "text" and fault.path not in gaps:
                        diagnosis.mend(replace(target, actor=actor), files, fault)
            left = diagnosis.thorough(files, target.runtime)
            every = dict.fromkeys(seen + left)
            self._context.emit(Event.MENDED, store.name, count=len(every) - len(left))
            return [quick_checks.finding(files, fault, fixed=fault not in left) for fault in every]

    def _home(self, path: str | os.PathLike[str], fix: bool) -> tuple[list[api.Finding], list[str]]:
        """What is wrong in it, and the stores that it uses."""
        with (
            homes.open_home(path, self._context.state_dir) as home,
            self._home_locks.of(home.path),
        ):
            findings = self._bypassed(home)
            leases = self._leases.live_in(home)
            names = [lease.store for lease in leases]
            for lease in (each for each in leases if each.access.in_place and each.places):
                with self._stores.lock(lease.name) as locked:
                    store = locked.at()
                    for place in lease.places:
                        if homes.is_linked(home, place, store):
                            continue
                        if fix and homes.is_real(home, place):
                            self._snapshots.snapshot_if_changed(store, "write")
                            self._migrator.rescue(locked, lease, home, place, Outcome())
                        if fix:
                            homes.link(home, place, store)
                        problem = f"the link to {store.name} was replaced, so writes miss the store"
                        findings.append(api.Finding(home.join(place.home), problem, True, fix))
                    findings += _strangers(home, store)
            leased = {place.home for lease in leases for place in lease.places}
            known = self._context.settings.every_runtime.values()
            usual = {place.home for each in known for place in each.paths if not place.is_file}
            for spot in sorted(usual - leased):
                if (target := home.link_target(spot)) is not None:
                    name = self._linked(target)
                    names += [str(name)] if name else []
                    findings += self._dangling(home, spot, name, fix)
        return findings, list(dict.fromkeys(names))

    def _bypassed(self, home: fs.Folder) -> list[api.Finding]:
        """With no lease there, settings and skills may be the runner's, so only memory counts."""
        known, leases = self._context.settings.every_runtime, self._leases.claiming(home)
        found = [e for program in every_program() for e in quick_checks.bypasses(program, home)]
        for lease in leases:
            found += quick_checks.stray_memory(known, lease, home)
        if not leases:
            for runtime in known.values():
                for path in strays.find(home, runtime, 0):
                    if not strays.is_setting(runtime, path):
                        found.append(quick_checks.stray(runtime, home, path, "STORE"))
        return list({each.path: each for each in found}.values())

    def _linked(self, target: str) -> StoreName | None:
        folder = target.removeprefix(f"{self._context.state_dir}/stores/")
        return StoreName.of_folder(folder.rpartition("/files")[0])

    def _dangling(
        self, home: fs.Folder, path: str, name: StoreName | None, fix: bool
    ) -> list[api.Finding]:
        if os.path.exists(home.join(path)):
            return []
        trashed = bool(name and self._stores.exists(name))
        if name and trashed and fix:
            with self._stores.lock(name) as locked:
                locked.revive()
        why = (
            f"{name} is in the trash" if trashed else "its target is gone; mount or detach the home"
        )
        problem = f"the link dangles, so an agent finds no memory or exits: {why}"
        return [api.Finding(home.join(path), problem, trashed, trashed and fix)]


def _strangers(home: fs.Folder, store: Store) -> list[api.Finding]:
    with store.files() as files:
        ours, theirs = files.owner()[0], home.owner()[0]
    if theirs in (0, ours):
        return []
    problem = f"the store is uid {ours}'s and the home uid {theirs}'s; mount with --owner {theirs}"
    return [api.Finding(store.files_path, problem, False, False)]
