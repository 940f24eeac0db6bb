"""Times mem0, agno or bare FTS5. It runs in the peers' environment.

The first line of input has the texts to start with. Each other names some work and its inputs, and
is answered with their times.
"""

import json
import sqlite3
import sys
import time
import uuid


def fts5(folder, model, stock):
    db = sqlite3.connect(f"{folder}/fts.db")
    db.executescript(
        "PRAGMA journal_mode=WAL; CREATE VIRTUAL TABLE t USING fts5 (text, tokenize=porter)"
    )

    def add(*texts):
        with db:
            db.executemany("INSERT INTO t VALUES (?)", [[text] for text in texts])

    add(*stock)
    best = "SELECT text FROM t WHERE t MATCH ? ORDER BY rank LIMIT 10"
    return add, lambda query: db.execute(best, [" OR ".join(query.split())]).fetchall()


def mem0(folder, model, stock):
    import numpy
    import onnxruntime
    from mem0 import Memory
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(f"{model}/tokenizer.json")
    tokenizer.no_padding()
    session = onnxruntime.InferenceSession(f"{model}/onnx/model.onnx")

    class MiniLM:
        def embed(self, text, *_):
            ids = numpy.array([tokenizer.encode(text).ids])
            inputs = {"input_ids": ids, "attention_mask": 0 * ids + 1, "token_type_ids": 0 * ids}
            return session.run(None, inputs)[0][0].mean(axis=0).tolist()

    unused = {
        "provider": "openai",
        "config": {"api_key": "none", "openai_base_url": "http://127.0.0.1:9"},
    }
    vectors = {"path": f"{folder}/qdrant", "embedding_model_dims": 384, "on_disk": True}
    memory = Memory.from_config(
        {
            "llm": unused,
            "embedder": unused,
            "vector_store": {"provider": "qdrant", "config": vectors},
            "history_db_path": f"{folder}/history.db",
        }
    )
    memory.embedding_model = MiniLM()
    # The stock goes straight into its vector store, with random vectors: they cost as much.
    memory.vector_store.insert(
        vectors=numpy.random.default_rng(1).normal(size=(len(stock), 384)).tolist(),
        ids=[str(uuid.uuid4()) for _ in stock],
        payloads=[{"data": text, "user_id": "u"} for text in stock],
    )
    return (
        lambda text: memory.add(text, user_id="u", infer=False),
        lambda query: memory.search(query, filters={"user_id": "u"}, top_k=10, threshold=0),
    )


def agno(folder, model, stock):
    from agno.db.sqlite import SqliteDb
    from agno.memory import MemoryManager, UserMemory

    db = SqliteDb(db_file=f"{folder}/agno.db")
    db.upsert_memories(
        [UserMemory(memory=text, user_id="u", memory_id=str(uuid.uuid4())) for text in stock]
    )
    manager = MemoryManager(db=db)
    return (
        lambda text: manager.add_user_memory(UserMemory(memory=text), user_id="u"),
        lambda query: db.get_user_memories(user_id="u", search_content=query.split()[0], limit=10),
    )


def timed(work, inputs):
    times = []
    for each in inputs:
        started = time.perf_counter()
        work(each)
        times.append(time.perf_counter() - started)
    return times


if __name__ == "__main__":
    peer, folder, model = sys.argv[1:]
    replies, sys.stdout = sys.stdout, sys.stderr
    add, search = globals()[peer](folder, model, json.loads(input()))
    for work, inputs in map(json.loads, sys.stdin):
        times = timed(add if work == "add" else search, inputs)
        print(json.dumps(times), file=replies, flush=True)
