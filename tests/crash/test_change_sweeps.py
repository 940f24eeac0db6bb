"""The same faults at every changing operation of holding, approving, rejecting and reverting."""

from pathlib import Path

from memoryd import Client
from tests.crash.test_sweeps import each_fault, replace, sweep
from tests.support.files import tree

OLD = {"MEMORY.md": "- old\n- stale\n", "gone.md": "gone\n"}
WRITTEN = {"MEMORY.md": "- old\n- new\n", "made.md": "made\n"}
WITHOUT = OLD | {"MEMORY.md": "- later\n- old\n- stale\n"}, []
WITH = WRITTEN | {"MEMORY.md": "- later\n- old\n- new\n"}, ["a new fact"]
AUTHORS = {"- old": "first", "- stale": "first", "gone": "first", "- later": "later"}


def begin(daemon, mode):
    """A task that changes files and adds a record, while another adds a line."""
    daemon.seed("coder", OLD, task="first")
    lease = daemon.client.mount("coder", daemon.home(), mode=mode, task="new", task_socket=True)
    daemon.seed("coder", WITHOUT[0], task="later")
    replace(Path(lease.path), WRITTEN)
    Client(lease.socket).store("coder").facts.add("a new fact")
    return lease


def hold(daemon):
    return begin(daemon, "review").release().held


def memory(daemon):
    return daemon.files("coder"), [each.text for each in daemon.client.store("coder").facts.all()]


def the_change(daemon):
    (change,) = daemon.client.changes("coder", task="new").changes
    return change


def assert_settled(daemon, state):
    assert memory(daemon) == (WITH if state == "live" else WITHOUT)
    assert (the_change(daemon).state, daemon.conflicts("coder")) == (state, [])
    assert daemon.client.status().held_changes == int(state == "held")
    for line in daemon.client.blame("coder").lines:
        assert line.tasks == [AUTHORS.get(line.text, "new")], line


@each_fault
def test_release_under_review(tmp_path, kind):
    def verify(daemon, lease, acknowledged):
        assert memory(daemon) == WITHOUT
        if not acknowledged:
            daemon.client.release(lease.lease)
        assert_settled(daemon, "held")
        assert tree(Path(lease.home)) == {}
        daemon.client.approve("coder", the_change(daemon).id)
        assert_settled(daemon, "live")

    def act(_, client, lease):
        client.release(lease.lease)

    sweep(tmp_path, kind, lambda daemon: begin(daemon, "review"), act, verify)


@each_fault
def test_approve(tmp_path, kind):
    def act(_, client, id):
        client.approve("coder", id, request_id="once")

    def verify(daemon, id, acknowledged):
        if acknowledged or kind == "kill":
            assert_settled(daemon, "live" if acknowledged else the_change(daemon).state)
        # After an error it may be live although its caller wasn't told so.
        if kind == "kill" or the_change(daemon).state == "held":
            act(daemon, daemon.client, id)
        assert_settled(daemon, "live")
        daemon.client.revert("coder", id)
        assert_settled(daemon, "reverted")

    sweep(tmp_path, kind, hold, act, verify)


@each_fault
def test_reject(tmp_path, kind):
    def act(_, client, id):
        client.reject("coder", id, request_id="once")

    def verify(daemon, id, acknowledged):
        assert_settled(daemon, "rejected" if acknowledged else the_change(daemon).state)
        act(daemon, daemon.client, id)
        assert_settled(daemon, "rejected")

    sweep(tmp_path, kind, hold, act, verify)


@each_fault
def test_revert(tmp_path, kind):
    def act(_, client, __):
        client.revert("coder", task="new", request_id="once")

    def verify(daemon, _, acknowledged):
        if acknowledged or kind == "kill":
            assert_settled(daemon, "reverted" if acknowledged else the_change(daemon).state)
        if kind == "kill" or the_change(daemon).state == "live":
            act(daemon, daemon.client, None)
        assert_settled(daemon, "reverted")
        # After an error, each try has been a revert of its own.
        for change in daemon.client.changes("coder").changes:
            if change.cause == "revert":
                daemon.client.revert("coder", change.id)
        assert_settled(daemon, "live")

    sweep(tmp_path, kind, lambda daemon: begin(daemon, "copy").release(), act, verify)


@each_fault
def test_revert_of_a_move_that_cant_go_back(tmp_path, kind):
    def prepare(daemon):
        daemon.seed("coder", {"old.md": "- rest\n- moved\n"}, task="first")
        daemon.seed("coder", {"old.md": "- rest\n", "new.md": "- moved\n"}, task="mover")
        with daemon.client.mount("coder", daemon.home(), task="later") as lease:
            Path(lease.path, "old.md").unlink()

    def act(_, client, __):
        client.revert("coder", task="mover")

    def verify(daemon, _, __):
        if daemon.client.changes("coder", task="mover").changes[0].state == "live":
            act(daemon, daemon.client, None)
        assert daemon.files("coder") == {}
        assert daemon.conflicts("coder") == [{"new.md": "- moved\n"}]

    sweep(tmp_path, kind, prepare, act, verify)


@each_fault
def test_revert_of_a_line_that_was_written_again(tmp_path, kind):
    def prepare(daemon):
        for task, text in ("first", "- old\n"), ("bad", "- bad\n"), ("bad", "- bad\n- old\n"):
            daemon.seed("coder", {"MEMORY.md": text}, task=task)

    def act(_, client, __):
        client.revert("coder", task="bad")

    def verify(daemon, _, __):
        if any(each.state == "live" for each in daemon.client.changes("coder", task="bad").changes):
            act(daemon, daemon.client, None)
        lines = daemon.client.blame("coder").lines
        assert [(each.text, each.tasks) for each in lines] == [("- old", ["first"])]

    sweep(tmp_path, kind, prepare, act, verify)
