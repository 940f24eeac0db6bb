"""The tools, and the context as a resource, served over MCP on standard input and output."""

from typing import Any

from mcp import MCPError, stdio_server, types
from mcp.server.lowlevel import Server

from memoryd.assist.tools import Tools
from memoryd.client.connection import AsyncConnection
from memoryd.model import VERSION
from memoryd.model.errors import MemorydError

CONTEXT = "memoryd://context"
_INSTRUCTIONS = (
    "Your memory, which lasts from one conversation to the next. Recall before you rely on the "
    "past. Where the current conversation differs from a memory, the conversation is right."
)


async def serve(tools: Tools[AsyncConnection]) -> None:
    async def list_tools(*_: Any) -> types.ListToolsResult:
        schemas = tools.anthropic_schemas()
        offered = [types.Tool(**each, annotations=_hints(each["name"])) for each in schemas]
        return types.ListToolsResult(tools=offered)

    async def call_tool(_: Any, call: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            text, failed = await tools.call(call.name, call.arguments or {}), False
        except MemorydError as error:
            text, failed = str(error), True
        return types.CallToolResult(content=[types.TextContent(text=text)], is_error=failed)

    async def list_resources(*_: Any) -> types.ListResourcesResult:
        about = "What is remembered, as one block for a system prompt."
        resource = types.Resource(
            uri=CONTEXT, name="context", description=about, mime_type="text/plain"
        )
        return types.ListResourcesResult(resources=[resource])

    async def read(_: Any, asked: types.ReadResourceRequestParams) -> types.ReadResourceResult:
        if str(asked.uri) != CONTEXT:
            raise MCPError(types.INVALID_PARAMS, f"the only resource is {CONTEXT}")
        try:
            text = await tools.context()
        except MemorydError as error:
            raise MCPError(types.INTERNAL_ERROR, str(error)) from None
        content = types.TextResourceContents(uri=CONTEXT, text=text, mime_type="text/plain")
        return types.ReadResourceResult(contents=[content])

    server: Server[Any] = Server(
        "memoryd",
        version=VERSION,
        instructions=_INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        on_list_resources=list_resources,
        on_read_resource=read,
    )
    async with stdio_server() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())


def _hints(name: str) -> types.ToolAnnotations:
    return types.ToolAnnotations(
        read_only_hint=name == "recall",
        destructive_hint=name not in ("recall", "remember"),
        open_world_hint=False,
    )
