"""A prune removes the side that lost a conflict, once its grace has passed."""

import subprocess
import time

import pytest

from tests.support.daemon import DAY
from tests.support.files import holding, tree
from tests.support.needs import PROJECT


def resolve(daemon, loser="zebra"):
    daemon.seed("coder", {"a": "ours"})
    tree((home := daemon.home()) / "memories", {"a": loser})
    with daemon.client.mount("coder", home) as lease:
        daemon.client.resolve_conflict("coder", lease.migration.conflicts[0].id, keep="store")


def is_kept_after(daemon, days, **options):
    daemon.let_pass(days * DAY, **options)
    daemon.client.prune()
    return bool(holding(daemon.state, "zebra"))


def test_each_goes_when_its_own_grace_is_over(daemon):
    resolve(daemon, "yak")
    assert not is_kept_after(daemon, 10) and holding(daemon.state, "yak")
    resolve(daemon)
    assert is_kept_after(daemon, 5) and not holding(daemon.state, "yak")
    daemon.let_pass(10 * DAY)
    daemon.client.prune(dry_run=True)
    assert holding(daemon.state, "zebra")
    assert not is_kept_after(daemon, 0)
    assert (daemon.files("coder"), daemon.client.check().problems) == ({"a": "ours"}, [])


def test_it_goes_from_a_store_in_the_trash_which_stays_there(stopped):
    resolve(daemon := stopped.start(prune__retention="5d"))
    assert is_kept_after(daemon, 6)
    assert not is_kept_after(daemon, 9)
    assert daemon.trashed() == ["coder/default"]


@pytest.mark.parametrize("setting", ["prune__retention", "prune__trash_grace"])
def test_it_stays_when_pruning_is_off(stopped, setting):
    resolve(daemon := stopped.start(**{setting: 0}))
    assert is_kept_after(daemon, 30)


def test_a_jump_of_the_date_is_not_enough(daemon):
    resolve(daemon)
    assert is_kept_after(daemon, 30, date_only=True)


def test_one_that_the_first_release_left_goes_too(stopped):
    stopped.state.mkdir()
    fixture = PROJECT / "tests/formats/0.1/state.tar.gz"
    subprocess.run(["tar", "--no-same-owner", "-xf", fixture], cwd=stopped.state, check=True)
    left = f"conflicts/resolved/{int(time.time())}-0123456789ab-cdef/replaced/a"
    tree(stopped.folder("coder"), {left: "zebra"})
    assert is_kept_after(daemon := stopped.start(), 0)
    assert not is_kept_after(daemon, 15)


def test_a_prune_opens_no_store_that_has_nothing_due(daemon):
    resolve(daemon)
    daemon.seed("other", {"a": "x"})
    assert not is_kept_after(daemon, 15)
    daemon.probe("refuse", "look for losing sides", "EIO")
    daemon.client.prune()
    assert daemon.log("store.unreadable") == []
