"""A copy's passing states leave nothing in its store."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.waiting import eventually

NOTES = "".join(f"- {word} is {n}\n" for n, word in enumerate(["ash", "elm", "fir", "oak", "yew"]))
EDITED = NOTES.replace("ash is 0", "ash is nil") + "- box is 5\n"


def look(daemon):
    """Listing the changes merges every running copy first."""
    daemon.client.changes("coder")
    return daemon.files("coder")


@pytest.mark.parametrize("stays_open", [True, False])
@pytest.mark.parametrize("whole", [NOTES + "- box is 5\n", EDITED], ids=["added to", "edited"])
@pytest.mark.parametrize("cut_after", ["elm is 1\n", "- fi", "- yew is"])
def test_the_store_never_shows_half_a_file(daemon, tasks, whole, cut_after, stays_open):
    tasks.writes("seed", {"MEMORY.md": NOTES})
    a, b = tasks.begin("a"), tasks.begin("b")
    path, cut = Path(a.path, "MEMORY.md"), whole.index(cut_after) + len(cut_after)
    with path.open("w") as file:
        file.write(whole[:cut])
        file.flush() if stays_open else file.close()
        assert look(daemon) == {"MEMORY.md": NOTES}

        def corrected(text):
            return text.replace("fir is 2", "fir is two").replace("- oak is 3\n", "")

        Path(b.path, "MEMORY.md").write_text(corrected(NOTES))
        b.release()
        with path.open("a") as rest:
            rest.write(whole[cut:])
    a.release()
    assert (daemon.files("coder"), kept(daemon)) == ({"MEMORY.md": corrected(whole)}, [])


def test_a_file_that_stays_short_goes_live_by_itself(daemon, tasks):
    tasks.writes("seed", {"MEMORY.md": NOTES})
    Path(tasks.begin("a").path, "MEMORY.md").write_text("- five trees\n")
    assert look(daemon) == {"MEMORY.md": NOTES}
    daemon.let_pass(11)
    eventually(lambda: tasks.lines() == ["- five trees"])


def test_an_open_log_goes_live_by_whole_lines(daemon, tasks):
    lease = tasks.begin("a")
    with Path(lease.path, "log").open("ab", buffering=0) as file:
        for written, live in (b"one\ntw", "one\n"), (b"o", "one\n"), (b"\nthr", "one\ntwo\n"):
            file.write(written)
            assert look(daemon) == {"log": live}
    eventually(lambda: daemon.files("coder") == {"log": "one\ntwo\nthr"})


def test_half_a_binary_file_waits(daemon, tasks):
    tasks.writes("seed", {"a.bin": "\0old content"})
    lease = tasks.begin("a")
    Path(lease.path, "a.bin").write_text("\0new")
    assert look(daemon) == {"a.bin": "\0old content"}
    lease.release()
    assert daemon.files("coder") == {"a.bin": "\0new"}


@pytest.mark.parametrize("failed", [True, False])
def test_a_lost_end_counts_only_if_the_task_ends_well(daemon, tasks, failed):
    tasks.writes("seed", {"MEMORY.md": NOTES})
    lease = tasks.begin("a")
    Path(lease.path, "MEMORY.md").write_text("- ash is 0\n")
    daemon.let_pass(60)
    assert look(daemon) == {"MEMORY.md": NOTES}
    released = lease.release(failed=failed)
    assert daemon.files("coder") == {"MEMORY.md": NOTES if failed else "- ash is 0\n"}
    assert any("cut short" in each for each in released.warnings) == failed


@pytest.mark.parametrize(("left", "live"), [("- ash is 0\n- el", NOTES), ("- ash is 0\n",) * 2])
def test_a_lapse_takes_no_half_line(daemon, tasks, left, live):
    tasks.writes("seed", {"MEMORY.md": NOTES})
    Path(tasks.begin("a", ttl_seconds=60).path, "MEMORY.md").write_text(left)
    daemon.let_pass(61)
    daemon.client.prune()
    assert (daemon.leases(), daemon.files("coder")) == ([], {"MEMORY.md": live})


@pytest.mark.parametrize("mode", ["copy", "review"])
@pytest.mark.parametrize("rests", [0, 11])
@pytest.mark.parametrize("name", ["MEMORY.md.tmp", ".MEMORY.md.swp", "draft", "old/plan.md"])
def test_a_file_that_a_task_made_and_took_away_is_gone(daemon, tasks, name, rests, mode):
    tasks.writes("seed", {"MEMORY.md": NOTES})
    lease = tasks.begin("a", mode)
    (path := Path(lease.path, name)).parent.mkdir(exist_ok=True)
    path.write_text(EDITED)
    daemon.let_pass(rests)
    look(daemon)
    path.rename(Path(lease.path, "MEMORY.md"))
    if held := lease.release(failed=True).held:
        daemon.client.show_change("coder", held)
        daemon.client.approve("coder", held)
    assert daemon.files("coder") == {"MEMORY.md": EDITED}
    assert tasks.change("a").paths == ["MEMORY.md"]


def test_two_tasks_may_save_through_the_same_temporary_name(daemon, tasks):
    leases = {task: tasks.begin(task) for task in "ab"}
    for task, lease in leases.items():
        Path(lease.path, "MEMORY.md.tmp").write_text(f"- from {task}\n")
    assert look(daemon) == {}
    for lease in leases.values():
        Path(lease.path, "MEMORY.md.tmp").rename(Path(lease.path, "MEMORY.md"))
        lease.release()
    assert daemon.files("coder") == {"MEMORY.md": "- from a\n- from b\n"}


@pytest.mark.parametrize("seed", [{}, {"MEMORY.md": NOTES}, {"MEMORY.md": NOTES, "x.json": "{}"}])
def test_a_teardown_takes_none_of_the_task_s_own_files(daemon, tasks, seed):
    tasks.writes("seed", seed | {".hidden": "stays"})
    lease = tasks.begin("a")
    tasks.append(lease, "learned", "new.md")
    before = look(daemon)
    for path in Path(lease.path).glob("*.md"):
        path.unlink()
        assert look(daemon) == before
    lease.release(failed=True)
    assert daemon.files("coder") == before == seed | {".hidden": "stays", "new.md": "learned\n"}


def kept(daemon):
    folder, conflicts = daemon.folder("coder"), daemon.client.conflicts("coder").conflicts
    texts = [(folder / f"conflicts/{e.id}/files/{e.path}").read_text() for e in conflicts]
    return sorted(zip([each.task for each in conflicts], texts, strict=True))


def clashing(tasks, *names):
    tasks.writes("seed", {"MEMORY.md": NOTES})
    leases = [tasks.begin(name) for name in names]
    tasks.writes("first", {"MEMORY.md": NOTES.replace("elm is 1", "elm is tall")})
    return leases


def save(daemon, lease, text):
    Path(lease.path, "MEMORY.md").write_text(text)
    look(daemon)


@pytest.mark.parametrize("failed", [True, False])
def test_six_edits_of_a_clashing_line_are_one_conflict(daemon, tasks, failed):
    (lease,) = clashing(tasks, "a")
    for number in range(6):
        save(daemon, lease, text := NOTES.replace("elm is 1", f"elm is {number + 10}"))
    Path(lease.path, "MEMORY.md").write_text(text := f"{text}- box is 5\n")
    (conflict,) = lease.release(failed=failed).migration.conflicts
    assert kept(daemon) == [("a", text)]
    daemon.command("conflicts", "resolve", "coder", conflict.id, "--keep", "merge")
    assert tasks.lines()[1:3] == ["- elm is tall", "- elm is 15"]
    assert (len(tasks.lines()), daemon.client.check().problems) == (7, [])


def test_a_clash_that_the_task_takes_back_is_no_conflict(daemon, tasks):
    (lease,) = clashing(tasks, "a")
    save(daemon, lease, NOTES.replace("elm is 1", "elm is 10"))
    assert daemon.client.status().conflicts == 1
    save(daemon, lease, NOTES)
    assert (lease.release().migration.conflicts, daemon.client.status().conflicts) == ([], 0)
    assert (kept(daemon), tasks.lines()[1]) == ([], "- elm is tall")


def test_no_task_replaces_another_s_conflict(daemon, tasks):
    a, b = clashing(tasks, "a", "b")
    same, other = (NOTES.replace("elm is 1", f"elm is {n}") for n in (10, 11))
    for lease, text in (a, same), (b, same), (a, other):
        save(daemon, lease, text)
    assert kept(daemon) == [("a", other), ("b", same)]


def test_a_version_that_a_bad_end_cut_off_replaces_no_conflict(daemon, tasks):
    (lease,) = clashing(tasks, "a")
    save(daemon, lease, whole := NOTES.replace("elm is 1", "elm is 10"))
    Path(lease.path, "MEMORY.md").write_text("- ash is nil\n")
    lease.release(failed=True)
    assert ("a", whole) in kept(daemon)


def test_fifteen_appends_to_a_log_too_large_to_merge_are_one_conflict(daemon, tasks):
    log = "".join(f"entry {n:>60}\n" for n in range(63_000))
    tasks.writes("seed", {"log": log})
    lease = tasks.begin("a")
    tasks.adds("first", "from the first", path="log")
    for number in range(15):
        tasks.append(lease, number, "log")
        look(daemon)
    assert len(lease.release().migration.conflicts) == 1
    assert kept(daemon) == [("a", log + "".join(f"{n}\n" for n in range(15)))]


def test_a_database_is_one_conflict_after_a_lapse_and_a_release(daemon, tasks):
    def insert(lease):
        with closing(sqlite3.connect(Path(lease.path, "a.db"))) as db:
            db.executescript("CREATE TABLE IF NOT EXISTS t (x); INSERT INTO t VALUES (random())")

    lease = tasks.begin("a", ttl_seconds=60)
    insert(first := tasks.begin("first"))
    first.release()
    insert(lease)
    daemon.let_pass(61)
    daemon.client.prune()
    insert(lease)
    assert len(lease.release().migration.conflicts) == daemon.client.status().conflicts == 1
