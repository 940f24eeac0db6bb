"""Search by meaning, with the real model."""

import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from memoryd import Client
from tests.support import needs
from tests.support.waiting import eventually

MODEL = needs.PROJECT / ".venv-model"
needed = needs.agent(".venv-model/tokenizer.json")
FACTS = "Drives a red car", "Loves sushi", "Works at a bank"


def vectors(daemon):
    with closing(sqlite3.connect(daemon.folder("@alice") / "store.db")) as db:
        if not db.execute("SELECT 1 FROM sqlite_master WHERE name = 'vectors'").fetchall():
            return []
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
    daemon.probe("pause", "run the model", True, 1)
    facts.add("More sushi")
    daemon.await_pause()
    facts.add("Added while the model is busy")
    daemon.client.erase("@alice", text="sushi")
    daemon.probe("resume")
    assert found(daemon, "busy")[0] == "Added while the model is busy"
    assert len(vectors(daemon)) == 3
    assert not any(sushi in path.read_bytes() for path in daemon.folder("@alice").glob("store.db*"))


@needed
@pytest.mark.parametrize("by_task", [False, True])
def test_an_add_does_not_wait_for_the_vectors_that_a_search_makes(daemon, home, by_task):
    add_facts(daemon)
    daemon.restart(search__model=MODEL)
    lease = daemon.client.mount("coder", home, task_socket=True, user="@alice")
    store = Client(lease.socket if by_task else daemon.socket).store("@alice")
    daemon.probe("pause", "run the model", True, 1)
    with ThreadPoolExecutor() as pool:
        search = pool.submit(store.search, "what does she like to eat")
        try:
            daemon.await_pause()
            pool.submit(Client(daemon.socket).store("@alice").facts.add, "Has a cat").result(10)
        finally:
            daemon.probe("resume")
        assert search.result()[0].text == "Loves sushi"


@needed
def test_an_erasure_reaches_the_vectors_of_files_while_no_model_is_set(stopped):
    daemon = stopped.start(search__model=MODEL)
    daemon.seed("@alice", {"notes.md": "Plays the violin"})
    assert found(daemon, "which musical instrument") == ["Plays the violin"]
    [violin] = vectors(daemon)
    daemon.restart(search__model="")
    daemon.client.erase("@alice", text="violin")
    assert not any(
        violin in each.read_bytes() for each in daemon.folder("@alice").glob("store.db*")
    )


@needed
def test_one_sentence_of_a_long_text_is_enough(stopped):
    daemon = stopped.start(search__model=MODEL)
    long = (
        "The invoice for the roof repair is overdue. The printer on the third floor jams again. "
        "She could live on sushi and ramen. The quarterly audit moves to the annex building."
    )
    for text in long, "Cleans the kitchen":
        daemon.client.store("@alice").facts.add(text)
    assert found(daemon, "Japanese food")[0] == long


@needed
def test_vectors_are_made_again_when_the_folder_holds_another_model(stopped, tmp_path):
    (folder := tmp_path / "model").mkdir()
    (folder / "model.onnx").symlink_to(MODEL / "onnx/model.onnx")
    tokenizer = json.loads((MODEL / "tokenizer.json").read_text())
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    add_facts(daemon := stopped.start(search__model=folder))
    assert found(daemon, "what does she like to eat")[0] == "Loves sushi"
    known = tokenizer["model"]["vocab"]
    known["bank"], known["violin"] = known["violin"], known["bank"]
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    daemon.restart()
    assert found(daemon, "musical instrument")[0] == "Works at a bank"


@pytest.mark.parametrize(
    ("model", "cause"), [(".", "tokenizer.json"), ("./absent", "there is no such folder")]
)
def test_a_folder_that_holds_no_model_stops_the_start(stopped, model, cause):
    said = stopped.command("serve", env={"MEMORYD_SEARCH__MODEL": model}, status=1).stderr
    assert "search.model" in said and cause in said
