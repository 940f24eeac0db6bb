"""Random runs of tasks, prunes, crashes and restores agree with a model of a few dictionaries."""

import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from memoryd import StoreBusy
from tests.crash.reading import snapshots
from tests.support.daemon import DAY, Daemon
from tests.support.files import tree

RETENTION = 90
picks = st.integers(0, 11)


def pick(options, number):
    return list(options)[number % len(options)]


@dataclass
class Store:
    files: dict = field(default_factory=dict)
    snapshots: dict = field(default_factory=dict)
    """The files of those that replies have promised, by id."""
    used: int = 0
    trashed: bool = False


class Host(RuleBasedStateMachine):
    def __init__(self, root):
        super().__init__()
        self.daemon = Daemon(Path(tempfile.mkdtemp(dir=root)))
        self.daemon.start(prune__retention=f"{RETENTION}d", prune__trash_grace="9999d")
        self.client = self.daemon.client
        self.stores, self.leases, self.today = {}, {}, 0

    def teardown(self):
        try:
            assert self.client.check(read_data=True).problems == []
            for name, store in self.stores.items():
                found = snapshots(self.client, name)
                assert {id: found.get(id) for id in store.snapshots} == store.snapshots
            assert self.daemon.log("daemon.fault") == []
        finally:
            self.daemon.kill()

    def use(self, name):
        store = self.stores.setdefault(name, Store())
        store.used, store.trashed = self.today, False
        return store

    def is_leased(self, name):
        return any(name == held for held, _ in self.leases.values())

    def expect_snapshot(self, name):
        store, log = self.stores[name], self.client.log(name).snapshots
        assert log or not store.files
        if log:
            assert store.snapshots.setdefault(log[0].id, dict(store.files)) == store.files

    @precondition(lambda self: len(self.leases) < 3)
    @rule(name=st.sampled_from(["coder/default", "@alice"]))
    def mount(self, name):
        lease = self.client.mount(name, home := self.daemon.home())
        self.leases[lease.lease] = name, home / "memories"
        assert tree(home / "memories") == self.use(name).files
        self.expect_snapshot(name)

    @precondition(lambda self: self.leases)
    @rule(
        which=picks,
        changes=st.dictionaries(
            st.sampled_from(["a.md", "b.md", "topics/c.md"]),
            st.sampled_from(["one", "two", "", None]),
            min_size=1,
        ),
    )
    def write(self, which, changes):
        name, folder = pick(self.leases.values(), which)
        for path, content in changes.items():
            if content is None:
                (folder / path).unlink(missing_ok=True)
                self.stores[name].files.pop(path, None)
            else:
                tree(folder, {path: content})
                self.stores[name].files[path] = content

    @precondition(lambda self: self.leases)
    @rule(which=picks)
    def release(self, which):
        name, _ = self.leases.pop(lease := pick(self.leases, which))
        self.client.release(lease)
        self.use(name)
        self.expect_snapshot(name)

    @precondition(lambda self: self.stores)
    @rule(days=st.sampled_from([100, 50]))
    def prune(self, days):
        self.daemon.let_pass(days * DAY)
        self.today += days
        idle = [
            name
            for name, store in self.stores.items()
            if self.today - store.used > RETENTION and not (store.trashed or self.is_leased(name))
        ]
        assert sorted(self.client.prune().pruned) == sorted(idle)
        for name in idle:
            self.stores[name].trashed = True

    @precondition(lambda self: self.stores)
    @rule()
    def restart(self):
        self.daemon.restart()

    def restorable(self):
        return [(name, id) for name, store in self.stores.items() for id in store.snapshots]

    @precondition(restorable)
    @rule(which=picks)
    def restore(self, which):
        name, id = pick(self.restorable(), which)
        if leased := self.is_leased(name):
            with pytest.raises(StoreBusy):
                self.client.restore(name, id)
        undo, store = self.client.restore(name, id, force=leased).undo, self.use(name)
        assert store.snapshots.setdefault(undo, store.files) == store.files
        store.files = dict(store.snapshots[id])
        self.expect_snapshot(name)

    @invariant()
    def agrees(self):
        assert sorted(self.daemon.leases()) == sorted(self.leases)
        in_place = [name for name, store in self.stores.items() if not store.trashed]
        assert sorted(self.daemon.names()) == sorted(in_place)
        for name, store in self.stores.items():
            folder = self.daemon.folder(name, "trash" if store.trashed else "stores")
            assert tree(folder / "files") == store.files
        for name, folder in self.leases.values():
            assert tree(folder) == self.stores[name].files


def test_the_daemon_agrees_with_the_model(tmp_path):
    quick = settings(max_examples=12, stateful_step_count=30)
    run_state_machine_as_test(lambda: Host(tmp_path), settings=quick)
