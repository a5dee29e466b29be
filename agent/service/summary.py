"""What the API says of a run, so that no client has to fold its events.

A list reads only the runs of the page that is asked for, and each only when it has changed.
"""

import os
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

from agent.core import events
from agent.core.errors import UsageError
from agent.core.events import Started
from agent.core.messages import Usage
from agent.core.state import State
from agent.models.replay import NAME as SCRIPTED
from agent.report.result import RunResult, summarize
from agent.service.queue import Order
from agent.service.schema import MAX_ROWS, Row, RunSummary
from agent.store.folder import RunFolder
from agent.store.journal import parse_event, read_events

Json = dict[str, Any]
_TITLE = 100


@dataclass(frozen=True)
class Activity:
    """What a run's journal can't say of it."""

    owner: Literal["service", "other"] | None = None
    working: bool = False
    """Whether this service is working on it."""
    queue_position: int | None = None
    orders: tuple[Order, ...] = ()
    previews: tuple[str, ...] = ()


@dataclass(frozen=True)
class Facts:
    """What a listing takes from a run's folder. With no `verdict`, the journal ends in the middle of the work."""

    prompt: str
    verdict: tuple[str, str] | None
    scripted: bool
    model: str | None
    created: float
    updated: float
    steps: int = 0
    usage: Usage = field(default_factory=Usage)

    @classmethod
    def of(cls, state: State) -> "Facts":
        starts = [event for event in state.events if isinstance(event, events.Started)]
        finished = state.finished
        return cls(
            prompt=starts[0].spec.prompt[: 10 * _TITLE],
            verdict=(finished.status, finished.reason) if finished else None,
            scripted=any(event.spec.replay for event in starts),
            model=state.started.model,
            created=starts[0].time,
            updated=state.events[-1].time,
            steps=state.replies,
            usage=state.usage,
        )


def row(id: str, facts: Facts | None, activity: Activity) -> Row:
    """With no `facts`, the run has no event yet."""
    first = activity.orders[0] if activity.orders else None
    if not facts:
        scripted, time = bool(first and first.spec and first.spec.replay), first.time if first else 0
        facts = Facts((first and first.text) or "", None, scripted, SCRIPTED if scripted else None, time, time)
    if activity.working or (activity.owner == "other" and not facts.verdict):
        status, reason = "working", ""
    elif activity.queue_position:
        status, reason = "queued", ""
    elif first and first.pause:
        status, reason = first.pause.status, first.pause.reason
    else:
        status, reason = facts.verdict or ("interrupted", "Its process was killed.")
    return Row(
        id=id,
        title=" ".join(facts.prompt[: 10 * _TITLE].split())[:_TITLE],
        status=status,
        reason=reason,
        queue_position=activity.queue_position,
        owner=activity.owner,
        scripted=facts.scripted,
        model=facts.model,
        created=facts.created,
        updated=facts.updated,
        steps=facts.steps,
        usage=facts.usage,
    )


def summary(folder: RunFolder, state: State, activity: Activity) -> RunSummary:
    result = summarize(state, folder) if state.events else None
    head = row(folder.path.name, Facts.of(state) if result else None, activity)
    requests, waiting, versions = _history(state)
    # An order stays in the queue for a moment after the journal has it.
    waiting += [
        {"text": order.text, "attachments": order.attachments}
        for order in activity.orders
        if order.text and not order.is_among(state.events)
    ]
    previews = state.previews if activity.owner == "other" else activity.previews
    previewed = next((it for it in reversed(state.events) if isinstance(it, events.Previewed)), None)
    asked = state.pending if head.status == "working" else None
    details = {
        "folder": str(folder.path),
        "seconds": round(state.seconds, 2),
        "position": len(state.events),
        "requests": requests,
        "waiting": waiting,
        "requirements": state.requirements,
        "checks": state.checks,
        "screenshot": result and result.screenshot,
        "refused_hosts": result.refused_hosts if result else [],
        "versions": versions,
        "previews": [{"url": url} for url in previews],
        "preview_warnings": previewed.warnings if previewed and previews else [],
        "pending": asked and asked.model_dump(exclude={"type", "time", "choices"}) | {"options": asked.choices},
    }
    return RunSummary.model_validate(dict(head) | details)


def _history(state: State) -> tuple[list[Json], list[Json], list[Json]]:
    """The requests that the model was given, those that it was not given yet, and the versions."""
    requests: list[Json] = []
    waiting: list[Json] = []
    versions: list[Json] = []
    for event in state.events:
        match event:
            case events.Started(request=str(text)) | events.Sent(text=text):
                waiting.append({"text": text, "attachments": [it.model_dump() for it in event.attachments]})
            case events.Prompted(by="user") if waiting:
                number = len(requests) + 1
                requests.append(waiting.pop(0) | {"number": number, "undone": number in state.undone_requests})
                requests[-1]["answer"] = ""
            case events.Replied(conversation=events.MAIN | events.ENGINEER) if requests and not event.reply.calls:
                requests[-1]["answer"] = event.reply.text
            case events.HandedOver(conversation=events.ENGINEER) if requests:
                requests[-1]["answer"] = event.content["summary"]
            case events.Checkpointed():
                version: Json = {"step": event.step, "request": len(requests), "cause": event.cause, "time": event.time}
                version |= {"changed": event.changed, "paths": event.paths}
                if versions and versions[-1]["step"] == event.step:  # An undo goes to a step's last checkpoint.
                    earlier = versions.pop()
                    new = [path for path in event.paths if path not in earlier["paths"]]
                    changed = earlier["changed"] + event.changed - (len(event.paths) - len(new))
                    version = earlier | {"changed": changed, "paths": [*earlier["paths"], *new][:20]}
                versions.append(version)
    return requests, waiting, versions


def is_id(name: str) -> bool:
    """Whether it names a folder directly inside the folder of runs."""
    return name.isprintable() and 0 < len(name.encode()) < 256 and not name.startswith(".") and "/" not in name


def newest_first(runs: Path) -> list[str]:
    """By the time of their last event."""
    found = []
    with os.scandir(runs) as entries:
        for entry in entries:
            with suppress(OSError):
                if is_id(entry.name) and entry.is_dir(follow_symlinks=False):
                    journal = os.stat(f"{entry.path}/events.jsonl")
                    found += [(journal.st_mtime_ns, entry.name)] if journal.st_size else []
    return [name for _, name in sorted(found, reverse=True)]


def read_facts(path: Path) -> Facts | None:
    """None if the run has no event yet. A run that can't be read is listed as an error, and hides no other."""
    try:
        journal = os.stat(RunFolder(path).journal)
        return _facts(path, journal.st_mtime, journal.st_size)
    except FileNotFoundError:
        return None
    except (OSError, UsageError) as error:
        return Facts(path.name, ("error", str(error)), scripted=False, model=None, created=0, updated=0)


@lru_cache(maxsize=2 * MAX_ROWS)
def _facts(path: Path, changed: float, _size: int) -> Facts | None:
    folder = RunFolder(path)
    with suppress(OSError, ValueError):
        if folder.result.stat().st_mtime >= changed:
            result = RunResult.model_validate_json(folder.result.read_bytes())
            with folder.journal.open("rb") as file:
                first = parse_event(folder.journal, 1, file.readline())
            # The report of a run that is working again says `interrupted` too, so only the journal can tell.
            if isinstance(first, Started) and (status := result.verdict or result.status) != "interrupted":
                prompt, verdict = first.spec.prompt[:1000], (status, result.reason)
                return Facts(
                    prompt, verdict, result.scripted, result.model, first.time, changed, result.steps, result.usage
                )
    state = State(read_events(folder.journal))
    return Facts.of(state) if state.events else None
