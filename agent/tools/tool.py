"""Turns a typed function into a tool."""

import asyncio
import inspect
import typing
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model

from agent.core.errors import ToolError
from agent.core.messages import ToolSchema
from agent.store.pictures import BadPicture, Scaled, scale
from agent.tools.argument_repairs import repaired
from agent.tools.schema import flatten


@dataclass(frozen=True)
class Shown:
    text: str
    picture: Scaled
    ok: bool = True


async def show(name: str, data: bytes, *, is_page: bool = False) -> Shown:
    """The picture with a sentence about it, or a ToolError."""
    try:
        scaled = await asyncio.to_thread(scale, data, is_page=is_page)
    except BadPicture as error:
        raise ToolError(f"{name} {error}, so it can't be shown.") from None
    first, how = scaled.parts[0][0], ""
    if len(scaled.parts) > 1:
        how += f", cut into {len(scaled.parts)} overlapping parts from top to bottom"
    if first.width < scaled.width:
        how += f", scaled to a width of {first.width}"
    return Shown(f"{name} is a picture of {scaled.width}x{scaled.height} pixels{how}.", scaled)


Function = Callable[..., Awaitable[str | Shown]]


class Tool:
    """An async function that the model may call.

    Its first parameter is handed the sandbox (or the ToolContext, if that is its type). The others are the
    model's, and `Annotated[int, "text"]` describes one. The docstring is what the model reads.
    """

    def __init__(self, function: Function, writes: bool, name: str | None = None) -> None:
        if not inspect.iscoroutinefunction(function) or not function.__doc__:
            raise TypeError(f"The tool {function.__name__} must be an async function with a docstring.")
        hints = typing.get_type_hints(function, include_extras=True)
        parameters = list(inspect.signature(function).parameters.values())
        if not parameters or any(arg.name not in hints for arg in parameters[1:]):
            raise TypeError(f"The tool {function.__name__} must take the sandbox, and then parameters with types.")
        first, *rest = parameters
        self.function: Function = function
        self.name: str = name or function.__name__
        self.writes = writes
        self.first_parameter = hints.get(first.name)
        fields: dict[str, Any] = {arg.name: _field(hints[arg.name], arg.default) for arg in rest}
        config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)
        self._arguments: type[BaseModel] = create_model(self.name, __config__=config, **fields)
        self._full_schema = self._arguments.model_json_schema()
        self._definitions = self._full_schema.get("$defs", {})
        self.schema = ToolSchema(
            name=self.name,
            description=" ".join(function.__doc__.split()),
            parameters=flatten(self._full_schema, self._definitions),
        )

    def bind(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Validate the model's arguments. Many models send null for what they mean to leave out."""
        required = self._full_schema.get("required", ())
        arguments = repaired(arguments, self._full_schema, self._definitions)
        given = {name: value for name, value in arguments.items() if value is not None or name in required}
        try:
            return dict(self._arguments.model_validate(given))
        except ValidationError as error:
            problems = "; ".join(f"{'.'.join(map(str, issue['loc']))}: {issue['msg']}" for issue in error.errors()[:5])
            names = ", ".join(n + "?" * (not f.is_required()) for n, f in self._arguments.model_fields.items())
            raise ToolError(f"Bad arguments: {problems}. The form is {self.name}({names}).") from None


def tool(*, writes: bool) -> Callable[[Function], Tool]:
    """Declare a tool. Those that don't write may run side by side, and are open to roles that only read."""
    return lambda function: Tool(function, writes)


def _field(hint: Any, default: Any) -> tuple[Any, Any]:
    description = next((note for note in getattr(hint, "__metadata__", ()) if isinstance(note, str)), None)
    described = Annotated[hint, Field(description=description)] if description else hint
    return described, ... if default is inspect.Parameter.empty else default
