"""The bodies of the API's calls, and how they are read."""

import asyncio
from typing import Annotated, TypeVar

from aiohttp import web
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from agent.core.errors import UsageError
from agent.service.errors import TooLarge
from agent.store.attachments import MAX_COUNT, Upload

MAX_BODY = 32 << 20
_BODY_SECONDS = 60


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, strict=True, val_json_bytes="base64")


class File(Body):
    name: str
    data: bytes


class WithFiles(Body):
    attachments: Annotated[list[File], Field(max_length=MAX_COUNT)] = []

    async def uploads(self) -> list[Upload]:
        return await asyncio.to_thread(lambda: [Upload.of(file.name, file.data) for file in self.attachments])


class Limits(Body):
    max_steps: int | None = None
    max_cost: float | None = None
    max_time: float | None = None
    allow_hosts: list[str] | None = None


class NewRun(WithFiles, Limits):
    prompt: str | None = None
    demo: bool = False
    start: str | None = Field(None, alias="from", pattern=r"^[^\x00]+$")
    offline: bool | None = None
    web: bool | None = None
    risky: str | None = None
    checks: list[str] | None = None
    env: dict[str, str] | None = None
    team: bool | None = None
    memory: bool | None = None


class Message(WithFiles):
    text: str


class Answer(Body):
    id: Annotated[int, Field(strict=False)]
    choice: str | None = None
    text: str = ""


class Undo(Body):
    step: int | None = None


B = TypeVar("B", bound=Body)


async def read_body(request: web.Request, kind: type[B]) -> B:
    too_large = TooLarge(f"The body is larger than {MAX_BODY >> 20} MB.")
    if (request.content_length or 0) > MAX_BODY:
        raise too_large
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            data = await request.read()
        return kind.model_validate_json(data or b"{}")
    except web.HTTPRequestEntityTooLarge:
        raise too_large from None
    except TimeoutError:
        raise UsageError(f"The body did not arrive within {_BODY_SECONDS} seconds.") from None
    except ValidationError as error:
        first = error.errors()[0]
        raise UsageError(f"Bad {'.'.join(map(str, first['loc']))[:100] or 'body'}: {first['msg']}.") from None


def number_in(request: web.Request, name: str, most: int = 10**9) -> int | None:
    """A whole number from the query."""
    if (text := request.query.get(name)) is None:
        return None
    if not (text.isdecimal() and len(text) <= 10 and int(text) <= most):
        raise UsageError(f"Bad {name}: it must be a whole number from 0 to {most}.")
    return int(text)
