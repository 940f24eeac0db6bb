import re

import pytest

from tests.support import agents
from tests.support.files import holding, tree

pytestmark = [agents.needed, pytest.mark.timeout(900)]


@pytest.fixture
def claw(daemon, scripts):
    return agents.OpenClaw(daemon, scripts)


def write(path, content):
    return "write", {"path": path, "content": content}


def test_it_starts_from_the_users_own_agent_and_all_lasts_under_either_command(daemon, claw):
    """One test, since setting it up takes 15 s, and so does each task."""
    lines = "".join(f"- line {n:05}, which is padded\n" for n in range(990))
    tree(claw.user, {".openclaw/workspace/MEMORY.md": lines})
    daemon.command("import", "coder", claw.user / ".openclaw")
    assert holding(daemon.state, "made-up") == []
    assert "20,000 of its 29,699" in daemon.command("doctor", "coder", status=1).stdout

    skill = "---\nname: deploying\ndescription: Ships by barge\n---\nGo.\n"
    files = {"IDENTITY.md": "I am Otter", "SOUL.md": "Be terse", "AGENTS.md": "Ask twice"}
    steps = [write(*each) for each in (files | {"skills/deploying/SKILL.md": skill}).items()]
    ran = claw.task(
        *steps,
        write("report.txt", "Done"),
        line=["openclaw", "agent", "--agent", "main", "-m", "..."],
    )
    kept = re.search(r"memoryd: (\S+) is kept, .* such as report.txt", ran.stderr)[1]
    assert holding(daemon.root / kept, "made-up") == []
    assert 0 < ran.prompt.count("which is padded") < 990
    assert "openclaw loads only 20,000 of its 29,699 characters" in ran.stderr

    ran = claw.task(write("MEMORY.md", "Use tabs"), line=["openclaw", "agent", "exec", "..."])
    assert [text for text in (*files.values(), "Ships by barge") if text not in ran.prompt] == []
    assert daemon.files("coder")["MEMORY.md"] == "Use tabs"
