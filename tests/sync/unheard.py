"""Steps for tests in which one host erases a path, and another hears of that only later."""

from pathlib import Path

from tests.support.files import holding

OLD = "the zebra has ten stripes\n"
UNSENT = "a second zebra came by\n"


def erase_and_leave(postgres, a):
    """The hub comes back without the erasure."""
    a.client.erase("coder", path="notes")
    a.stop()
    postgres.start()


def meet(fleet, postgres, *hosts):
    for host in hosts:
        host.stop()
    postgres.start()
    for host in hosts:
        host.start().client.sync()
    fleet.sync()


def return_in_turn(fleet, postgres, a, b, c):
    """The third host meets the second's files before either hears. The first is stopped."""
    c.stop()
    postgres.start()
    b.restart().client.sync()
    c.start().client.sync()
    a.start().client.sync()
    fleet.sync()


def thin_and_hear(fleet, a, b):
    """The second host's changes expire, and an erasure of its own thins its sightings."""
    for text in "one\n", "two\n":
        b.seed("coder", {"pin.md": text})
    b.client.erase("coder", path="pin.md")
    a.start().client.sync()
    fleet.sync()


def hear(postgres, a, b):
    """Without a restart, which would merge what the second host's homes hold."""
    postgres.start()
    a.restart().client.sync()
    b.client.sync()


def kept(daemon):
    """What the conflicts hold."""
    return {
        path: Path(daemon.client.show_conflict("coder", each.id).folder, path).read_text()
        for each in daemon.client.conflicts("coder").conflicts
        for path in each.files
    }


def assert_erased(fleet):
    assert [path for each in fleet.hosts for path in holding(each.state, "zebra")] == []
    assert [path for each in fleet.hosts for path in each.files("coder")] == []
    assert "zebra" not in fleet.dump() and "green tea" not in fleet.dump()
    assert fleet.hosts[1].client.check(read_data=True).problems == []
