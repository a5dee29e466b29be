"""Connects a run to the user at the terminal: messages, approvals, questions and the result."""

import asyncio
import os
import re
import shlex
import sys
from collections.abc import Coroutine
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agent.cli.commands import COMMANDS, Commands, is_command
from agent.cli.lines import Lines
from agent.cli.signals import run_until_signal
from agent.cli.view import View
from agent.core.changes import Changes
from agent.core.errors import UsageError
from agent.core.events import Event, Finished, Live, Sent, Started, UserAnswered, UserAsked
from agent.core.wording import N_, _, listed
from agent.knowledge.sources import open_memory
from agent.report.result import EXIT_CODES, RunResult
from agent.session.handle import Host, RunHandle
from agent.settings import Settings

if TYPE_CHECKING:
    from agent.cli.editor import Editor

_PROMPTS = {
    "command": N_("Run it? [y]es, [n]o and a reason, [a]lways: "),
    "removal": N_("Allow it? [y]es, [n]o: "),
    "data": N_("Allow it? [y]es, [n]o: "),
    "question": N_("Your answer: "),
    "plan": N_("Go ahead? [y]es, or say what to change: "),
}
_APPROVALS = {"y": "yes", "yes": "yes", "a": "always", "always": "always"}


class Terminal:
    def __init__(self, folder: Path, *, as_json: bool, serve: bool | None) -> None:
        self.folder = folder
        self._view = view = View(stderr=as_json)
        self._as_json = as_json
        self._serve = sys.stdout.isatty() and not as_json if serve is None else serve
        self._interactive = os.isatty(0) and view.console.file.isatty()
        self._takes_messages = self._interactive and not as_json
        self._handle = RunHandle(asks=self._interactive)
        self.host = Host(Settings.load(), on_event=self._on_event, handle=self._handle)
        self._commands = Commands(self._handle, self.host.settings, view)
        self._editor: Editor | None = None
        if self._takes_messages and view.console.is_interactive and _is_in_foreground():
            from agent.cli import editor  # prompt_toolkit is slow to import.

            history, names = self.host.settings.data_dir / "history", [f"/{name}" for name in COMMANDS]
            self._editor = editor.Editor(history, names, view.status, self._hint)
            view.write_to(self._editor.file)
        self._input = self._editor or Lines(lambda prompt: view.console.print(prompt, end="", markup=False))
        self._changes, self._asking = Changes(), asyncio.Lock()
        self._tasks = asyncio.TaskGroup()
        self._attending: asyncio.Task[None] | None = None
        self._answering: asyncio.Task[None] | None = None
        self._result_pending = self._has_new_work = self._is_resting = self._is_leaving = False
        self._offered: set[str] = set()

    def run(self, work: Coroutine[Any, Any, RunResult]) -> int:
        """Wait for the run to end, and return the exit code."""
        try:
            run_until_signal(self._run(work), self._leave)
        finally:
            self._view.pause()
        if not (result := self._handle.result):
            return EXIT_CODES["interrupted"]
        if self._result_pending:
            self._show_result(result)
        return result.exit_code

    async def _run(self, work: Coroutine[Any, Any, RunResult]) -> None:
        self._attending = attending = asyncio.create_task(self._attend())
        try:
            await work
        finally:
            self._leave()
            await asyncio.wait([attending])
        if not attending.cancelled():
            attending.result()

    def _leave(self) -> None:
        if self._editor:
            self._editor.close()
        if self._attending:
            self._attending.cancel()

    async def _attend(self) -> None:
        """All that the user does, until the run is to be closed."""
        if not await self._handle.opened():
            return
        try:
            async with self._tasks as tasks:
                if self._editor:
                    tasks.create_task(self._editor.run())
                reading = tasks.create_task(self._take_messages())
                await self._show_verdicts()
                async with self._commands.busy:  # A command that has begun is finished first.
                    reading.cancel()
                if self._editor:
                    self._editor.close()
        except ExceptionGroup as errors:
            self._handle.stop()  # Nobody could answer a question any more.
            raise errors.exceptions[0] from None
        finally:
            self._handle.close()

    async def _show_verdicts(self) -> None:
        while True:
            result = await self._handle.idle()
            self._has_new_work = False
            self._show_result(result)
            await self._offer_notes(result)
            if not self._has_new_work and not self._offer_to_go_on(result):
                return
            self._is_resting = not self._has_new_work
            self._changes.notify()
            await self._changes.until(lambda: self._has_new_work or self._is_leaving)
            if not self._has_new_work:
                return

    def _offer_to_go_on(self, result: RunResult) -> bool:
        if not self._serve or self._is_leaving:
            return False
        self._view.previews(result.previews, result.preview_warnings)
        if self._takes_messages and not (result.scripted or result.status == "error"):
            self._view.line(_("Type a follow-up request, or press Ctrl-C to end."), "dim")
            return True
        if result.previews:
            self._view.line(_("Serving until Ctrl-C."), "dim")
        return bool(result.previews)

    async def _take_messages(self) -> None:
        while self._takes_messages:
            if not self._editor:  # Output would break up a line that is being typed.
                await self._changes.until(lambda: self._is_resting and not self._is_leaving)
            line = await self._input.message()
            if line is None:
                self._is_leaving = True
                self._changes.notify()
            elif line:
                self._is_leaving = False
                await self._commands.take(line)

    def _hint(self) -> str:
        if self._commands.busy.locked():
            return _("One moment...")
        if self._handle.pending or self._asking.locked():
            return ""
        if uploads := self._commands.uploads:
            return _("Attached: {names}", names=listed(upload.name for upload in uploads))
        if self._is_leaving:
            return _("Hutch will end when the work is done. Ctrl-C ends it now.")
        doing = [_("Type to steer")] if self._handle.working else []
        return " · ".join([*doing, "/help", *self._handle.previews[:1]])

    def _on_event(self, event: Event | Live) -> None:
        self._view(event)
        match event:
            case Started() | Sent():
                self._has_new_work, self._is_resting = True, False
                self._changes.notify()
            case Finished(undo_to=None, undo_request=None):
                self._result_pending = True
            case UserAsked() if self._attending and not self._attending.cancelling():
                self._answering = self._tasks.create_task(self._answer(event))
        if isinstance(event, UserAnswered | Finished) and self._answering:
            self._answering.cancel()

    def _show_result(self, result: RunResult) -> None:
        self._result_pending = False
        self._view.result(result)
        if self._as_json:
            print(result.as_json(), flush=True)

    async def _offer_notes(self, result: RunResult) -> None:
        """A note affects later runs, so it is saved only if the user agrees."""
        for note in (note for note in result.proposed_notes if note not in self._offered):
            self._offered.add(note)
            if not self._interactive:
                scope = ["--project", result.project] if result.project else []
                self._view.line(
                    _(
                        "To keep the model's note: {command}",
                        command=shlex.join(["hutch", "memory", "add", *scope, "--", note]),
                    )
                )
                continue
            if result.project:
                self._view.line(_("The model proposes a note for {project}:", project=result.project), "yellow")
            else:
                self._view.line(_("The model proposes a note for all later runs:"), "yellow")
            self._view.line(f"  {note}", "yellow")
            if (await self._ask(_("Keep it? [y/N] ")) or "").lower() in ("y", "yes"):
                async with open_memory(self.host.settings) as memory:
                    self._view.line(_("Kept as note {id}.", id=(await memory.add(note, result.project)).id))

    async def _answer(self, asked: UserAsked) -> None:
        while True:
            line = await self._ask(_(_PROMPTS[asked.subject if asked.kind == "approval" else asked.kind]))
            if line is None and asked.kind == "plan":  # The input has ended, so no plan can be accepted.
                self._handle.stop()
                return
            try:
                self._handle.answer(asked.id, *read_answer(asked, line))
                return
            except UsageError as error:
                self._view.line(str(error), "red")

    async def _ask(self, prompt: str) -> str | None:
        async with self._asking:
            while (line := await self._input.answer(prompt)) and is_command(line):
                await self._commands.take(line)
            return line


def read_answer(asked: UserAsked, line: str | None) -> tuple[str | None, str]:
    """The choice and the text. Consent takes the whole line, so that "a darker header" is not "always"."""
    if asked.kind == "question":
        numbered = {str(number): choice for number, choice in enumerate(asked.choices, 1)}
        return None, _("No preference.") if line is None else numbered.get(line, line)
    if asked.kind == "plan":
        return ("yes", "") if _APPROVALS.get((line or "").lower()) == "yes" else (None, line or "")
    if refusal := re.fullmatch(r"no?(?:[\s,，]+(.*))?", "no" if line is None else line, re.IGNORECASE | re.DOTALL):
        return "no", refusal[1] or ""
    return _APPROVALS.get((line or "").lower()), ""


def _is_in_foreground() -> bool:
    """A background job, such as one under `timeout`, would be stopped as soon as it set the terminal's mode."""
    try:
        return os.tcgetpgrp(0) == os.getpgrp()
    except OSError:  # It is not this process's controlling terminal, so job control does not apply.
        return True
