"""`trajectory.json`: a run in the Agent Trajectory Interchange Format (ATIF), which Harbor defines."""

import json
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import PurePath
from typing import Any

from agent.core import events
from agent.core.messages import Call, Picture, Prompt, Usage
from agent.core.program import HUTCH
from agent.core.state import State
from agent.report.result import RunResult
from agent.store.folder import escape_controls

Json = dict[str, Any]

_SCRIPTED = "A scripted run: the replies came from a script or an earlier run, and no model was asked for them."


def trajectory_json(state: State, result: RunResult) -> str:
    """Each step is encoded alone, as one call for all of them would hold up the other threads until it ends."""

    def encoded(value: object) -> str:
        return escape_controls(json.dumps(value, ensure_ascii=False))

    fields = (
        f'"{name}": [{", ".join(map(encoded, value))}]' if name == "steps" else f'"{name}": {encoded(value)}'
        for name, value in trajectory(state, result).items()
    )
    return f"{{{', '.join(fields)}}}"


def trajectory(state: State, result: RunResult) -> Json:
    steps = _Steps()
    for event in state.events:
        steps.apply(event)
    # Requests that never reached the model are added here. The format also needs at least one step.
    for request in state.waiting:
        steps.add(state.started, "user", request.text, delivered=False)
    if not steps.all:
        steps.add(state.started, "system", result.reason, delivered=False)
    totals = {f"total_{name}": value for name, value in _metrics(result.usage).items()}
    return {
        "schema_version": "ATIF-v1.8",
        "session_id": PurePath(result.folder).name,
        "agent": _agent(state) | {"model_name": result.model, "extra": result.settings},
        **({"notes": _SCRIPTED} if result.scripted else {}),
        "steps": steps.all,
        "final_metrics": totals | {"total_steps": len(steps.all)},
        "extra": result.model_dump(mode="json", include={"format", "status", "reason", "scripted", "image"}),
    }


def _agent(state: State) -> Json:
    if program := state.started.spec.agent:
        return {"name": program.name, "version": " ".join(program.packages) or "unknown"}
    return {"name": HUTCH, "version": version("hutch")}


class _Steps:
    def __init__(self) -> None:
        self.all: list[Json] = []
        self._started: events.Started | None = None
        # Providers reuse call ids, and conversations interleave, so a result belongs to its conversation's last reply.
        self._last_reply: dict[str, Json] = {}
        self._places: dict[str, list[Json]] = {}
        """Where in the steps each message of a conversation stands."""

    def add(self, event: events.Timed, source: str, message: str | list[Json], **extra: Any) -> Json:
        time = datetime.fromtimestamp(event.time, UTC).isoformat()
        step = {"step_id": len(self.all) + 1, "timestamp": time, "source": source, "message": message, "extra": extra}
        self.all.append(step)
        return step

    def apply(self, event: events.Event) -> None:
        match event:
            case events.Started():
                if self._started:
                    self.add(event, "system", "The run was resumed.", kind="resume")
                self._started = event
            case events.Opened():
                self.add(event, "system", event.system, role=event.conversation, kind="system_prompt")
                self._places[event.conversation] = []  # The tester begins anew for each request.
            case events.Prompted():
                self._prompt(event)
            case events.Launched():
                self.add(event, "system", event.task, kind="launch", agent=event.name)
            case events.Described():
                extra = {"picture": event.picture, "model_name": event.model, "metrics": _metrics(event.usage)}
                self.add(event, "system", event.text, role=event.conversation, kind="description", **extra)
            case events.Replied():
                self._reply(event)
                self._hold(event.conversation, "assistant", self._last_reply[event.conversation])
            case events.CallFinished():
                self._outcome(event)
                self._hold(event.conversation, "tool", self._last_reply[event.conversation], event.outcome.call_id)
            case events.Compacted():
                self._compaction(event)

    def _prompt(self, event: events.Prompted) -> None:
        content = _content(event.text, Prompt(text=event.text, attachments=event.attachments).pictures)
        extra: Json = {} if event.by == "user" else {"kind": "prompt"}
        if event.attachments:
            extra["attachments"] = [attachment.path for attachment in event.attachments]
        step = self.add(event, "user" if event.by == "user" else "system", content, role=event.conversation, **extra)
        self._hold(event.conversation, "user", step)

    def _hold(self, conversation: str, role: str, step: Json, call_id: str | None = None) -> None:
        place = {"role": role, "step_id": step["step_id"]} | ({"call_id": call_id} if call_id else {})
        self._places.setdefault(conversation, []).append(place)

    def _compaction(self, event: events.Compacted) -> None:
        """It lists the conversation from here on: a new message in full, and a kept one by the step that holds it."""
        text, messages = "The conversation was shortened to fit the model's window.", list[Json]()
        step = self.add(event, "system", text, role=event.conversation, kind="compaction", messages=messages)
        before, after = self._places[event.conversation], []
        for at, message in enumerate(event.messages):
            if isinstance(message, int):
                messages.append(before[message])
                after.append(before[message])
            else:
                messages.append(message.model_dump(mode="json", exclude={"payload", "usage"}))
                after.append({"role": message.role, "step_id": step["step_id"], "index": at})
        self._places[event.conversation] = after

    def _reply(self, event: events.Replied) -> None:
        reply = event.reply
        step = self._last_reply[event.conversation] = self.add(event, "agent", reply.text, role=event.conversation)
        if self._started:
            step["model_name"] = self._started.model
            if self._started.spec.replay:
                step["extra"]["scripted"] = True
        if metrics := _metrics(reply.usage):
            step["metrics"] = metrics
        if reply.calls:
            step["tool_calls"] = [_call(call) for call in reply.calls]
            step["extra"]["unanswered"] = [call.id for call in reply.calls]

    def _outcome(self, event: events.CallFinished) -> None:
        step, outcome = self._last_reply[event.conversation], event.outcome
        extra = {"ok": outcome.ok, "interrupted": outcome.interrupted}
        results = step.setdefault("observation", {"results": []})["results"]
        content = _content(outcome.text, outcome.pictures)
        results.append({"source_call_id": outcome.call_id, "content": content, "extra": extra})
        if waiting := [id for id in step["extra"].pop("unanswered") if id != outcome.call_id]:
            step["extra"]["unanswered"] = waiting


def _content(text: str, pictures: tuple[Picture, ...]) -> str | list[Json]:
    """A picture's path starts at the run's folder, which is where the trajectory is."""
    images = [{"type": "image", "source": {"media_type": it.media_type, "path": it.path}} for it in pictures]
    return [{"type": "text", "text": text}, *images] if images else text


def _call(call: Call) -> Json:
    arguments = call.model_dump(mode="json")["arguments"]
    problem = {"extra": {"problem": call.problem}} if call.problem else {}
    return {"tool_call_id": call.id, "function_name": call.name, "arguments": arguments, **problem}


def _metrics(usage: Usage) -> Json:
    """Unknown figures are left out, as a zero would be added up as if it were known."""
    tokens = {"prompt_tokens": usage.input, "completion_tokens": usage.output, "cached_tokens": usage.cached}
    return (tokens if usage.input or usage.output else {}) | ({} if usage.cost is None else {"cost_usd": usage.cost})
