"""The least that a mount can be: asyncio, and one link and one SQLite commit in a thread."""

import asyncio
import json
import os
import sqlite3
import sys


async def main(folder):
    db = sqlite3.connect(f"{folder}/bare.db", check_same_thread=False)
    db.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; CREATE TABLE t (link TEXT)")

    def work(call):
        link = call["parameters"]["link"]
        with db:
            if call["method"] == "mount":
                os.symlink(folder, link)
                db.execute("INSERT INTO t VALUES (?)", [link])
            else:
                os.unlink(link)
                db.execute("DELETE FROM t WHERE link = ?", [link])

    async def converse(reader, writer):
        while True:
            await asyncio.to_thread(work, json.loads((await reader.readuntil(b"\0"))[:-1]))
            writer.write(b"{}\0")

    await (await asyncio.start_unix_server(converse, f"{folder}/bare.sock")).serve_forever()


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
