"""What the driver saw. It ran beside the task's code, so every field is bounded and stripped of control characters."""

from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, Base64Bytes, Field

from agent.messages import Value
from sandbox import strip_controls

LOOPBACK = ("localhost", "127.0.0.1", "::1", "0.0.0.0")

Text = Annotated[str, Field(max_length=2000), AfterValidator(strip_controls)]
Lines = Annotated[list[Text], Field(max_length=20)]


class FailedRequest(Value):
    url: Text
    kind: Text
    status: int | None
    problem: Text

    @property
    def host(self) -> str:
        try:
            return urlsplit(self.url).hostname or ""
        except ValueError:
            return ""

    @property
    def own(self) -> bool:
        return self.host in LOOPBACK

    def __str__(self) -> str:
        return f"{self.url} ({self.kind}): {self.problem}"


class FailedAction(Value):
    index: Annotated[int, Field(ge=0)]
    problem: Text


class Visit(Value):
    """`failure` says why the page could not be loaded or read. `errors` are the uncaught ones."""

    url: Text
    failure: Text = ""
    status: int | None = None
    html: bool = False
    title: Text = ""
    tree: Annotated[str, Field(max_length=100_000), AfterValidator(strip_controls)] = ""
    blank: bool = False
    overlay: Text = ""
    console: Lines = []
    errors: Lines = []
    dialogs: Lines = []
    requests: Annotated[list[FailedRequest], Field(max_length=400)] = []
    failed_action: FailedAction | None = None
    screenshot: Base64Bytes = b""
