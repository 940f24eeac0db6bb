import pytest

from memoryd import AlreadyExists, HubUnavailable
from tests.support import postgres

pytestmark = [postgres.needed, pytest.mark.xdist_group("hub")]


def test_an_export_and_a_fork_have_what_other_hosts_wrote(fleet):
    a, b = fleet.host(), fleet.host()
    a.seed("coder", {"a.md": "1"})
    a.client.sync()
    b.seed("coder", {})
    a.seed("coder", {"b.md": "2"})
    a.client.sync()
    assert b.client.export("coder", b.root / "out.tar").files == 2
    a.seed("coder", {"c.md": "3"})
    a.client.sync()
    assert b.client.fork("coder", "trial").files == 3


def test_a_fork_never_joins_a_store_that_only_another_host_has(fleet):
    a, b = fleet.host(), fleet.host()
    a.seed("@ann", {"a.md": "Ann's"})
    a.client.sync()
    b.seed("@bob", {"b.md": "Bob's"})
    with pytest.raises(AlreadyExists):
        b.client.fork("@bob", "@ann")


def test_an_import_keeps_the_settings_that_another_host_gave(fleet):
    a, b = fleet.host(), fleet.host()
    for host, name, bound in (a, "@ann", 500), (b, "@bob", 2):
        host.client.store(name).working.add("lately")
        host.client.store(name).configure(bounds={"working": bound})
    a.client.sync()
    b.client.export("@bob", file := b.root / "bob.tar")
    assert "working bound" in b.client.import_("@ann", file).warnings[0]
    assert b.client.store("@ann").stats().layers["working"].bound == 500


def test_a_fork_is_refused_while_the_hub_cannot_say_whether_its_name_is_free(fleet, postgres):
    a, b = fleet.host(), fleet.host()
    a.seed("@ann", {"a.md": "Ann's"})
    a.client.sync()
    b.seed("@bob", {"b.md": "Bob's"})
    postgres.stop()
    try:
        with pytest.raises(HubUnavailable, match="another host has @ann"):
            b.client.fork("@bob", "@ann")
    finally:
        postgres.start()
    assert b.names() == ["@bob"]
