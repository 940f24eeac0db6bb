"""The steps of tasks: beginning, writing, ending, and leaving their homes to others.

A step does nothing if no task suits it.
"""

from contextlib import suppress

from memoryd import HomeBusy, NoSuchLease
from tests.chaos.oracle import ids_in
from tests.chaos.tasks import FILES, Writer, clear, remove

STORES = "coder/default", "coder/research", "@alice"
MOST_TASKS = 7
MOST_WRITERS = 3


def pick_store(run):
    """Mostly the same one, so that its tasks overlap."""
    return run.random.choices(STORES, [3, 1, 1])[0]


def _plan_task(run, runtime, home, modes):
    store = pick_store(run)
    mode = run.pick(each for each in modes if run.has(store) or each != "readonly")
    return run.new_task(store, runtime, mode, None if mode == "direct" else home)


def _seed(run, task):
    """Give a task's home memories of its own, which its mount moves into its store."""
    if task.mode not in ("link", "copy") or run.chance(0.4):
        return False
    path = run.pick(task.text_paths)
    run.say(f"seed {path} for {task}")
    task.append(path, "seeded")
    return True


def _mount(run, task):
    conversation = run.pick(["issue-1", "issue-2"])
    is_taken = any(each.conversation == f"{task.store}/{conversation}" for each in run.tasks)
    has_one = task.runtime == "hermes" and task.home and not task.store.startswith("@")
    run.mount(task, conversation if has_one and not is_taken and task.mode != "review" else None)


def _working(run):
    return [task for task in run.tasks if not task.is_erased]


def begin(run):
    if len(run.tasks) < MOST_TASKS:
        modes = "link", "link", "copy", "copy", "copy", "review", "review", "readonly", "direct"
        task = _plan_task(run, run.pick(FILES), run.daemon.home(), modes)
        if run.chance(0.3):
            _seed(run, task)
        _mount(run, task)


def append(run):
    """A child may outlive the holder, so tasks whose leases have lapsed write too."""
    if task := run.pick(_working(run)):
        paths = run.random.choices(task.paths, k=run.random.randint(1, 3))
        run.say(f"{task} appends to {', '.join(paths)}")
        for path in paths:
            task.append(path)


def start_writer(run):
    tasks = [task for task in run.live() if task.mode in ("link", "direct")]
    if tasks and sum(len(task.writers) for task in run.tasks) < MOST_WRITERS:
        task = run.pick(tasks)
        path, keeps_open = run.pick(task.text_paths), run.chance(0.5)
        if task.reaches_store(path):
            run.say(f"{task} goes on appending to {path}{', kept open' if keeps_open else ''}")
            task.writers.append(writer := Writer(task, path, keeps_open=keeps_open))
            writer.start()


def merge_under_a_writer(run):
    """A short copy task changes the very file that a writer is appending to."""
    if writer := run.pick(each for task in run.tasks for each in task.writers):
        task = run.new_task(writer.task.store, "generic", "copy", run.daemon.home())
        run.mount(task)
        task.append(writer.path)
        run.release(task)


def delete_line(run):
    """Only in a copy: a task that rewrites a live file under no lock may itself lose lines."""
    if task := run.pick(each for each in _working(run) if each.mode not in ("link", "direct")):
        file = task.file(run.pick(task.text_paths))
        if line := run.oracle.lines.get(run.pick(ids_in(file))):
            run.say(f"{task} deletes {line.id} from {line.path}")
            task.deletes([line])
            edited = run.daemon.root / "edited"
            edited.write_text(file.read_text().replace(line.text, ""))
            edited.replace(file)


def delete_file(run):
    if task := run.pick(_working(run)):
        file = task.file(path := run.pick(task.text_paths))
        run.say(f"{task} deletes {path}")
        if task.reaches_store(path):
            run.stop_writers(task.store)
            run.oracle.delete(line for line in run.oracle.live_of(task.store) if line.path == path)
            file = file.resolve()
        else:
            task.deletes(run.oracle.lines[id] for id in ids_in(file))
        file.unlink(missing_ok=True)


def replace_link(run):
    if task := run.pick(each for each in _working(run) if each.mode == "link"):
        path = run.pick(task.text_paths)
        if task.reaches_store(path):
            run.say(f"{task} replaces the link to {path}, and writes there")
            task.stop_writers()
            task.top(path).unlink()
            task.append(path, "written in place of a link")


def release(run):
    if (task := run.pick(run.tasks)) and run.release(task) and task.home:
        run.released.append(task)


def lapse(run):
    if task := run.pick(run.live()):
        run.lapse(task)


def lose_home(run):
    """The runner removes or moves a home too soon. The release must say what that cost."""
    if task := run.pick(each for each in run.tasks if each.home):
        task.stop_writers()
        gone = run.daemon.home()
        run.say(f"the home of {task} moves to {gone.name}")
        task.home.rename(gone)
        if run.chance(0.5):
            run.say(f"{gone.name} is removed")
            remove(gone)
        run.release(task, home_is_gone=True)


def reuse_home(run):
    """Give the next task the home of one that was released, or whose lease has lapsed."""
    lapsed = [each for each in run.tasks if each.home and not each.is_live]
    if not (old := run.pick(lapsed if lapsed and run.chance(0.8) else run.released)):
        return
    was_released = old in run.released
    if was_released:
        run.released.remove(old)
    else:
        run.finish(old)
        run.await_collection(old.store)
        run.evicted.append(old)
    how = run.pick(["as left", "moved", "after rm -rf ./*", "emptied", "made anew"])
    run.say(f"reuse the home of {old}: {how}")
    run.counts["reused homes"] += 1
    home, is_cleared = _prepare_home(run, old.home, how), how not in ("as left", "moved")
    task = _plan_task(run, old.runtime, home, ["link", "copy", "copy", "review", "readonly"])
    # In a home as it was left, a seed file would go into the old task's link or copy.
    is_seeded = (is_cleared or was_released) and _seed(run, task)
    try:
        _mount(run, task)
    except HomeBusy as refusal:
        run.say(f"  refused: {refusal}")
        run.counts["refused homes"] += 1
        assert not was_released, "the home of a released task was refused"
        if is_cleared:
            assert is_seeded, "an empty home was refused"
            had_link = old.mode == "link" or old.conversation
            assert had_link or how == "after rm -rf ./*", "a home with no marker was refused"
            assert how != "made anew", "a new home was refused"
            _import_seed(run, task)
        elif not run.release(old, home_is_gone=how == "moved"):
            return  # The home may hold memory that isn't saved, so it is kept as it is.
        _mount(run, task)
    if not (is_cleared or old.is_erased):
        run.oracle.acknowledge(old.in_home)


def _import_seed(run, task):
    """As the refusal advises for files that aren't the old task's."""
    aside = run.daemon.home()
    for line in task.in_home:
        (aside / line.path).parent.mkdir(exist_ok=True)
        task.file(line.path).rename(aside / line.path)
    run.request(lambda client: client.import_(task.store, aside))


def _prepare_home(run, home, how):
    if how == "moved":
        return home.rename(run.daemon.home())
    if how == "after rm -rf ./*":
        clear(home, "[!.]*")
    elif how == "emptied":
        clear(home, "*")
    elif how == "made anew":
        remove(home)
        home.mkdir()
    return home


def release_late(run):
    """A release that comes after the home went to another task must leave that task alone."""
    if task := run.pick(run.evicted):
        run.evicted.remove(task)
        run.say(f"release {task}, late")
        with suppress(NoSuchLease):
            run.request(lambda client: client.release(task.lease))
