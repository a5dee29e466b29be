"""The prompt that stays at the bottom of the terminal while a run's output scrolls above it."""

import asyncio
import io
import os
import signal
import sys
import termios
from collections.abc import Callable, Iterable, Sequence
from contextlib import redirect_stderr, suppress
from pathlib import Path
from typing import IO, cast

from prompt_toolkit.application import Application
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.completion import Completer, DynamicCompleter, NestedCompleter, PathCompleter, WordCompleter
from prompt_toolkit.data_structures import Size
from prompt_toolkit.filters import Condition, has_focus
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.history import FileHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.keys import Keys
from prompt_toolkit.layout import BufferControl, Dimension, FormattedTextControl, HSplit, Layout, Window
from prompt_toolkit.output.vt100 import Vt100_Output
from prompt_toolkit.utils import get_cwidth
from prompt_toolkit.widgets import SearchToolbar

from agent.cli.lines import keys_waiting
from agent.core.wording import _
from sandbox import strip_controls

_MOST_ROWS = 10
_TEXT_KEYS = (Keys.ControlM, Keys.ControlJ, Keys.ControlI)


class PrivateHistory(FileHistory):
    """Requests may quote secrets, so only their owner can read the file. A run works without it."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._path = path

    def load_history_strings(self) -> Iterable[str]:
        with suppress(OSError):
            return super().load_history_strings()
        return []

    def store_string(self, string: str) -> None:
        with suppress(OSError):
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._path.touch(0o600)
            self._path.chmod(0o600)
            super().store_string(string)


class _Output(Vt100_Output):
    def disable_bracketed_paste(self) -> None:
        """Each erase of the prompt asks for this, and a paste at that moment would arrive as separate lines."""

    def restore(self) -> None:
        super().disable_bracketed_paste()
        self.flush()


class _Above(io.TextIOBase):
    """The file that a run's output is written to."""

    encoding = "utf-8"

    def __init__(self, write: Callable[[str], None]) -> None:
        self._write = write

    def write(self, text: str) -> int:
        self._write(text)
        return len(text)

    def isatty(self) -> bool:
        return True


class Editor:
    """`status` and `hint` give the rows that stand above the line, such as live output and the spinner."""

    def __init__(
        self, history: Path, commands: Sequence[str], status: Callable[[], list[str]], hint: Callable[[], str]
    ) -> None:
        self.file = cast(IO[str], _Above(self._write_above))
        self._commands, self._status, self._hint = list(commands), status, hint
        self._messages: asyncio.Queue[str | None] = asyncio.Queue()
        self._question: tuple[str, asyncio.Future[str | None]] | None = None
        self._answering = self._shown = self._closed = False
        self._mode = termios.tcgetattr(sys.stdin)
        self._buffer = Buffer(history=PrivateHistory(history), completer=DynamicCompleter(self._completer))
        search = SearchToolbar()
        line = Window(
            BufferControl(self._buffer, search_buffer_control=search.control, preview_search=True),
            get_line_prefix=self._prefix,
            wrap_lines=True,
            height=Dimension(max=_MOST_ROWS),
            dont_extend_height=True,
        )
        rows = Window(FormattedTextControl(self._rows), dont_extend_height=True)
        # No cursor position is asked for: a late reply would end up in the shell's next command.
        self._output = _Output(sys.stdout, _size, term=os.environ.get("TERM"), enable_cpr=False)
        self._app: Application[None] = Application(
            Layout(HSplit([rows, line, search]), line),
            key_bindings=self._keys(),
            output=self._output,
            erase_when_done=True,
            refresh_interval=0.1,
            min_redraw_interval=0.02,
            after_render=lambda __: self._rendered(),
        )

    async def run(self) -> None:
        if self._closed:
            return
        try:
            with redirect_stderr(self.file if sys.stderr.isatty() else sys.stderr):
                await self._app.run_async(handle_sigint=False, set_exception_handler=False)
        except (EOFError, OSError):  # The terminal is gone.
            self._messages.put_nowait(None)
            self._answering = True
            self._deliver(None)
        finally:
            self.close()

    def close(self) -> None:
        """Give the terminal back at once, since a second signal ends the process without any clean-up."""
        self._closed = True
        self._buffer.reset(append_to_history=not self._answering)  # Up brings back what was not sent.
        with suppress(OSError, termios.error):
            self._erase()
            self._output.restore()
            termios.tcsetattr(sys.stdin, termios.TCSANOW, self._mode)
        if self._app.future and not self._app.is_done:
            self._app.exit()

    async def message(self) -> str | None:
        """The next request or command, or None for Ctrl-D."""
        return await self._messages.get()

    async def answer(self, prompt: str) -> str | None:
        """A line that was begun after this call. One that was begun earlier stays a message."""
        if self._closed:
            return None
        reply: asyncio.Future[str | None] = asyncio.Future()
        self._question = question = prompt, reply
        self._answering = False
        self._app.invalidate()
        try:
            return await reply
        finally:
            if self._question is question:
                self._question, self._answering = None, False

    def _deliver(self, text: str | None) -> None:
        if not (self._answering and self._question):
            self._messages.put_nowait(text)
        elif not self._question[1].done():
            self._question[1].set_result(text)
            self._question, self._answering = None, False

    def _rendered(self) -> None:
        """A question takes the line only when nothing is typed or on its way, so no earlier key can answer it."""
        self._shown = not self._app.is_done
        if self._question and not (self._answering or self._buffer.text or keys_waiting()):
            self._answering = True
            self._app.invalidate()

    def _erase(self) -> None:
        if self._shown:
            self._shown = False
            self._app.renderer.erase()

    def _write_above(self, text: str) -> None:
        if text:
            self._erase()
            sys.stdout.write(text)
            sys.stdout.flush()
            self._app.invalidate()

    def _completer(self) -> Completer:
        if " " in self._buffer.text:
            return NestedCompleter({"/attach": PathCompleter(expanduser=True)})
        return WordCompleter(self._commands, sentence=True)

    def _prefix(self, line: int, wraps: int) -> StyleAndTextTuples:
        prompt = self._question[0] if self._answering and self._question else "> "
        return [("bold", "  " if line or wraps else prompt)]

    def _rows(self) -> StyleAndTextTuples:
        rows = [("dim", row) for row in self._status()]
        if self._question and not self._answering and self._buffer.text:
            rows.append(("ansiyellow", _("A question waits. Send this line, or clear it with Ctrl-U.")))
        elif hint := self._hint():
            rows.append(("dim", hint))
        return [(style, "\n" * bool(at) + _fit(row)) for at, (style, row) in enumerate(rows)]

    def _submit(self) -> None:
        text = strip_controls(self._buffer.text).strip()
        echo = self._prefix(0, 0)[0][1] + text.replace("\n", "\n  ")
        self._write_above(f"\x1b[1m{echo}\x1b[0m\n")  # Bold, to stand out from the model's calls.
        self._buffer.text = text
        self._buffer.reset(
            append_to_history=not self._answering or len(text) > len("always")
        )  # "y" is not worth keeping.
        self._deliver(text)

    def _keys(self) -> KeyBindings:
        keys, editing = KeyBindings(), has_focus(self._buffer)

        @keys.add("enter", filter=editing)
        @keys.add("c-j", filter=editing)
        def enter(event: KeyPressEvent) -> None:
            # A terminal that does not mark a paste sends it as keys, faster than anyone types.
            queue = event.app.key_processor.input_queue
            is_paste = (queue[0].key in _TEXT_KEYS or len(queue[0].key) == 1) if queue else keys_waiting()
            if is_paste:
                self._buffer.insert_text("\n")
            else:
                self._submit()

        @keys.add("escape", "enter", filter=editing)
        def new_line(event: KeyPressEvent) -> None:
            self._buffer.insert_text("\n")

        @keys.add("tab", filter=editing & Condition(lambda: not self._buffer.text.startswith("/")))
        def tab(event: KeyPressEvent) -> None:
            self._buffer.insert_text("\t")

        @keys.add(Keys.BracketedPaste)
        def paste(event: KeyPressEvent) -> None:
            event.current_buffer.insert_text(strip_controls(event.data))

        @keys.add("c-d", filter=editing & Condition(lambda: not self._buffer.text))
        def end(event: KeyPressEvent) -> None:
            self._deliver(None)

        @keys.add("c-c")
        def interrupt(event: KeyPressEvent) -> None:
            signal.raise_signal(signal.SIGINT)

        @keys.add("c-z")
        def suspend(event: KeyPressEvent) -> None:
            self._erase()
            self._output.restore()
            event.app.suspend_to_background()

        return keys


def _size() -> Size:
    columns = rows = 0
    with suppress(OSError):
        columns, rows = os.get_terminal_size(sys.stdout.fileno())
    return Size(rows=rows or 24, columns=columns or 80)


def _fit(row: str) -> str:
    """A row that reaches the edge would wrap when the window shrinks, and leave a copy of itself behind."""
    room = _size().columns - 1
    row = strip_controls(row).expandtabs(4)[:room]
    while get_cwidth(row) > room:
        row = row[:-1]
    return row
