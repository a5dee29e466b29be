"""`log.jsonl`: one short line per event, for log collectors. It holds no prompt, reply, command or output."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from agent.core import events
from agent.core.events import Event

# The text fields that are logged. Any other may quote the conversation, so it stays in the journal.
_LABELS = {"conversation", "call_id", "name", "kind", "cause", "status", "image", "container", "host", "rule"}


class Log:
    def __init__(self, path: Path, run: str) -> None:
        import structlog  # Late: it loads much of rich, and most commands write no log.

        self._file = path.open("a")
        processors = structlog.processors
        # Made directly, so that it neither reads nor changes a program's own structlog configuration.
        self._logger = structlog.BoundLogger(
            structlog.WriteLogger(self._file),
            [processors.add_log_level, processors.TimeStamper("iso"), processors.JSONRenderer()],
            {"run": run},
        )

    def close(self) -> None:
        with suppress(OSError):  # Closing tries again to write what a full disk refused.
            self._file.close()

    def record(self, event: Event) -> None:
        match event:
            case events.Replied():
                fields = {"step": event.step, "calls": len(event.reply.calls), **event.reply.usage.model_dump()}
            case events.Discarded():
                fields = {"estimated": event.estimated, **event.usage.model_dump()}
            case events.Described():
                fields = {"model": event.model, **event.usage.model_dump()}
            case events.Waited():
                fields = {"seconds": event.seconds}
            case events.CallFinished():
                fields = {"call_id": event.outcome.call_id, "ok": event.outcome.ok, "size": len(event.outcome.text)}
            case events.Opened() | events.Prompted() | events.Compacted():
                fields = {"conversation": event.conversation}
            case events.Started():
                fields = {"model": event.model, **event.settings}
            case _:
                fields = {name: value for name, value in event if isinstance(value, int) or name in _LABELS}
        short = {name: value[:300] if isinstance(value, str) else value for name, value in fields.items()}
        if isinstance(event, events.Finished) and event.traceback:
            short["traceback"] = event.traceback
        self.write(event.type, short)

    def write(self, name: str, fields: Mapping[str, object]) -> None:
        log = self._logger.error if "traceback" in fields else self._logger.info
        with suppress(OSError):  # The journal reports a full disk.
            log(name, **fields)
