"""A run's start and end, its sandbox and its files."""

from typing import Any, Literal

from pydantic import Field

from agent.core.events.base import FORMAT, Cause, Status, Timed
from agent.core.messages import Attachment
from agent.core.outcomes import Runtime, Server
from agent.core.proofs import Flow
from agent.core.spec import Spec


class Started(Timed):
    """Work on the run begins or goes on. `request` is what the user newly asks for, if anything."""

    type: Literal["started"] = "started"
    format: int = FORMAT
    spec: Spec
    model: str
    settings: dict[str, Any]
    request: str | None
    attachments: tuple[Attachment, ...] = ()


class Previewed(Timed):
    """Where the app is now served on the host. That holds only while the run is open."""

    type: Literal["previewed"] = "previewed"
    urls: list[str]
    warnings: list[str] = []


class Copied(Timed):
    """Where the starting project came from. `folder` is its full path."""

    type: Literal["copied"] = "copied"
    folder: str
    repository: bool = False
    """Whether it was a repository, or a part of one. Each sandbox then has a repository of its own."""
    prefix: str = ""
    """Its path in that repository, such as `apps/web/`."""
    ignore_rules: dict[str, str] = {}
    """Git's rules from outside the folder, by the folder of the repository that they start from."""
    held_back: list[str] = []
    """The files that were not copied, as they may hold secrets."""
    generated: list[str] = []
    """The folders that are the project's own, though they are named like those that a build makes."""

    @property
    def scanned_folders(self) -> dict[str, bool]:
        """The folders that a checkpoint takes, or leaves out, whatever their names say."""
        return dict.fromkeys(self.generated, True) | {".git": not self.repository}


class SandboxStarted(Timed):
    type: Literal["sandbox_started"] = "sandbox_started"
    image: str
    container: str


class Launched(Timed):
    """Another agent's program starts in the workspace. `task` is all that it is told."""

    type: Literal["launched"] = "launched"
    name: str
    task: str


class Noticed(Timed):
    """A sentence for the user."""

    type: Literal["noticed"] = "noticed"
    text: str


class Flagged(Timed):
    """Something that whoever audits the run should see."""

    type: Literal["flagged"] = "flagged"
    kind: Literal[
        "registry_write",
        "registry_refused",
        "model_refused",
        "outside_workspace",
        "risky_command",
        "limit",
        "web_search",
        "web_read",
        "web_refused",
    ]
    detail: str


class Found(Timed):
    """A web search returned these addresses, so the model may open them."""

    type: Literal["found"] = "found"
    addresses: list[str]


class Browsed(Timed):
    type: Literal["browsed"] = "browsed"
    url: str
    screenshot: str | None
    faulty: Flow | None = None
    """The steps since the page was loaded, if they led to an uncaught error. The checks try them again."""


class Serving(Timed):
    """The model started a server. These are all that it has running."""

    type: Literal["serving"] = "serving"
    servers: list[Server]


class DataFound(Timed):
    """Files and folders that hold the app's data. The model `declared` them, or the app was `seen` to write them."""

    type: Literal["data_found"] = "data_found"
    paths: list[str]
    how: Literal["declared", "seen"]


class RanOn(Timed):
    type: Literal["ran_on"] = "ran_on"
    runtimes: list[Runtime]


class Checkpointed(Timed):
    """The workspace was stored. Changes by hand and undos are steps of their own, so that each can be gone back to.

    A `guard` is taken just before a risky command. What is found after a step was `interrupted` may be the work of
    its calls or of the user. `paths` names the first of the `changed` paths.
    """

    type: Literal["checkpointed"] = "checkpointed"
    id: int
    step: int
    cause: Cause
    changed: int
    paths: list[str]
    undone_to: int | None = None
    undone_request: int | None = None


class Egress(Timed):
    """The proxy's decision. `rule` is the --allow-host value that would allow a refused request."""

    type: Literal["egress"] = "egress"
    host: str
    port: int
    allowed: bool
    reason: str
    rule: str | None
    to_registry: bool = False


class Finished(Timed):
    type: Literal["finished"] = "finished"
    status: Status
    reason: str
    best_step: int | None = None
    """The step whose files did best in the checks, if later repairs made things worse."""
    fatal: bool = False
    """Whether any other run with these settings would fail too, as with a wrong key."""
    undo_to: int | None = None
    """An undo to this step begins. It is done once a checkpoint has the cause `undo`."""
    undo_request: int | None = None
    """An undo of this request begins, and ends in the same way. Requests count from 1."""
    traceback: str | None = Field(None, exclude=True)
    """That of an unexpected error. Only the log keeps it."""
