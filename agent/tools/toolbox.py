"""Carries out a model's calls. Whatever goes wrong with one comes back as a result that the model can act on."""

import asyncio
import sqlite3
from collections.abc import Iterable

from agent.core.errors import HutchError, ToolError
from agent.core.events import Flagged
from agent.core.messages import Call, ToolResult
from agent.runtime.tool_context import ToolContext
from agent.tools.argument_repairs import renamed
from agent.tools.tool import Shown, Tool
from sandbox import OperationError, SandboxDied, SandboxError, clip

_MOST_CHARACTERS = 40_000


class Toolbox:
    def __init__(self, tools: Iterable[Tool], context: ToolContext) -> None:
        self._tools = {tool.name: tool for tool in tools}
        self._context = context
        self.schemas = [tool.schema for tool in self._tools.values()]

    def writes(self, call: Call) -> bool:
        return call.name in self._tools and self._tools[call.name].writes

    async def ready(self) -> None:
        """A new run's sandbox may still be starting. No call begins, or is recorded as begun, until it has."""
        await self._context.sandbox.started()

    async def run(self, call: Call) -> ToolResult:
        ok, shown = False, None
        try:
            answer = await self._invoke(call)
            shown = answer if isinstance(answer, Shown) else None
            text, ok = (shown.text, shown.ok) if shown else (str(answer), True)
        except ToolError as error:
            text = str(error)
        except OperationError as error:
            path = renamed(call.arguments, ["path"]).get("path")
            text = f"Error: {path}: {error}" if path else f"Error: {error}"
            if error.code == "EXDEV":
                self._context.emit(Flagged(kind="outside_workspace", detail=clip(f"{call.name} {path}", 300)))
                text += ". File tools work inside it only; a command can reach the rest of the container."
        except SandboxDied as error:
            await self._context.sandbox.restart(error)
            text = "The sandbox died during this call, which may have done part of its work."
        except (HutchError, SandboxError):
            raise
        except Exception as error:  # A tool's own fault, or arguments that it did not foresee.
            # Only a tool that has the ToolContext writes to the run's folder, whose failure ends the run.
            if isinstance(error, OSError | sqlite3.Error) and self._tools[call.name].first_parameter is ToolContext:
                raise
            text = f"The tool failed: {type(error).__name__}: {error}"
        text = clip(text, _MOST_CHARACTERS).encode(errors="replace").decode() or "(no output)"
        pictures = await asyncio.to_thread(shown.picture.keep, self._context.run_folder) if shown else ()
        return ToolResult(call_id=call.id, text=text, ok=ok, pictures=pictures)

    async def _invoke(self, call: Call) -> str | Shown:
        if call.problem:
            raise ToolError(call.problem)
        if call.name not in self._tools:
            raise ToolError(f"There is no tool {call.name[:100]!r}. The tools are: {', '.join(self._tools)}.")
        tool = self._tools[call.name]
        arguments = tool.bind(call.arguments)
        await self._context.sandbox.ready()
        return await tool.function(
            self._context if tool.first_parameter is ToolContext else self._context.box, **arguments
        )


def summary(call: Call) -> str:
    """The argument that says most about a call."""
    telling = (
        *("claim", "fault", "requirement", "command", "pattern", "path", "url"),
        *("query", "question", "note", "id", "reason"),
    )
    arguments = renamed(call.arguments, ["command", "path"])
    return clip(str(next((arguments[name] for name in telling if name in arguments), "")), 2000)
