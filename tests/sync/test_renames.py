import pytest

from tests.store.merge.test_renames import EDITED, MORE, NOTES, Task


@pytest.fixture
def hosts(fleet):
    one, two = fleet.host(), fleet.host()
    one.seed("coder", {"old.md": NOTES})
    one.client.sync()
    two.client.sync("coder")
    return one, two


@pytest.mark.parametrize("step", [1, -1], ids=["the rename first", "the edit first"])
def test_an_edit_follows_another_hosts_rename(fleet, postgres, hosts, step):
    tasks = [Task(host, "link") for host in hosts]
    postgres.stop()
    tasks[0].move("old.md", "new.md").write({"new.md": NOTES + MORE}).release()
    tasks[1].write({"old.md": EDITED}).release()
    for host in hosts:
        host.stop()
    postgres.start()
    for host in hosts[::step]:
        host.start().client.sync()
    fleet.sync()
    for host in hosts:
        assert (host.files("coder"), host.conflicts("coder")) == ({"new.md": EDITED + MORE}, [])


def test_a_running_copy_follows_a_rename_that_was_pulled_in_two_steps(fleet, hosts):
    a, b = (Task(host) for host in hosts)
    a.move("old.md", "new.md").merged("new.md", NOTES)
    fleet.sync()
    a.release()
    fleet.sync()
    b.write({"old.md": EDITED}).release()
    fleet.sync()
    assert [host.files("coder") for host in hosts] == [{"new.md": EDITED}] * 2
