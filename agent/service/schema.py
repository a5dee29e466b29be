"""The types of the API's bodies, queries and answers. Their docstrings are the API's reference."""

import asyncio
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, RootModel

from agent.core.events import Cause, Event, Live
from agent.core.messages import Picture, Usage
from agent.core.outcomes import Check
from agent.core.proofs import Requirement
from agent.store.attachments import MAX_COUNT, Upload
from agent.store.run_store import Undone

MAX_ROWS = 2000
Number = Annotated[int, Field(ge=0, le=10**9)]


class Shape(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True, use_attribute_docstrings=True)


class Body(Shape):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, strict=True, val_json_bytes="base64")


class File(Body):
    name: str
    data: bytes
    """In base64."""


class WithFiles(Body):
    attachments: Annotated[list[File], Field(max_length=MAX_COUNT)] = []

    async def uploads(self) -> list[Upload]:
        return await asyncio.to_thread(lambda: [Upload.of(file.name, file.data) for file in self.attachments])


class Limits(Body):
    """Each is as the flag of `hutch run`."""

    max_steps: int | None = None
    max_cost: float | None = None
    max_time: float | None = None
    allow_hosts: list[str] | None = None
    may_remove: list[str] | None = None
    plan: bool | None = None


class NewRun(WithFiles, Limits):
    """A field with no description is as the flag of `hutch run`."""

    prompt: str | None = None
    """The task. It is needed unless `demo` is true."""
    demo: bool = False
    """Plays the scripted demo, which needs no key."""
    start: str | None = Field(None, alias="from", pattern=r"^[^\x00]+$")
    """A project folder on this machine. The run starts from a copy."""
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
    """That of the run's `pending`."""
    choice: str | None = None
    """For an approval: `yes`, `no` or `always`."""
    text: str = ""
    """The answer to a question, or the reason for a `no`."""


class Undo(Body):
    step: int | None = None
    """Go to the files after this step of `versions`. With none, the last request is taken back."""


class ListQuery(Shape):
    limit: Annotated[int, Field(ge=0, le=MAX_ROWS)] = 100
    offset: Number = 0


class EventsQuery(Shape):
    start: Number = Field(0, alias="from")
    """The position of the first event. To go on after a break, ask from the next position."""
    until: Literal["idle"] | None = None
    """End the stream once the run is neither queued nor working."""


class DiffQuery(Shape):
    request: Number | None = None
    """The diff of this request, counted from 1. With none, that of the whole run."""


class PartQuery(DiffQuery):
    lang: Literal["en", "zh"] = "en"
    position: Number | None = None
    """For `text`: that of a `replied`, `prompted` or `sent` event."""


class ServiceStatus(Shape):
    version: str
    folder: str
    model: str | None
    model_problem: str | None
    """What to set, if there is no `model`."""
    docker_problem: str | None
    """Why no sandbox can start."""
    demo_prompt: str
    working: int
    queued: int
    max_working: int
    max_body: int
    """In bytes."""


class Row(Shape):
    id: str
    title: str
    status: str
    """`queued`, `working`, or a verdict: `passed`, `unchecked`, `failed`, `limit`, `error` or `interrupted`."""
    reason: str
    """Explains a verdict."""
    queue_position: int | None
    """From 1, while it is queued."""
    owner: Literal["service", "other"] | None
    """Which process has the run open. That of an `other` process can be watched, but not changed."""
    scripted: bool
    model: str | None
    created: float
    updated: float
    steps: int
    usage: Usage


class Rows(Shape):
    runs: list[Row]
    total: int


class QueuedFile(Shape):
    name: str
    kind: Literal["picture", "file"]


class StoredFile(QueuedFile):
    path: str
    pictures: list[Picture]


class SentMessage(Shape):
    text: str
    attachments: list[StoredFile | QueuedFile]


class AnsweredRequest(SentMessage):
    number: int
    undone: bool
    answer: str


class Version(Shape):
    step: int
    request: int
    cause: Cause
    time: float
    changed: int
    paths: list[str]
    """Up to 20 of the changed paths."""


class Preview(Shape):
    url: str


class Pending(Shape):
    id: int
    kind: Literal["approval", "question", "plan"]
    subject: Literal["command", "removal"]
    """What an approval is for."""
    text: str
    """What to approve, the question, or the plan. A plan is answered with the choice `yes`, or with what to change."""
    reasons: list[str]
    options: list[str]


class RunSummary(Row):
    folder: str
    seconds: float
    position: int
    """How many events it has."""
    requests: list[AnsweredRequest]
    """What the model was given."""
    waiting: list[SentMessage]
    """Accepted messages that the model has not been given yet."""
    requirements: list[Requirement]
    checks: list[Check]
    screenshot: str | None
    refused_hosts: list[str]
    versions: list[Version]
    """The steps that changed files, oldest first."""
    previews: list[Preview]
    """Where the app is served, its pages first."""
    preview_warnings: list[str]
    pending: Pending | None
    """What waits for the user's answer."""


class UndoResult(Shape):
    undone: Undone
    run: RunSummary


class Discarded(Shape):
    discarded: list[str]
    """The texts of the requests."""


class FileEntry(Shape):
    path: str
    kind: Literal["file", "link"]
    size: int
    data: bool
    """Whether the app stored it."""


class Files(Shape):
    files: list[FileEntry]


class EventLine(Shape):
    """A line of the run's `events.jsonl`, counted from 0."""

    position: int
    event: Event


class LiveLine(Shape):
    """It is not stored: the next event has the result."""

    live: Live


class RunLine(Shape):
    """Sent once the stream has caught up, and again whenever the run changes."""

    run: RunSummary


class QuietLine(Shape, extra="forbid"):
    """Sent after 15 quiet seconds."""


class StreamLine(RootModel[EventLine | LiveLine | RunLine | QuietLine], defer_build=True):
    """One line of a run's stream."""


class Problem(Shape):
    code: str
    message: str


class ErrorAnswer(Shape):
    error: Problem
