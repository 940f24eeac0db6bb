"""Authors stay right over a long queue of tasks."""

import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from memoryd import Client

TASKS = 500
PATHS = "MEMORY.md", "people.md", "log.txt"


@pytest.mark.slow
def test_after_500_tasks_no_author_is_wrong_and_one_can_be_taken_back(daemon):
    chance = random.Random(1)
    modes = [chance.choice(["copy", "copy", "link", "direct", "review"]) for _ in range(TASKS)]
    modes[2] = "copy"
    paths = [chance.sample(PATHS, 2) for _ in modes]
    homes = [None if mode == "direct" else daemon.home() for mode in modes]
    daemon.seed("coder", dict.fromkeys(PATHS, ""))

    def work(number):
        client, mode = Client(daemon.socket), modes[number]
        lease = client.mount("coder", homes[number], mode=mode, task=str(number), task_socket=True)
        for path in paths[number]:
            with Path(lease.path, path).open("a") as file:
                file.write(f"- {number} wrote in {path}\n")
        if number % 10 == 2:
            Client(lease.socket).store("coder").facts.add(f"{number} found out")
        if held := lease.release().held:
            client.show_change("coder", held)
            client.approve("coder", held)

    def memory():
        lines = [line for text in daemon.files("coder").values() for line in text.splitlines()]
        return sorted(lines + [each.text for each in daemon.client.store("coder").facts.all()])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(TASKS)))

    blamed = daemon.client.blame("coder").lines
    assert len(blamed) == len({line.text for line in blamed}) == 2 * TASKS
    for line in blamed:
        writer = line.text.split()[1]
        assert writer in line.tasks, line
        if modes[int(writer)] in ("copy", "review"):
            assert line.tasks == [writer], line

    before = memory()
    assert daemon.client.revert("coder", task="2").warnings == []
    its_own = ["2 found out", *(f"- 2 wrote in {path}" for path in paths[2])]
    assert sorted(memory() + its_own) == before
    assert daemon.client.check(read_data=True).problems == []
