"""What a line at the prompt does: a command such as /undo, or a message to the run."""

import asyncio
import os
import re
import shlex
from itertools import islice
from pathlib import Path

from agent.cli.stored import patch_of, show_applied, show_undone
from agent.cli.view import View
from agent.core.errors import HutchError, UsageError
from agent.core.wording import N_, _, listed, ngettext
from agent.session.handle import RunHandle
from agent.session.stored import apply
from agent.settings import Settings
from agent.store.attachments import Upload, read_uploads
from sandbox import SandboxError

# Each command's arguments and help. `Commands` has a method of the same name.
COMMANDS = {
    "undo": ("[STEP [--data]]", N_("Take back the last request, or go to the code after a step.")),
    "check": ("", N_("Check the present files again, with the proofs.")),
    "diff": ("", N_("Show the run's changes.")),
    "apply": (
        "[DIR] [--branch NAME] [--revert]",
        N_("Bring the changes to your project, or take the last apply back."),
    ),
    "attach": ("FILE", N_("Add a picture or a file to your next message.")),
    "stop": ("", N_("Stop the work, and keep the prompt.")),
    "help": ("", N_("Show this list.")),
}
_KEYS = N_("Alt-Enter starts a new line. Up and Ctrl-R find earlier messages. Ctrl-C ends Hutch.")
_COMMAND = re.compile(r"/([A-Za-z]+)(?:\s+(.*))?", re.DOTALL)
_DIFF_LINES = 2000
_DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan", "d": "bold"}


def is_command(line: str) -> bool:
    return bool(_COMMAND.fullmatch(line))


class Commands:
    def __init__(self, handle: RunHandle, settings: Settings, view: View) -> None:
        self.uploads: list[Upload] = []
        """The files for the next message."""
        self.busy = asyncio.Lock()
        self._handle, self._settings, self._view = handle, settings, view

    async def take(self, line: str) -> None:
        """A failure is shown, and the run goes on."""
        async with self.busy:
            try:
                if not (command := _COMMAND.fullmatch(line)):
                    await self._send(line)
                elif (name := command[1].lower()) in COMMANDS:
                    await getattr(self, name)(command[2] or "")
                else:
                    raise UsageError(
                        _(
                            "/{command} is not a command. /help lists the commands. To send it to the model, put a "
                            "word before it.",
                            command=command[1],
                        )
                    )
            except (HutchError, SandboxError, OSError) as error:
                self._view.line(str(error), "red")

    async def _send(self, text: str) -> None:
        handle = self._handle
        stored = [await asyncio.to_thread(upload.store, handle.folder) for upload in self.uploads]
        steers = handle.working
        handle.send(text, stored)
        self.uploads = []
        if steers:
            self._view.line(_("Sent. The model gets it before its next reply."), "dim")

    async def undo(self, arguments: str) -> None:
        if not (given := re.fullmatch(r"(?:(?:--to\s+)?([0-9]{1,9})(\s+--data)?)?", arguments)):
            raise _usage("undo")
        before = self._handle.previews
        done = await self._handle.undo(int(given[1]) if arguments else None, data=bool(given[2]))
        show_undone(done, self._view, data=bool(given[2]))
        self._view.line(_("To take this back: {command}", command=f"/undo {done.from_step}{given[2] or ''}"))
        if self._handle.previews != before:
            self._view.previews(self._handle.previews, self._handle.preview_warnings)

    async def check(self, arguments: str) -> None:
        if arguments:
            raise _usage("check")
        self._handle.check()

    async def diff(self, arguments: str) -> None:
        if arguments:
            raise _usage("diff")
        await self._handle.refresh()
        pieces = patch_of(self._handle.code(), lambda text: self._view.line(text, "yellow"))
        lines = list(islice((line for piece in pieces for line in piece.splitlines()), _DIFF_LINES + 1))
        for line in lines[:_DIFF_LINES]:
            text = line[:1000].decode(errors="replace") + " [...]" * (len(line) > 1000)
            self._view.line(text, _DIFF_COLOURS.get(text[:1], ""))
        if len(lines) > _DIFF_LINES:
            whole = shlex.join(["hutch", "diff", str(self._handle.folder.path)])
            self._view.line(
                _(
                    "These are the first {diff_lines:,} lines. For all of them: {whole}",
                    diff_lines=_DIFF_LINES,
                    whole=whole,
                ),
                "yellow",
            )
        elif not lines:
            self._view.line(_("Nothing has changed."))

    async def apply(self, arguments: str) -> None:
        words = _words(re.sub(r"(^|\s)--branch=", " --branch ", arguments))
        match [word for word in words if word != "--revert"]:
            case [*folders, "--branch", branch] | ["--branch", branch, *folders]:
                name: str | None = branch
            case folders:
                name = None
        if len(folders) > 1 or any(word.startswith("-") for word in folders):
            raise _usage("apply")
        await self._handle.refresh()
        folder = _path(folders[0]) if folders else None
        run, revert = self._handle.folder.path, "--revert" in words
        show_applied(await apply(run, folder, branch=name, revert=revert, settings=self._settings), self._view)

    async def attach(self, arguments: str) -> None:
        if not arguments:
            if not self.uploads:
                raise _usage("attach")
            self._view.line(ngettext("Dropped {count} attachment.", "Dropped {count} attachments.", len(self.uploads)))
            self.uploads = []
            return
        # Tab completes a name as it is, and a file that is dragged in comes quoted.
        paths = [_path(arguments)] if _path(arguments).exists() else [_path(word) for word in _words(arguments)]
        self.uploads = await asyncio.to_thread(read_uploads, [*self.uploads, *paths])
        self._view.line(_("Your next message will have {names}.", names=listed(upload.name for upload in self.uploads)))

    async def stop(self, arguments: str) -> None:
        if arguments:
            raise _usage("stop")
        if not self._handle.working:
            raise UsageError(_("Nothing is working. Ctrl-C ends Hutch."))
        self._handle.stop()

    async def help(self, arguments: str) -> None:
        for name, (usage, does) in COMMANDS.items():
            self._view.line(f"{f'/{name} {usage}':42}{_(does)}")
        self._view.line(_(_KEYS), "dim")


def _usage(name: str) -> UsageError:
    return UsageError(_("Usage: {command}", command=f"/{name} {COMMANDS[name][0]}".strip()))


def _words(arguments: str) -> list[str]:
    try:
        return shlex.split(arguments)
    except ValueError as error:
        raise UsageError(_("{error} in: {arguments}", error=error, arguments=arguments)) from None


def _path(word: str) -> Path:
    return Path(os.path.expanduser(word))
