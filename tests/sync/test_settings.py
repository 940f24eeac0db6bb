"""A store's bounds and switches merge by key, and a clash destroys nothing."""

import pytest

from tests.support import postgres, release

pytestmark = [postgres.needed, pytest.mark.xdist_group("hub")]
either_order = pytest.mark.parametrize("order", [1, -1], ids=["a first", "b first"])


def settings(daemon):
    stats = daemon.client.store("coder").stats()
    bounds = {layer: each.bound for layer, each in stats.layers.items()}
    names = "read", "write", "window", "retention_ticks"
    return bounds | {name: getattr(stats, name) for name in names}


def configure(daemon, **values):
    daemon.client.store("coder").configure(**values)


def fill(daemon, count):
    for number in range(count):
        daemon.client.store("coder").working.add(f"turn {number}")


def held(daemon):
    return daemon.client.store("coder").stats().layers["working"].count


def clashes(*hosts):
    return [each for host in hosts for each in host.client.conflicts("coder").conflicts]


def apart(fleet, postgres, *, related=True, **shared):
    """Two hosts that can't reach the hub."""
    a, b = fleet.host(), fleet.host()
    if related:
        a.client.store("coder").facts.add("tea")
        configure(a, **shared)
        a.client.sync()
        b.client.sync("coder")
    postgres.stop()
    return a, b


def reconnect(fleet, postgres, hosts):
    for daemon in hosts:
        daemon.stop()
    postgres.start()
    for daemon in hosts:
        daemon.start().client.sync("coder")
    fleet.sync()


@either_order
@pytest.mark.parametrize("related", [True, False], ids=["with a base", "first sync"])
def test_a_raised_bound_outlasts_another_hosts_change_of_the_window(
    fleet, postgres, order, related
):
    a, b = apart(fleet, postgres, related=related)
    configure(b, bounds={"working": 500})
    fill(b, 300)
    configure(a, window=4, retention_ticks=9, bounds={"prediction": 7})
    reconnect(fleet, postgres, (a, b)[::order])
    b.client.store("coder").working.add("one more")
    fleet.sync()
    expected = {"working": 500, "window": 4, "retention_ticks": 9, "prediction": 7}
    assert settings(a) == settings(b) == settings(a) | expected
    assert (held(a), held(b), clashes(a, b)) == (301, 301, [])


@either_order
def test_a_clash_takes_what_destroys_nothing_and_keeps_the_other_values(fleet, postgres, order):
    a, b = apart(fleet, postgres, retention_ticks=50, bounds={"scratch": 9})
    configure(a, bounds={"working": 500, "episode": 5}, window=2, retention_ticks=-1, read=False)
    configure(b, bounds={"working": 20, "episode": 0, "scratch": 3}, window=8, retention_ticks=90)
    reconnect(fleet, postgres, (a, b)[::order])
    safe = {"working": 500, "episode": 0, "window": 8, "retention_ticks": None}
    assert settings(a) == settings(b) == settings(a) | safe | {"scratch": 3, "read": False}

    last = (a, b)[::order][1]
    (clash,) = clashes(a, b)
    assert "bounds.working" in clash.reason
    assert [each["conflict"] for each in last.log("conflict.kept")] == [clash.id]
    last.command("conflicts", "resolve", "coder", clash.id, "--keep", "conflict")
    fleet.sync()
    chosen = {"working": 20, "episode": 5, "window": 2, "retention_ticks": 90}
    assert settings(a) == settings(b) == settings(a) | chosen


@either_order
def test_a_first_sync_puts_no_store_under_limits_that_it_is_already_past(fleet, postgres, order):
    a, b = apart(fleet, postgres, related=False)
    configure(a, bounds={"working": 5, "prediction": 5}, retention_ticks=3)
    fill(b, 8)
    for tick in 1, 10:
        b.client.store("coder").episodes.add(f"at {tick}", episode="1", tick=tick)
    reconnect(fleet, postgres, (a, b)[::order])
    expected = {"working": 100, "retention_ticks": None, "prediction": 5}
    assert settings(a) == settings(b) == settings(a) | expected
    assert len(clashes(a, b)) == 1


def test_a_new_host_takes_the_settings_as_they_are(fleet):
    a, b = fleet.host(), fleet.host()
    fill(a, 8)
    a.client.sync()
    configure(a, bounds={"working": 5}, write=False)
    a.client.sync()
    b.client.sync("coder")
    assert (settings(b)["working"], settings(b)["write"], clashes(a, b)) == (5, False, [])


def test_a_hub_from_a_backup_brings_back_no_stricter_setting(fleet):
    a = fleet.host()
    configure(a, bounds={"working": 5}, retention_ticks=3, write=False)
    a.client.sync()
    backup = fleet.backup()
    configure(a, bounds={"working": 50}, retention_ticks=-1, write=True)
    a.client.sync()
    expected = settings(a)
    a.stop()
    fleet.restore(backup)
    a.start().client.sync()
    assert (settings(a), len(clashes(a))) == (expected, 1)


def test_a_push_that_landed_unseen_is_the_next_base(fleet):
    a, b = fleet.host(), fleet.host()
    configure(a, window=3)
    a.client.sync()
    store = a.impatient.store("coder")
    with a.paused("close a push", lambda: store.configure(bounds={"working": 500})):
        a.kill()
    configure(b, bounds={"working": 200})
    b.client.sync()
    a.start().client.sync()
    assert (settings(a)["working"], clashes(a, b)) == (200, [])


@release.needed
def test_a_host_on_the_first_release_shares_settings_and_keeps_its_base_when_upgraded(
    fleet, postgres
):
    new, old = fleet.host(), fleet.stopped_host()
    with release.running(old):
        configure(old, window=9)
        old.client.sync()
        new.client.sync("coder")
        postgres.stop()
        configure(new, bounds={"working": 500})
        fill(new, 120)
        configure(old, window=4)
        new.stop()
        postgres.start()
        old.client.sync()
        new.start()
        fleet.sync()
        fill(old, 1)
        fleet.sync()
        assert settings(old) == settings(new) == settings(new) | {"working": 500, "window": 4}
        assert held(old) == held(new) == 121
    postgres.stop()
    configure(old.start(), bounds={"working": 300})
    configure(new, window=2)
    reconnect(fleet, postgres, (new, old))
    assert settings(old) == settings(new) == settings(new) | {"working": 300, "window": 2}
    assert clashes(old, new) == []
