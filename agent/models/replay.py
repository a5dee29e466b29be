"""A stand-in for a model, whose replies come from a script or an earlier run. The tools really run."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from pydantic import ConfigDict, ValidationError

from agent.core.errors import ModelFailed, UsageError
from agent.core.events import MAIN, Replied
from agent.core.messages import Call, Message, ModelRequest, Progress, Reply, ToolResult, Value
from agent.core.wording import _
from agent.store.folder import RunFolder
from agent.store.journal import read_events
from agent.store.textfile import read_text

NAME = "scripted (no model)"

_LIMIT = 50 << 20


class ScriptedCall(Value):
    model_config = ConfigDict(extra="forbid")

    name: str
    arguments: dict[str, Any] = {}
    problem: str | None = None


class ScriptedReply(Value):
    model_config = ConfigDict(extra="forbid")

    text: str = ""
    calls: list[ScriptedCall] = []
    conversation: str = MAIN


class Script(Value):
    format: Literal[1] = 1
    note: str = ""
    replies: list[ScriptedReply]


def load_script(path: Path) -> Script:
    """Read a script, or take the replies out of a run's folder or journal."""
    if path.is_dir() or path.suffix == ".jsonl":
        journal = RunFolder(path).journal if path.is_dir() else path
        if not journal.is_file():
            raise UsageError(_("--replay needs a script or a run, and {path} is neither.", path=path))
        replied = [event for event in read_events(journal) if isinstance(event, Replied)]
        return Script(replies=[_scripted(event) for event in replied])
    try:
        return Script.model_validate_json(read_text(path, _LIMIT))
    except ValidationError as error:
        first = error.errors()[0]
        where = "".join(f"{part}: " for part in first["loc"])
        raise UsageError(
            _("{path} is not a script of replies: {where}{first}.", path=path, where=where, first=first["msg"])
        ) from None


def _scripted(event: Replied) -> ScriptedReply:
    calls = [ScriptedCall(name=call.name, arguments=call.arguments, problem=call.problem) for call in event.reply.calls]
    return ScriptedReply(text=event.reply.text, calls=calls, conversation=event.conversation)


def _last_reply(messages: Sequence[Message]) -> Reply:
    return next((message for message in reversed(messages) if isinstance(message, Reply)), Reply())


class Replay:
    """Each reply's payload records the position in the script, so that a resumed run continues from there."""

    name = NAME

    def __init__(self, script: Script, conversation: str = MAIN, used: int = 0) -> None:
        """`used` replies went to earlier conversations of the same name."""
        self._replies = [reply for reply in script.replies if reply.conversation == conversation][used:]

    async def ask(self, request: ModelRequest, progress: Progress) -> Reply:
        recent = list(itertools.takewhile(lambda message: not isinstance(message, Reply), reversed(request.messages)))
        last = _last_reply(request.messages)
        played, turn = last.payload.get("played", 0), last.payload.get("turn", 0) + 1
        interrupted = {message.call_id for message in recent if isinstance(message, ToolResult) and message.interrupted}
        # A model would try again what was interrupted, and the rest of the script depends on it.
        text, calls = "", [call.model_dump(exclude={"id"}) for call in last.calls if call.id in interrupted]
        if not calls:
            if played >= len(self._replies):
                raise ModelFailed(_("The script has no more replies."))
            text, calls = self._replies[played].text, [call.model_dump() for call in self._replies[played].calls]
            played += 1
        progress("text", text)
        numbered = tuple(Call(id=f"call_{turn}_{index}", **call) for index, call in enumerate(calls))
        return Reply(text=text, calls=numbered, payload={"played": played, "turn": turn})

    def has_reply(self, messages: Sequence[Message]) -> bool:
        return bool(self._replies[_last_reply(messages).payload.get("played", 0) :])

    async def aclose(self) -> None:
        """There is nothing to close."""
