"""Serves typed functions as the API's calls, and describes them as OpenAPI.

A handler's parameters say what it gets: a `body` or a `query` of its type, the `request`, or a part of the path.
It returns its answer's type, or a response of the route's `media` type. Its docstring is the call's description.
"""

import asyncio
import inspect
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from typing import Any, get_type_hints

from aiohttp import web
from pydantic import BaseModel, ValidationError
from pydantic.json_schema import JsonSchemaMode, models_json_schema

from agent.core.errors import UsageError
from agent.core.wording import _
from agent.service.errors import ERROR_CODES, TooLarge
from agent.service.schema import ErrorAnswer

MAX_BODY = 32 << 20
_BODY_SECONDS = 60
_JSON = "application/json"
_PARAMETER = re.compile(r"\{(\w+)[^}]*\}")

Json = dict[str, Any]


@dataclass(frozen=True)
class Route:
    """`line` is the type of each line, if the answer is a stream of JSON."""

    method: str
    path: str
    handler: Callable[..., Awaitable[BaseModel | web.StreamResponse]]
    media: str = _JSON
    status: int = 200
    line: type[BaseModel] | None = None

    @cached_property
    def types(self) -> dict[str, Any]:
        return get_type_hints(self.handler)

    @property
    def answer(self) -> type[BaseModel] | None:
        return self.types["return"] if issubclass(self.types["return"], BaseModel) else self.line

    def definition(self) -> web.RouteDef:
        options = {"allow_head": self.media == _JSON} if self.method == "GET" else {}
        return web.route(self.method, self.path, self._handle, **options)

    async def _handle(self, request: web.Request) -> web.StreamResponse:
        arguments: Json = dict(request.match_info)
        if "request" in self.types:
            arguments["request"] = request
        try:
            if query := self.types.get("query"):
                arguments["query"] = query.model_validate(dict(request.query))
            if body := self.types.get("body"):
                arguments["body"] = body.model_validate_json(await _read(request) or b"{}")
        except ValidationError as error:
            first = error.errors()[0]
            name = ".".join(map(str, first["loc"]))[:100] or "body"
            raise UsageError(_("Bad {name}: {problem}.", name=name, problem=first["msg"])) from None
        answer = await self.handler(**arguments)
        # Not pydantic's JSON, which refuses a file's name that is not UTF-8.
        return web.json_response(answer.model_dump(), status=self.status) if isinstance(answer, BaseModel) else answer


async def _read(request: web.Request) -> bytes:
    too_large = TooLarge(_("The message is larger than {megabytes} MB.", megabytes=MAX_BODY >> 20))
    if (request.content_length or 0) > MAX_BODY:
        raise too_large
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            return await request.read()
    except web.HTTPRequestEntityTooLarge:
        raise too_large from None
    except TimeoutError:
        raise UsageError(
            _("The body did not arrive within {body_seconds} seconds.", body_seconds=_BODY_SECONDS)
        ) from None


def with_openapi(routes: Sequence[Route]) -> list[Route]:
    """The routes, and one that describes them all."""

    async def openapi() -> web.Response:
        """This document."""
        return web.json_response(await asyncio.to_thread(_document, described))

    described = [*routes, Route("GET", "/api/openapi.json", openapi)]
    return described


def _document(routes: Sequence[Route]) -> Json:
    models: list[tuple[type[BaseModel], JsonSchemaMode]] = [(ErrorAnswer, "serialization")]
    models += [(body, "validation") for route in routes if (body := route.types.get("body"))]
    models += [(route.answer, "serialization") for route in routes if route.answer]
    references, schemas = models_json_schema(models, ref_template="#/components/schemas/{model}")
    named = {model: reference for (model, __), reference in references.items()}
    paths: dict[str, Json] = {}
    for route in routes:
        paths.setdefault(_PARAMETER.sub(r"{\1}", route.path), {})[route.method.lower()] = _operation(route, named)
    codes = ", ".join(f"`{code}` ({status})" for code, status in ERROR_CODES.items())
    error = {"description": f"`code` is one of {codes}.", "content": {_JSON: {"schema": named[ErrorAnswer]}}}
    return {
        "openapi": "3.1.0",
        "info": {"title": "Hutch", "version": version("hutch")},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": schemas["$defs"],
            "responses": {"Error": error},
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _operation(route: Route, named: dict[Any, Json]) -> Json:
    names = _PARAMETER.findall(route.path)
    parameters = [{"name": name, "in": "path", "required": True, "schema": {"type": "string"}} for name in names]
    if query := route.types.get("query"):
        fields = query.model_json_schema()["properties"]
        parameters += [{"name": name, "in": "query", "schema": schema} for name, schema in fields.items()]
    content = {route.media: {"schema": named[route.answer]} if route.answer else {}}
    operation: Json = {
        "operationId": route.handler.__name__,
        "description": inspect.getdoc(route.handler),
        "parameters": parameters,
        "responses": {
            str(route.status): {"description": "Success.", "content": content},
            "default": {"$ref": "#/components/responses/Error"},
        },
    }
    if body := route.types.get("body"):
        operation["requestBody"] = {"content": {_JSON: {"schema": named[body]}}}
    return operation
