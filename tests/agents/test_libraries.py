"""Agent libraries with their own ideas of where memory goes."""

import shutil

from anthropic.tools.memory import BetaLocalFilesystemMemoryTool

from tests.support import needs
from tests.support.offline import offline

DEEPAGENT = """
import os, sys
from deepagents import create_deep_agent
from deepagents.backends import FilesystemBackend
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage

class Scripted(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, *args, **options):
        print(messages[0].text)
        return super()._generate(messages, *args, **options)

writes = [
    {"name": "write_file", "id": "1", "args": {"file_path": "/AGENTS.md", "content": text}}
    for text in sys.argv[1:]
]
turns = [AIMessage("", tool_calls=[call]) for call in writes] + [AIMessage("done")]
backend = FilesystemBackend(root_dir=os.environ["MEMORYD_HOME"])
model = Scripted(messages=iter(turns))
agent = create_deep_agent(model=model, backend=backend, memory=["/AGENTS.md"])
agent.invoke({"messages": [("user", "go")]})
"""


def test_the_anthropic_sdks_filesystem_tool_keeps_a_memory_across_homes(daemon):
    def task(**command):
        with daemon.client.mount("coder", home := daemon.home(), runtime="anthropic"):
            tool = BetaLocalFilesystemMemoryTool(base_path=str(home))
            result = tool.call({"path": "/memories/notes.md", **command})
        shutil.rmtree(home)
        return result

    task(command="create", file_text="Deploys freeze on Fridays\n")
    assert "Deploys freeze on Fridays" in task(command="view")


@needs.agent(".venv-deepagents/.done")
def test_deepagents_keeps_a_memory_across_homes(daemon):
    python = needs.PROJECT / ".venv-deepagents/bin/python"
    run = "run", "coder", "--runtime", "deepagents", "--", python, "-c", DEEPAGENT
    quiet = {"LANGSMITH_TRACING": "false"}
    with offline():
        daemon.command(*run, "Deploys freeze on Fridays", env=quiet)
        assert "Deploys freeze on Fridays" in daemon.command(*run, env=quiet).stdout
