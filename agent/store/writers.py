"""Who made each change in a checkpoint. It follows from the calls and servers that the journal shows as running."""

import posixpath
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from agent.core import events
from agent.store.data import is_source
from sandbox import WORKSPACE

Writer = Literal["model", "user", "preview", "model or app"]
"""`user` is a person, by hand or through the app. `preview` is the install and build with which Hutch serves it."""

_FILE_TOOLS = ("write_file", "edit_file")
# These must run in turn, as calls that write do, but change no file themselves.
_ONLY_IN_TURN = ("ask_user", "browse", "prove", "stop_process")
# Formats 1 and 2 don't record whether a call can write.
_READ_ONLY = (
    *("read_file", "list_directory", "search_files", "search_docs", "search_history", "read_process"),
    *("view_page", "web_search", "read_url", "remember", "hand_over", "give_up"),
)


@dataclass(frozen=True)
class Moment:
    """A checkpoint, and what ran since the one before it."""

    checkpoint: events.Checkpointed
    calls: tuple[events.CallStarted, ...] = ()
    """Those that can write files."""
    serving: bool = False
    """Whether the app may have been running."""


def moments(journal: Iterable[events.Event]) -> Iterator[Moment]:
    calls: dict[str, events.CallStarted] = {}
    finished: set[str] = set()
    is_serving = was_serving = False
    sides: set[str] = set()  # Another agent's titles and sub-agents get replies while its main calls still run.
    for event in journal:
        match event:
            case events.Prompted(by="agent"):
                sides.add(event.conversation)
            case events.Replied() if event.conversation not in sides:
                calls, finished, was_serving = {}, set(), is_serving
            case events.CallStarted() if _can_write(event):
                calls[event.call_id] = event
            case events.CallFinished(outcome=outcome) if call := calls.get(outcome.call_id):
                finished.add(call.call_id)
                if call.name in _FILE_TOOLS and not (outcome.ok or outcome.interrupted):
                    del calls[call.call_id]
            case events.Serving() | events.Previewed(urls=[_, *_]):
                is_serving = was_serving = True
            case events.SandboxStarted():
                is_serving = False
            case events.Checkpointed():
                in_step = event.cause in ("step", "guard", "interrupted")
                yield Moment(event, tuple(calls.values()) if in_step else (), was_serving)
                calls = {id: call for id, call in calls.items() if id not in finished}


def _can_write(call: events.CallStarted) -> bool:
    if call.in_clean_room or call.name in _ONLY_IN_TURN:
        return False
    return call.name not in _READ_ONLY if call.writes is None else call.writes


class Writers:
    """The writers of one checkpoint's changes."""

    def __init__(self, moment: Moment, changed: Collection[str]) -> None:
        edits = [call for call in moment.calls if call.name in _FILE_TOOLS]
        self.edited = {_path(call) for call in edits}
        """The files that the model's file tools wrote."""
        self.replaced = {_path(call) for call in edits if call.name == "write_file"}
        """Those of which it gave the whole content."""
        # A file tool whose file did not change may have written through a link.
        self._writes_anywhere = len(edits) < len(moment.calls) or not self.edited.issubset(changed)
        self._serving = moment.serving

    def of(self, path: str, *, is_deleted: bool = False) -> Writer:
        if path in self.edited:
            return "model"
        if not self._writes_anywhere:
            return "user"
        return "model or app" if self._serving and not (is_deleted or is_source(path)) else "model"


def _path(call: events.CallStarted) -> str:
    return posixpath.normpath(posixpath.join(WORKSPACE, call.summary)).removeprefix(f"{WORKSPACE}/")
