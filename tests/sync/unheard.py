"""Steps for tests in which one host erases a path, and another hears of that only later."""

import json
from pathlib import Path

from tests.support.daemon import DAY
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


def go_on_until_overdue(fleet, postgres, a, b, *, is_paused=False, then=lambda: None):
    """The first host is stopped, with an erasure that waits. The hub's dates are moved back.

    `then` is called just before that host comes back.
    """
    b.client.sync()
    b.command("trash", "put", "coder")
    b.client.empty_trash()
    fleet.sql("UPDATE memoryd.items SET since = since - %s", 2 * DAY)
    for id, body in fleet.sql("SELECT id, body::text FROM memoryd.erasures"):
        body = json.loads(body)
        body |= {key: body[key] - 2 * DAY for key in ("time", "seen") if body.get(key)}
        fleet.sql("UPDATE memoryd.erasures SET body = %s WHERE id = %s", json.dumps(body), id)
    for path in (a.state / "erasures").iterdir():
        body = json.loads(path.read_text())
        path.write_text(json.dumps(body | {"after": body["after"] and body["after"] - 2 * DAY}))
    postgres.stop()
    a.start().let_pass(2 * DAY, date_only=is_paused)
    then()
    a.stop()
    postgres.start()
    return a.start().client


def deliver(fleet, postgres, a, b, *, is_overdue):
    """The first host's erasures, in time or not. Returns the host that is to keep the new words."""
    if is_overdue:
        go_on_until_overdue(fleet, postgres, a, b).sync()
        return a
    a.start().client.sync()
    fleet.sync()
    return b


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
