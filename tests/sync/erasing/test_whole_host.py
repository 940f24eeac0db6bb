import pytest

from memoryd import HubUnavailable, InvalidArgument
from tests.support.files import holding


def test_an_erasure_from_all_reaches_stores_that_this_host_never_had(fleet):
    here, there = fleet.host(), fleet.host()
    there.seed("coder", {"a.md": "Globex pays late\nUse tabs\n"})
    there.seed("coder/default/T-1", {"a.md": "Globex talks\n"})
    there.client.sync()
    there.stop()
    assert "coder/default" in here.client.grep("Globex").warnings[0]
    erased = here.client.erase_all("Globex")
    assert "other hosts, until each next reaches the hub" in erased.not_reached
    assert "Globex" not in fleet.dump() and here.names() == []
    there.start().client.sync()
    assert (holding(there.state, "Globex"), there.files("coder")) == ([], {"a.md": "Use tabs\n"})


def test_with_the_hub_down_it_erases_here_and_fails(fleet, postgres):
    here = fleet.host(hub__timeout="1s")
    here.seed("coder", {"a.md": "Globex\n"})
    here.client.sync()
    postgres.stop()
    with pytest.raises(HubUnavailable, match="erased in this host's stores"):
        here.client.erase_all("Globex")
    assert holding(here.state, "Globex") == []


def test_a_rename_is_refused_with_the_reason(fleet):
    here = fleet.host()
    here.seed("coder", {"a": "1"})
    here.client.sync()
    with pytest.raises(InvalidArgument, match="the hub and other hosts know a store by its name"):
        here.client.rename("coder", "backend")
    del here.env["MEMORYD_HUB__URL"]
    with pytest.raises(InvalidArgument, match="has been shared"):
        here.restart().client.rename("coder", "backend")
