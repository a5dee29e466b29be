"""Decides who made each change in a checkpoint, from what was going on when it was made."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from agent.core import events
from agent.store.stores import main_file

Writer = Literal["model", "hand", "preview", "app", "model or app"]
"""`preview` is the install and build with which Hutch serves the app. `app` is the app itself, storing data."""

_FILE_TOOLS = ("write_file", "edit_file")
_WRITE_NO_CODE = (
    "ask_user",
    "read_file",
    "list_directory",
    "search_files",
    "search_docs",
    "search_history",
    "browse",
    "view_page",
    "prove",
)
_USES_THE_APP = re.compile(r"localhost|127\.0\.0\.1|\[::1\]")
_CHANGES_A_DATABASE = re.compile(
    r"migrat|seed|\b(init|setup)|db[:_ -](push|reset)|drizzle|alembic|loaddata|(alter|create|drop) table|insert into",
    re.IGNORECASE,
)
_WRITES = re.compile(r"(?:>|\b(?:tee|cp|mv|rm|touch|sed -i|perl -p?i)\s|\s-o\s)([^;&|\n]*)")


@dataclass(frozen=True)
class Moment:
    """A checkpoint, and what happened since the one before it."""

    checkpoint: events.Checkpointed
    calls: tuple[events.CallStarted, ...] = ()
    served: bool = False
    """Whether the model has started a server by now."""


def moments(journal: Iterable[events.Event]) -> Iterator[Moment]:
    calls: list[events.CallStarted] = []
    served = False
    sides: set[str] = set()  # Another agent's titles and sub-agents get replies while its main calls still run.
    for event in journal:
        match event:
            case events.Prompted(by="agent"):
                sides.add(event.conversation)
            case events.Replied() if event.conversation not in sides:
                calls = []
            case events.CallStarted():
                calls.append(event)
            case events.Serving():
                served = True
            case events.Checkpointed(cause="step" | "guard" | "interrupted"):
                yield Moment(event, tuple(calls), served)
            case events.Checkpointed():
                yield Moment(event)


class Writers:
    """The writers of one checkpoint's changes."""

    def __init__(self, moment: Moment, changed: Collection[str]) -> None:
        self._cause = moment.checkpoint.cause
        calls = [call for call in moment.calls if call.name not in _WRITE_NO_CODE]
        self._edited = {_name(call.summary) for call in calls if call.name in _FILE_TOOLS}
        self._replaced = {_name(call.summary) for call in calls if call.name == "write_file"}
        others = [call for call in calls if call.name not in _FILE_TOOLS]
        # A file tool whose file did not change may have written through a link.
        self._writes_anywhere = bool(others or self._edited - set(map(_name, changed)))
        self._commands = "\n".join(call.summary for call in others)
        targets = " ".join(_WRITES.findall(self._commands))
        self._targets = {_name(word) for word in re.split(r"""[\s"']+""", targets)}
        self._uses_the_app = bool(_USES_THE_APP.search(self._commands)) or any(
            call.name in ("start_server", "browse") for call in moment.calls
        )
        self._served = moment.served or self._uses_the_app

    def replaces(self, path: str) -> bool:
        """Whether the model gave the file's whole content."""
        return _name(path) in self._replaced

    def of_source(self, path: str, *, is_built: bool) -> Writer:
        """`is_built`: the file is new or ignored, as the output of a build is."""
        if self._cause == "checks" and is_built:
            return "preview"
        return "model" if self._writes_anywhere or _name(path) in self._edited else "hand"

    def of_store(self, path: str, *, is_database: bool, holds_data: bool) -> Writer:
        """For a file in which the app could keep data. `holds_data`: the app has written it before."""
        if _name(path) in self._edited or {_name(path), _name(main_file(path))} & self._targets:
            return "model"
        if not self._writes_anywhere:
            return "app"
        if not self._served or (is_database and _CHANGES_A_DATABASE.search(self._commands)):
            return "model"
        return "app" if holds_data or is_database or self._uses_the_app else "model or app"


def _name(path: str) -> str:
    return path.rstrip("/*").rpartition("/")[2]
