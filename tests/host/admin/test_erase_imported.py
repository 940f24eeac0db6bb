import pytest

from tests.support.files import holding, tree
from tests.support.samples import episodic, lines


def load(daemon, content):
    tree(folder := daemon.root / "in", {"source": content})
    return daemon.client.import_("coder", folder / "source")


def test_a_text_goes_from_what_an_episodic_state_had_besides_its_records(daemon):
    load(daemon, episodic(notes=["a zebra", "keep"]))
    erased = daemon.client.erase("coder", text="zebra")
    assert [each.place for each in erased.erased] == ["settings"]
    assert holding(daemon.state, "zebra") == []
    daemon.client.export("coder", out := daemon.root / "out.json", format="episodic")
    assert out.read_text() == episodic(notes=["keep"])


@pytest.mark.parametrize("is_resolved", [False, True])
@pytest.mark.parametrize("field", ["text", "excerpt"])
def test_no_digest_of_an_erased_record_stays_in_a_conflicts_path(daemon, field, is_resolved):
    daemon.client.store("coder").facts.add("ours", key="k")
    theirs = {"key": "k", "text": "theirs", field: "zebra"}
    load(daemon, lines(theirs))
    (conflict,) = daemon.client.conflicts("coder").conflicts
    digest = conflict.path.rpartition("/")[2].removesuffix(".json")
    if is_resolved:
        daemon.client.resolve_conflict("coder", conflict.id, keep="store")

    daemon.client.erase("coder", text="zebra")

    assert holding(daemon.state, digest) == list(daemon.state.rglob(f"{digest}*")) == []
    if field == "excerpt" and not is_resolved:
        daemon.client.resolve_conflict("coder", conflict.id, keep="conflict")
        assert [each.text for each in daemon.client.store("coder").facts.all()] == ["theirs"]
