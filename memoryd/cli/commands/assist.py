"""The commands that agents use: mcp, context and learn."""

import os
from typing import Any, BinaryIO

import click

from memoryd.cli import autostart, output, surrounding_task
from memoryd.cli.calls import connection
from memoryd.cli.options import duration, json_option, store_argument, together
from memoryd.model.errors import InvalidArgument, InvalidSource, MemorydError
from memoryd.model.units import quoted

_model_options = together(
    click.option("--model", metavar="NAME", help="A model at an OpenAI-compatible endpoint."),
    click.option("--base-url", metavar="URL", help="That endpoint. [default: OPENAI_BASE_URL]"),
    click.option("--timeout", type=duration, default="60s", help="How long the model may take."),
)


def _author(store: str, user: str | None = None) -> str | None:
    """Checks the names, and gives the agent to name as the author where no lease does."""
    from memoryd.model.names import StoreName

    if user is not None and StoreName.parse(user).kind != "user":
        raise InvalidArgument("--user takes a user's store, such as @alice.")
    name = StoreName.parse(store)
    return None if name.kind == "user" or os.environ.get("MEMORYD_LEASE") else name.parts[0]


@click.command()
@store_argument(required=False)
@click.option("--user", metavar="@USER", help="Also use this user's store.")
@click.option("--read-only", is_flag=True, help="Offer only recall.")
@click.option("--without", multiple=True, metavar="TOOL", help="Leave a tool out. May be repeated.")
@_model_options
@json_option
def mcp(
    store: str | None,
    user: str | None,
    model: str | None,
    base_url: str | None,
    timeout: float,
    **switches: Any,
) -> None:
    """Serve a store's memory tools over MCP, on stdio.

    With no STORE it serves that of the task which it runs in. With --model there is also a tool
    that takes requests in plain words. If you have no daemon, one is started.

    \b
    Example:
      claude mcp add --scope user memoryd -- memoryd mcp
    """
    surrounding_task.adopt_variables()
    if store is None and not (store := os.environ.get("MEMORYD_STORE")):
        raise click.UsageError("Name a store, or start the agent with `memoryd run STORE -- ...`.")
    import asyncio

    from memoryd import AsyncClient, Extractor, OpenAIModel, Tools

    try:
        from memoryd.assist.mcp import serve
    except ImportError:
        raise MemorydError("this needs the mcp package. Install memoryd[mcp].") from None
    agent = _author(store, user)
    autostart.ensure_daemon()
    is_readonly = surrounding_task.mode_on(store) == "readonly"
    client = AsyncClient()
    own = client.store(store, agent=agent)
    users = client.store(user, agent=agent) if user else None
    extractor = None
    if model:
        extractor = Extractor(own, OpenAIModel(model, base_url, timeout=timeout), mode="agentic")
    modes = surrounding_task.shared_stores(store)
    shared = {client.store(name): mode != "readonly" for name, mode in modes.items()}
    switches["read_only"] |= is_readonly and not any(shared.values())
    asyncio.run(serve(Tools(own, user=users, shared=shared, extractor=extractor, **switches)))


@click.command()
@store_argument()
@click.option("--query", help="Add what is relevant to this, after the index.")
@click.option("--budget", type=int, default=4000, show_default=True, help="The most characters.")
@click.option("--user", metavar="@USER", help="Also use this user's store.")
@click.option("--tools", is_flag=True, help="Say how to use the memory tools, and show ids.")
@json_option
def context(store: str, query: str | None, budget: int, user: str | None, tools: bool) -> None:
    """Print a store's memories as a block for a system prompt.

    In a task, its own store comes with its shared ones.

    \b
    Example:
      memoryd context coder --query "the release" --budget 2000
    """
    from memoryd.assist import context as blocks
    from memoryd.client.plans import run

    _author(store, user)
    names = ("remember", "recall", "update_memory", "forget") if tools else ()
    stores = dict.fromkeys([store, *filter(None, [user]), *surrounding_task.shared_stores(store)])
    block = run(connection(), blocks.block(list(stores), query, budget, names))
    if not output.as_json({"context": block}):
        click.echo(block)  # It has no character that could steer a terminal.


@click.command()
@store_argument()
@click.argument("transcript", type=click.File("rb"))
@_model_options
@click.option("--add/--no-add", default=True, help="Whether it may add memories.")
@click.option("--update/--no-update", default=True, help="Whether it may update them.")
@click.option("--delete/--no-delete", default=True, help="Whether it may delete them.")
@click.option("--clear/--no-clear", default=False, help="Whether it may delete them all.")
@click.option("--review", is_flag=True, help="Hold what it learns until someone approves it.")
@click.option("--instructions", help="What to keep, in place of the built-in instructions.")
@click.option("--more-instructions", help="What to add to them.")
@json_option
def learn(
    store: str,
    transcript: BinaryIO,
    model: str | None,
    base_url: str | None,
    timeout: float,
    **options: Any,
) -> None:
    """Have a model update a store's facts from a conversation.

    TRANSCRIPT is a log of Claude Code, Codex, Gemini CLI or Hermes, or a JSON or JSON Lines file of
    an API's messages. The key comes from OPENAI_API_KEY, and never reaches the daemon.

    \b
    Example:
      memoryd learn @alice chat.json --model llama3 --base-url http://127.0.0.1:8080/v1
    """
    from memoryd import Client, Extractor, OpenAIModel
    from memoryd.assist import transcripts
    from memoryd.assist.logs import hermes

    if model is None:
        raise click.UsageError("Name a model with --model.")
    given = {key: value for key, value in options.items() if value is not None}
    target = Client().store(store, agent=_author(store))
    extractor = Extractor(target, OpenAIModel(model, base_url, timeout=timeout), **given)
    if not (content := transcript.read()).startswith(b"SQLite format 3\0"):
        messages = transcripts.parse(content)
    elif os.path.isfile(transcript.name):
        messages = hermes.sessions_in(transcript.name)
    else:
        raise InvalidSource("name the database's file, since its newest turns lie beside it.")
    if not transcripts.turns(messages):
        raise InvalidSource(
            "the transcript has no message with the role user or assistant. Those that were "
            "undone or have no text don't count, nor do those of subagents and scheduled jobs."
        )
    learned = extractor.learn(messages)
    if not output.as_json(vars(learned)):
        click.echo(output.text(str(learned)))
        if learned.held:
            output.warn([f"Run: memoryd changes review {quoted(store)}"])
