"""Mounting, migrating and pruning, beside the least that could do the same."""

import os
import shutil
import sqlite3
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from statistics import median, quantiles

from memoryd.client.connection import Connection
from tests.benchmarks.harness import Served, in_turns, model_store, ms, plant, row, seconds
from tests.support.daemon import DAY, MEMORYD

STORES = int(os.environ.get("STORES", 100_000))
MOUNTS = int(os.environ.get("MOUNTS", 100_000))


def run(*command, **options):
    return lambda: subprocess.run(command, check=True, stdout=subprocess.DEVNULL, **options)


def small_files(folder, count=1000):
    folder.mkdir(parents=True)
    for number in range(count):
        (folder / f"{number}.md").write_bytes(os.urandom(4096))


def mounting(root):
    with (
        Served(root / "small").running() as ours,
        subprocess.Popen([sys.executable, Path(__file__).with_name("bare.py"), root]) as bare,
    ):
        peer, link = Connection(root / "bare.sock", 10), {"link": str(root / "link")}
        times = in_turns(
            1000, ours.cycle(), lambda: [peer.call(m, link) for m in ("mount", "release")]
        )
        bare.kill()
        row("Mount and release / a bare server", ms(*times), times[0] / times[1])

        command = run(MEMORYD, "mount", "bench", ours.home(), env=ours.env)
        times = in_turns(30, command, run(sys.executable, "-c", "pass", env=ours.env))
        row("`memoryd mount` / `python -c pass`", ms(*times), times[0] / times[1])


def lasting(root):
    with Served(root / "lasting").running() as ours:
        once = ours.cycle()
        for _ in range(MOUNTS // 20):
            once()
        before = ours.megabytes()
        for _ in range(MOUNTS):
            once()
        after = ours.megabytes()
        row(
            f"Memory after / before {MOUNTS:,} mounts",
            f"{after:.1f} / {before:.1f} MB",
            after / before,
        )


def migrating(root):
    with Served(root / "migrating").running() as ours:
        times = []
        for turn in range(5):
            small_files(source := (home := ours.home()) / "memories")
            os.sync()
            copy = run("sh", "-c", f"cp -a {source} {root}/cp{turn} && sync -f {root}")
            rsync = run("rsync", "-a", "--fsync", source, root / f"rsync{turn}")
            peers = seconds(rsync), seconds(copy)
            times.append([seconds(lambda: ours.client.mount(f"m{turn}", home)), *peers])  # noqa: B023
        us, rsync, copy = map(median, zip(*times, strict=True))
        row("Migrate 1,000 files / rsync --fsync", ms(us, rsync), us / rsync)
        row("Migrate 1,000 files / cp -a and sync -f", ms(us, copy), us / copy)

        ((home := ours.home()) / "memories").mkdir()
        with open(home / "memories/large", "wb") as large:
            large.writelines([os.urandom(1_000_000)] * 1000)
        before = peak = ours.megabytes()
        (mount := threading.Thread(target=ours.client.mount, args=("large", home))).start()
        while mount.is_alive():
            peak = max(peak, ours.megabytes())
            time.sleep(0.01)
        row(
            "Peak memory migrating 1 GB / before",
            f"{peak:.1f} / {before:.1f} MB",
            peak / before,
        )


def crowded(root):
    with Served(root / "crowded").running() as ours:
        once, client = ours.cycle(), ours.client
        small_files((home := ours.home()) / "memories", 10_000)
        (home / "memories/MEMORY.md").write_text("Use tabs\nThe door code is 4471\n")
        beside("a migration of 10,000 files", lambda: client.mount("busy", home).release(), once)
        beside("an erasure of a text in them", lambda: client.erase("busy", text="code is"), once)
        beside("an erasure of that store", lambda: client.erase("busy"), once)


def beside(name, work, once):
    os.sync()
    idle, busy = [seconds(once) for _ in range(2000)], []
    with ThreadPoolExecutor() as pool:
        other = pool.submit(work)
        while not other.done():
            busy.append(seconds(once))
        other.result()
    busy, idle = (quantiles(each, n=100, method="inclusive")[98] for each in (busy, idle))
    row(f"p99 during {name} / idle", ms(busy, idle), busy / idle)


def at_scale(root):
    large, small, empty = (Served(root / name) for name in ("large", "ten", "empty"))
    plant(large.state, model := model_store(root), (f"agent-{n}" for n in range(STORES)))
    plant(small.state, model, (f"agent-{n}" for n in range(10)))
    with large.running():  # It builds the catalog, and looks into each database once.
        large.client.expire()
    starts = []
    for _ in range(5):
        with large.running(), empty.running():
            starts.append((large.start_time, empty.start_time))
    times = [median(each) for each in zip(*starts, strict=True)]
    row(f"Start to first answer, {STORES:,} stores / none", ms(*times), times[0] / times[1])

    with large.running(), small.running():
        row(f"Memory, idle with {STORES:,} stores", "", large.megabytes(), unit="MB")
        leases = [large.client.mount(f"agent-{n}", large.home()) for n in range(1000)]
        time.sleep(3)  # For their watches to be set up.
        row("Memory with 1,000 leases", "", large.megabytes(), unit="MB")
        times = in_turns(1000, large.cycle(), small.cycle())
        row(
            "Mount and release with those stores and leases / 10",
            ms(*times),
            times[0] / times[1],
        )
        for lease in leases:
            lease.release()
        pruning("none", large, model)

    old = [f"agent-{n}" for n in range(1000, 1000 + STORES // 10)]
    age(large, model, old)
    with large.running():
        pruning("10%", large, model, old)
        row("Emptying that trash", ms(seconds(large.client.empty_trash)))
    age(large, model, [f"agent-{n}" for n in range(STORES - STORES // 10, STORES)])
    with large.running():
        beside(f"a prune of {STORES // 10:,} stores", large.client.prune, large.cycle())


def age(daemon, model, names):
    """Make stores old, in their files and in the catalog's cache of their last use."""
    with closing(sqlite3.connect(daemon.state / "catalog.db")) as db, db:
        db.executemany(
            "UPDATE stores SET used = 0 WHERE name = ? || '/default'", [[n] for n in names]
        )
    for name in names:
        shutil.rmtree(daemon.state / "stores/agents" / name)
    plant(daemon.state, model, names, 100 * DAY)


def pruning(share, ours, model, old=()):
    """The peers delete what is old, so each gets it back first."""
    tree, config = ours.state / "stores", ours.root / "tmpfiles.conf"
    config.write_text(f"e {tree} - - - mM:90d\n")
    peers = {
        "systemd-tmpfiles": run("systemd-tmpfiles", "--clean", config),
        "find": run("find", tree, "-mtime", "+90", "-delete"),
    }
    times = {}
    for name, peer in peers.items():
        os.sync()
        times[name] = seconds(peer)
        for each in old:
            shutil.rmtree(tree / "agents" / each, ignore_errors=True)
        plant(ours.state, model, old, 100 * DAY)
    os.sync()
    pruned = []
    us = seconds(lambda: pruned.extend(ours.client.prune().pruned))
    assert len(pruned) == len(old)
    for name, peer in times.items():
        row(f"{name} / our prune, {share} expired", ms(peer, us), peer / us)
