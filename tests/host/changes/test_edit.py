"""A person's edit of a file that was read a while ago."""

import time

import pytest

from memoryd import StaleRevision
from memoryd.model.units import show_time
from tests.support.files import holding


@pytest.mark.parametrize("store", ["coder/default", "coder/default/T-1"])
def test_an_edit_does_not_bring_back_what_was_erased_since_it_was_read(daemon, store):
    base = "Likes tea\nHas narcolepsy\n"
    daemon.seed(store, {"notes.md": base})
    read_at = show_time(time.time())
    daemon.client.erase("coder", text="narcolepsy")
    edited = base.replace("Has", "Has mild")
    with pytest.raises(StaleRevision, match="erased"):
        daemon.client.edit(store, "notes.md", edited, base=base, read_at=read_at)
    assert holding(daemon.state, "narcolepsy") == []
