"""Lists a folder of runs. Only the runs of the page that is asked for are read, and each only when it has changed."""

import os
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from agent.core.errors import UsageError
from agent.core.events import Started
from agent.core.state import State
from agent.report.result import RunResult
from agent.service.schema import MAX_ROWS
from agent.service.summary import Facts
from agent.store.folder import RunFolder
from agent.store.journal import parse_event, read_events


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
