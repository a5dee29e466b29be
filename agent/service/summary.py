"""What the API says of a run, so that no client has to fold its events.

A list reads only the runs of the page that is asked for, and each only when it has changed.
"""

import os
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

from agent.core.errors import UsageError
from agent.core.events import Finished, Previewed, Started
from agent.core.language import Language
from agent.core.messages import Usage
from agent.core.request import Request
from agent.core.state import State, killed
from agent.core.versions import versions
from agent.core.wording import one_line, using_language
from agent.models.replay import NAME as SCRIPTED
from agent.report.result import RunResult, summarize
from agent.runtime.jobs import Crash
from agent.service.queue import Order
from agent.service.schema import MAX_ROWS, Row, RunSummary
from agent.store.folder import LONGEST_TITLE, RunFolder, given_title
from agent.store.journal import parse_event, read_events

_SEARCHED = 2000


@dataclass(frozen=True)
class Activity:
    """What a run's journal can't say of it."""

    owner: Literal["service", "other"] | None = None
    working: bool = False
    """Whether this service is working on it."""
    queue_position: int | None = None
    orders: tuple[Order, ...] = ()
    previews: tuple[str, ...] = ()
    crash: Crash | None = None
    given_title: str | None = None


@dataclass(frozen=True)
class Facts:
    """What a listing takes from a run's folder. With no `verdict`, the journal ends in the middle of the work."""

    title: str
    prompt: str
    verdict: Finished | None
    scripted: bool
    model: str | None
    created: float
    updated: float
    steps: int = 0
    usage: Usage = field(default_factory=Usage)
    language: Language = "en"
    is_asking: bool = False
    key: str | None = None
    """That of the call that started it."""

    @classmethod
    def of(cls, state: State) -> "Facts":
        starts = [event for event in state.events if isinstance(event, Started)]
        return cls(
            title=state.title,
            prompt=starts[0].spec.prompt[:_SEARCHED],
            verdict=state.finished,
            scripted=any(event.spec.replay for event in starts),
            model=state.started.model,
            created=starts[0].time,
            updated=state.events[-1].time,
            steps=state.replies,
            usage=state.usage,
            language=state.language,
            is_asking=state.pending is not None,
            key=starts[0].message_id,
        )

    @classmethod
    def before_start(cls, order: Order | None) -> "Facts":
        prompt, time = ((order.text or "")[:_SEARCHED], order.time) if order else ("", 0)
        scripted = bool(order and order.spec and order.spec.replay)
        return cls(one_line(prompt, LONGEST_TITLE), prompt, None, scripted, SCRIPTED if scripted else None, time, time)


def row(id: str, facts: Facts | None, activity: Activity) -> Row:
    """With no `facts`, the run has no event yet."""
    first = activity.orders[0] if activity.orders else None
    facts, verdict = facts or Facts.before_start(first), None
    if activity.working or (activity.owner == "other" and not facts.verdict):
        status, reason = "working", ""
    elif activity.queue_position:
        status, reason = "queued", ""
    elif first and first.pause:
        status, reason = first.pause.status, first.pause.reason
    else:
        with using_language(facts.language):
            verdict = facts.verdict or killed()
        status, reason = verdict.status, verdict.reason
    return Row(
        id=id,
        title=activity.given_title or facts.title,
        status=status,
        reason=reason,
        changed_since=bool(verdict and verdict.changed_since),
        needs_user=status == "working" and facts.is_asking,
        queue_position=activity.queue_position,
        owner=activity.owner,
        scripted=facts.scripted,
        model=facts.model,
        created=facts.created,
        updated=facts.updated,
        steps=facts.steps,
        usage=facts.usage,
    )


def matches(folder: RunFolder, facts: Facts, search: str) -> bool:
    text = " ".join([folder.path.name, given_title(folder) or "", facts.title, facts.prompt]).casefold()
    return all(word in text for word in search.casefold().split())


def summary(folder: RunFolder, state: State, activity: Activity) -> RunSummary:
    result = summarize(state, folder) if state.events else None
    head = row(folder.path.name, Facts.of(state) if result else None, activity)
    # An order stays in the queue for a moment after the journal has it.
    queued = [order for order in activity.orders if order.text and not order.is_among(state.events)]
    previews = state.previews if activity.owner == "other" else activity.previews
    previewed = next((it for it in reversed(state.events) if isinstance(it, Previewed)), None)
    asked = state.pending if head.needs_user else None
    limit = state.finished.limit if state.finished and head.status == "limit" else None
    details = {
        "folder": str(folder.path),
        "seconds": round(state.seconds, 2),
        "position": len(state.events),
        "requests": [
            _message(it) | {"number": it.number, "undone": it.undone, "answer": it.answer} for it in state.requests
        ],
        "waiting": [
            *(_message(it) | {"in_queue": False} for it in state.waiting),
            *({"text": it.text, "attachments": it.attachments, "in_queue": True} for it in queued),
        ],
        "requirements": state.requirements,
        "tester": state.tester,
        "checks": state.checks,
        "screenshot": result and result.screenshot,
        "refused_hosts": result.refused_hosts if result else [],
        "versions": versions(state) if state.checkpoints else [],
        "limit": limit and {"kind": limit, "value": getattr(state.started.spec, f"max_{limit}")},
        "previews": [{"url": url} for url in previews],
        "preview_warnings": previewed.warnings if previewed and previews else [],
        "has_services": folder.has_services,
        "crash": activity.crash,
        "pending": asked and asked.model_dump(exclude={"type", "time", "choices"}) | {"options": asked.choices},
    }
    return RunSummary.model_validate(dict(head) | details)


def _message(request: Request) -> dict[str, Any]:
    return {"text": request.text, "attachments": [it.model_dump() for it in request.attachments]}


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
    return [name for __, name in sorted(found, reverse=True)]


def read_facts(path: Path) -> Facts | None:
    """None if the run has no event yet. A run that can't be read is listed as an error, and hides no other."""
    try:
        journal = os.stat(RunFolder(path).journal)
        return _facts(path, journal.st_mtime, journal.st_size)
    except FileNotFoundError:
        return None
    except (OSError, UsageError) as error:
        verdict = Finished(status="error", reason=str(error))
        return Facts(path.name, "", verdict, scripted=False, model=None, created=0, updated=0)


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
                return Facts(
                    title=result.title or one_line(first.spec.prompt[:_SEARCHED], LONGEST_TITLE),
                    prompt=first.spec.prompt[:_SEARCHED],
                    verdict=Finished(status=status, reason=result.reason, changed_since=result.changed_since),
                    scripted=result.scripted,
                    model=result.model,
                    created=first.time,
                    updated=changed,
                    steps=result.steps,
                    usage=result.usage,
                    key=first.message_id,
                )
    state = State(read_events(folder.journal))
    return Facts.of(state) if state.events else None
