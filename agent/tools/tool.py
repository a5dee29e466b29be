"""Turns a typed function into a tool."""

import inspect
import typing
from collections.abc import Awaitable, Callable
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model

from agent.errors import ToolError
from agent.messages import ToolSchema

Function = Callable[..., Awaitable[str]]


class Tool:
    """An async function that the model may call.

    Its first parameter is handed the sandbox (or the ToolContext, if that is its type). The others are the
    model's, and `Annotated[int, "text"]` describes one. The docstring is what the model reads.
    """

    def __init__(self, function: Function, writes: bool, name: str | None = None) -> None:
        if not inspect.iscoroutinefunction(function) or not function.__doc__:
            raise TypeError(f"The tool {function.__name__} must be an async function with a docstring.")
        hints = typing.get_type_hints(function, include_extras=True)
        first, *rest = inspect.signature(function).parameters.values()
        self.function: Function = function
        self.name: str = name or function.__name__
        self.writes = writes
        self.first_parameter = hints.get(first.name)
        fields: dict[str, Any] = {arg.name: _field(hints[arg.name], arg.default) for arg in rest}
        config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)
        self._arguments: type[BaseModel] = create_model(self.name, __config__=config, **fields)
        schema = self._arguments.model_json_schema()
        self.schema = ToolSchema(
            name=self.name,
            description=" ".join(function.__doc__.split()),
            parameters=_flat(schema, schema.get("$defs", {})),
        )

    def bind(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Validate the model's arguments. Many models send null for what they mean to leave out."""
        try:
            return dict(self._arguments(**{name: value for name, value in arguments.items() if value is not None}))
        except ValidationError as error:
            problems = "; ".join(f"{'.'.join(map(str, issue['loc']))}: {issue['msg']}" for issue in error.errors()[:5])
            names = ", ".join(n + "?" * (not f.is_required()) for n, f in self._arguments.model_fields.items())
            raise ToolError(f"Bad arguments: {problems}. The form is {self.name}({names}).") from None


def tool(*, writes: bool) -> Callable[[Function], Tool]:
    """Declare a tool. Those that don't write may run side by side, and are open to roles that only read."""
    return lambda function: Tool(function, writes)


def _field(hint: Any, default: Any) -> tuple[Any, Any]:
    description = next((note for note in getattr(hint, "__metadata__", ()) if isinstance(note, str)), None)
    return hint, Field(... if default is inspect.Parameter.empty else default, description=description)


def _flat(schema: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
    """Reduce a schema to what every provider accepts: no references, no nullable unions, no extras."""
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]] | schema
    if len(options := [option for option in schema.get("anyOf", ()) if option.get("type") != "null"]) == 1:
        return _flat(options[0] | {key: value for key, value in schema.items() if key != "anyOf"}, definitions)
    flat: dict[str, Any] = {key: schema[key] for key in ("type", "description", "enum", "required") if key in schema}
    if options:
        flat["anyOf"] = [_flat(option, definitions) for option in options]
    if "items" in schema:
        flat["items"] = _flat(schema["items"], definitions)
    if "properties" in schema:
        flat["properties"] = {name: _flat(inner, definitions) for name, inner in schema["properties"].items()}
    return flat
