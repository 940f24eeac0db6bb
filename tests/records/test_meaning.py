"""Search by meaning, with the real model."""

import sqlite3
from contextlib import closing

from tests.support import needs
from tests.support.waiting import eventually

MODEL = needs.PROJECT / ".venv-model"
needed = needs.agent(".venv-model/tokenizer.json")
FACTS = "Drives a red car", "Loves sushi", "Works at a bank"


def vectors(daemon):
    with closing(sqlite3.connect(daemon.folder("@alice") / "store.db")) as db:
        return [row[0] for row in db.execute("SELECT vector FROM vectors ORDER BY row")]


def add_facts(daemon):
    return [daemon.client.store("@alice").facts.add(text).id for text in FACTS]


def found(daemon, query, **options):
    return [each.text for each in daemon.client.store("@alice").search(query, **options)]


@needed
def test_a_model_finds_what_shares_no_word_with_the_question(daemon):
    ids = add_facts(daemon)
    assert (found(daemon, "what does she like to eat"), vectors(daemon)) == ([], [])
    daemon.restart(search__model=MODEL)
    assert found(daemon, "what does she like to eat")[0] == "Loves sushi"
    assert found(daemon, "bank")[0] == "Works at a bank"
    daemon.client.store("@alice").facts.update(ids[1], sensitive=True)
    assert "[sensitive]" not in found(daemon, "what does she like to eat", sensitive="omit")
    daemon.seed("@alice", {"notes.md": "Plays the violin"})
    assert found(daemon, "which musical instrument")[0] == "Plays the violin"


@needed
def test_an_add_never_waits_for_the_model_and_an_erasure_reaches_the_vectors(stopped):
    daemon = stopped.start(search__model=MODEL)
    add_facts(daemon)
    eventually(lambda: len(vectors(daemon)) == 3)
    sushi, facts = vectors(daemon)[1], daemon.client.store("@alice").facts
    daemon.probe("pause", "memoryd.host.embedder:Embedder.embed", True, 1)
    facts.add("More sushi")
    assert daemon._signals.poll(30)
    facts.add("Added while the model is busy")
    daemon.client.erase("@alice", text="sushi")
    daemon.probe("resume")
    assert found(daemon, "busy")[0] == "Added while the model is busy"
    assert len(vectors(daemon)) == 3
    assert not any(sushi in path.read_bytes() for path in daemon.folder("@alice").glob("store.db*"))


def test_a_folder_that_holds_no_model_stops_the_start(stopped):
    assert (
        "search.model"
        in stopped.command("serve", env={"MEMORYD_SEARCH__MODEL": "."}, status=1).stderr
    )
