"""Offers a client's run as an MCP server on stdio."""

import asyncio
import base64
import itertools
from importlib.metadata import version
from typing import Any

from mcp import types
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server

from agent.context.prompts import prompt
from agent.session.client_run import OFFERED, Answer, ClientRun
from sandbox import strip_controls

_PROGRESS_SECONDS = 2
_VERDICT_FIELDS = {"status", "reason", "previews", "folder"}

Context = ServerRequestContext[Any, Any]


async def serve(run: ClientRun) -> None:
    """Answer requests until stdin closes. Meanwhile the SDK sends whatever else is printed to stderr."""

    async def list_tools(context: Context, params: types.PaginatedRequestParams | None) -> types.ListToolsResult:
        return types.ListToolsResult(
            tools=[
                types.Tool(
                    name=tool.name,
                    description=tool.schema.description,
                    input_schema=tool.schema.parameters,
                    annotations=types.ToolAnnotations(read_only_hint=not tool.writes),
                )
                for tool in OFFERED.values()
            ]
        )

    async def call_tool(context: Context, params: types.CallToolRequestParams) -> types.CallToolResult:
        if client := context.session.client_params:
            run.client_name = f"{strip_controls(client.client_info.name)[:60]} (MCP)"
        progress = asyncio.create_task(_report_progress(context, run))
        try:
            return _result(run, await run.call(params.name, params.arguments or {}))
        finally:
            progress.cancel()

    server = Server(
        "hutch",
        version=version("hutch"),
        instructions=_instructions(run),
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )
    async with stdio_server() as (reading, writing):
        await server.run(reading, writing, server.create_initialization_options())


def _instructions(run: ClientRun) -> str:
    """Some clients cut this short, so what matters most comes first."""
    start = f"as a copy of {run.start}, made at your first call" if run.start else "empty"
    where = (
        f"These tools work in a sealed container, whose /workspace starts {start}. Your own file and shell tools "
        f"don't act on it. Tell the user how to get the files: {run.ways_back()}"
    )
    order = "Call state_request and plan first. Then do the work, call prove for each criterion, and end with check."
    return "\n\n".join([where, order, prompt("machine")])


async def _report_progress(context: Context, run: ClientRun) -> None:
    for seconds in itertools.count(_PROGRESS_SECONDS, _PROGRESS_SECONDS):
        await asyncio.sleep(_PROGRESS_SECONDS)
        await context.session.report_progress(seconds, message=run.activity)


def _result(run: ClientRun, answer: Answer) -> types.CallToolResult:
    content: list[types.ContentBlock] = [types.TextContent(type="text", text=answer.text)]
    for picture in answer.pictures:
        data = base64.b64encode((run.folder.path / picture.path).read_bytes()).decode()
        content.append(types.ImageContent(type="image", data=data, mime_type=picture.media_type))
    result = types.CallToolResult(content=content, is_error=not answer.ok)
    if answer.result:  # Some clients show the model this in place of the text, so it holds the text too.
        result.structured_content = answer.result.model_dump(include=_VERDICT_FIELDS) | {"details": answer.text}
    return result
