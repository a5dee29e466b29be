"""Shows a run as it happens. All text goes through `line`, which removes terminal control codes."""

import shlex
import time
from pathlib import Path
from typing import IO

from rich.console import Console, RenderableType
from rich.live import Live as Region
from rich.table import Table
from rich.text import Text

from agent.core import events
from agent.core.events import Checked, Event, Live
from agent.core.outcomes import Check
from agent.core.proofs import ProofResult
from agent.core.wording import counted, one_line
from agent.report.labels import proof_steps, state_label, tally, undo_label
from agent.report.result import RunResult
from sandbox import clip, strip_controls

COLOURS = {"passed": "green", "unchecked": "cyan", "failed": "red", "error": "red"}
_STATE_COLOURS = COLOURS | {"proven": "green", "held": "green"}
_CHECK_MARKS = {"passed": "ok  ", "failed": "FAIL", "skipped": "skip", "failed_before": "old ", "inconclusive": "old "}
_LIVE_LINES = 8
_PIPED_CHARACTERS = 4000
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"


class View:
    def __init__(self, *, stderr: bool = False) -> None:
        self.console = Console(stderr=stderr, highlight=False, soft_wrap=True)
        self._tail, self._piped, self._since = "", 0, 0.0
        self._check, self._busy, self._draws_status = "", False, True
        self._refused: set[tuple[str, int]] = set()
        self._region = Region(console=self.console, transient=True, get_renderable=self._render, redirect_stdout=False)

    def write_to(self, file: IO[str]) -> None:
        """For a prompt that stays on the screen: it puts the output above itself, and draws `status`."""
        self.console.file, self._draws_status = file, False

    def status(self) -> list[str]:
        """The end of the live output, and the spinner."""
        if not self._busy:
            return []
        seconds = time.monotonic() - self._since
        spinner = [_SPINNER[int(seconds * 10) % len(_SPINNER)], self._check, f"{seconds:.0f} s"]
        tail = strip_controls(self._tail).splitlines()[-_LIVE_LINES:]
        return [*(f"  {line}" for line in tail), " ".join(filter(None, spinner))]

    def line(self, text: str, style: str = "") -> None:
        self.console.print(Text(strip_controls(text), style))

    def __call__(self, event: Event | Live) -> None:
        if isinstance(event, Live):
            self._live(event)
            return
        if self._tail and not self.console.is_terminal:
            self._pipe("\n")
        self._tail, self._piped, self._since = "", 0, time.monotonic()
        if isinstance(event, Checked | events.Proved | events.CallFinished | events.Replied | events.Started):
            self._check = ""
        self.show(event)
        if isinstance(event, events.Finished | events.UserAsked):
            self.pause()
        elif isinstance(event, events.Started | events.Prompted | events.CallFinished | events.UserAnswered):
            self._busy = True
            if self.console.is_terminal and self._draws_status:
                self._region.start()

    def pause(self) -> None:
        """Clear the live output and the spinner, before a question or the result."""
        self._busy = False
        self._region.stop()

    def result(self, result: RunResult) -> None:
        self._requirements(result)
        # In other runs, the message that asks the model for a repair shows the evidence.
        check_only = result.settings.get("check_only")
        for check in result.checks if check_only else ():
            if not check.ok:
                self._evidence(check, result.folder)
        self.line(f"\n{result.status}: {result.reason}", f"bold {COLOURS.get(result.status, 'yellow')}")
        figures = "a scripted run: no model was called" if result.scripted else result.usage
        effort = f"{counted(result.steps, 'step')} in {result.seconds:.0f} s, {figures}"
        self.line(f"{result.seconds:.0f} s, with no model" if check_only else effort, "dim")
        folder = result.folder.removeprefix(f"{Path.cwd()}/")
        self.line(f"workspace: {folder}/workspace\nreport: {folder}/report.html")
        if any(proof.screenshot for part in result.requirements for proof in part.proofs):
            self.line(f"pictures: {folder}/screenshots")
        if result.refused_hosts:
            flags = [word for host in result.refused_hosts[:10] for word in ("--allow-host", host)]
            self.line(f"Some requests were refused. To allow them: {shlex.join(['hutch', 'resume', folder, *flags])}")
        elif result.status in ("limit", "error", "interrupted"):
            self.line(f"To continue: {shlex.join(['hutch', 'resume', folder])}")

    def previews(self, urls: list[str], warnings: list[str]) -> None:
        for url in urls:
            self.line(f"preview: {url}", "bold")
        for warning in warnings:
            self.line(warning, "yellow")

    def show(self, event: Event) -> None:
        match event:
            case events.Started() if not event.spec.check_only:
                self.line(f"model: {event.model}", "dim")
            case events.Launched():
                self.line(f"{event.name} starts.", "dim")
            case events.Prompted(by="hutch"):
                self.line(f"\n{clip(event.text, 1500)}", "yellow")
            case events.Replied(reply=reply):
                role = "" if event.conversation == events.MAIN else f" ({event.conversation})"
                tokens = f"  {reply.usage}" if reply.usage.input else ""
                self.console.print(
                    Text.assemble((f"\nstep {event.step}{strip_controls(role)}", "bold"), (tokens, "dim"))
                )
                if reply.text.strip():
                    self.line(reply.text.strip())
            case events.CallStarted():
                self.line(f"> {event.name[:40]} {clip(' '.join(event.summary.split()), 200)}".replace("\n", ""), "cyan")
            case events.CallFinished(outcome=outcome):
                first, *rest = outcome.text.splitlines() or [""]
                if not outcome.ok and self.console.is_terminal:
                    self.line("\n".join(f"  {line[:200]}" for line in [first, *rest[-_LIVE_LINES:]]), "red")
                else:
                    more = f" (+{counted(len(rest), 'line')})" if rest else ""
                    self.line(f"  {first[:160]}{more}", "dim")
            case events.UserAsked(kind="plan"):
                self.line("\nThe plan:", "bold yellow")
                self.line(event.text)
            case events.UserAsked(subject="removal"):
                self.line("\n".join([f"\n{event.text}?", *event.reasons]), "bold yellow")
            case events.UserAsked(kind="approval"):
                self.line(f"\nThis command is risky ({'; '.join(event.reasons)}):", "bold yellow")
                # The user must see the whole command, so control characters are escaped, not removed.
                self.line("".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in event.text))
            case events.UserAsked():
                self.line(f"\nThe model asks: {event.text}", "bold yellow")
                for number, choice in enumerate(event.choices, 1):
                    self.line(f"  {number}. {one_line(choice)}")
            case events.Checked():
                self._checked(event)
            case events.Baselined():
                broken = ", ".join(dict.fromkeys(check.name for check in event.checks if not check.ok))
                if broken:
                    self.line(f"! The starting project already fails: {broken}.", "yellow")
            case events.RequirementsListed(requirements=[_, *_]):  # The message to the model, shown next, lists them.
                self.line(f"The request has {counted(len(event.requirements), 'requirement')}.", "dim")
            case events.Proved(proof=proof):
                instead = f" (in place of {', '.join(map(str, event.replaces))})" if event.replaces else ""
                text = f"  proof {proof.id}, for requirement {proof.requirement}: {state_label(proof.state)}{instead}"
                self.line(text, _STATE_COLOURS.get(proof.state, "yellow"))
            case events.Checkpointed(cause="outside"):
                self.line(f"\nstep {event.step}: {counted(event.changed, 'path')} changed by hand", "bold")
            case events.Checkpointed(cause="undo"):
                self.line(f"\nstep {event.step}: {undo_label(event)}", "bold")
            case events.Checkpointed(cause="step" | "guard" | "interrupted"):
                self.line(f"  stored as step {event.step}: {counted(event.changed, 'changed path')}", "dim")
            case events.Compacted():
                self.line("! Older steps were shortened to fit the model's window.", "yellow")
            case events.Egress(allowed=False) if (event.host, event.port) not in self._refused:
                self._refused.add((event.host, event.port))
                self.line(f"! Refused a request to {event.host}:{event.port}", "yellow")
            case events.Noticed():
                self.line(f"! {event.text}", "yellow")

    def _checked(self, event: Checked) -> None:
        for check in event.checks:
            where = "" if check.project == "." else f" ({check.project})"
            why = f": {one_line(check.evidence)}" if check.skipped else ""
            self.line(f"{_CHECK_MARKS[check.status]} {check.name}{where}{why}", COLOURS.get(check.status, "yellow"))
            for note in check.notes:
                self.line(f"     note: {one_line(note, 400)}", "yellow")
        if held := sum(proof.state == "held" for proof in event.proofs):
            self.line(f"ok   {counted(held, 'proof')}", "green")
        for proof in event.proofs:
            if proof.state in ("failed", "refused"):
                mark, colour = ("FAIL", "red") if proof.state == "failed" else ("refused", "yellow")
                self.line(f"{mark} proof {proof.id}, for requirement {proof.requirement}", colour)

    def _evidence(self, check: Check, run: str) -> None:
        where = "" if check.project == "." else f" ({check.project})"
        command = f": {one_line(check.command)}" if check.command else ""
        self.line(f"\nFAIL {check.name}{where}{command}", "bold red")
        # A CI service takes some lines of its log as commands, and the mark keeps the project's text from being one.
        for line in strip_controls(check.evidence).splitlines():
            self.line(f"  | {line}")
        if check.screenshot:
            self.line(f"  picture: {run}/{check.screenshot}")

    def _requirements(self, result: RunResult) -> None:
        if result.requirements:
            self.line(f"\nRequirements: {tally(result.requirements)}", "bold")
        for part in result.requirements:
            text = strip_controls(f" {part.number:>2}. {one_line(part.text)}")
            self.console.print(Text.assemble((f"  {part.state:<8}", _STATE_COLOURS.get(part.state, "yellow")), text))
            for criterion in part.criteria:
                if criterion.kind:
                    said = f"{criterion.label} {state_label(criterion.state)}: {one_line(criterion.text)}"
                    self.line(" " * 15 + said, _STATE_COLOURS.get(criterion.state, "yellow"))
                for proof in (proof for proof in part.proofs if proof.criterion == criterion.number):
                    for line in _proof_lines(proof):
                        self.line(" " * 15 + line, "red" if proof.state == "failed" else "dim")

    def _live(self, event: Live) -> None:
        if event.kind == "setup":
            self.line(event.text, "dim")
        elif event.kind == "check":
            self._check = f"Checking: {one_line(strip_controls(event.text))}"
            self._tail, self._since = "", time.monotonic()
            if not self.console.is_interactive:  # There is no spinner.
                self.line(self._check, "dim")
        elif self.console.is_terminal:
            self._tail = (self._tail + event.text)[-4000:]
        elif event.kind == "output":
            self._pipe(event.text)

    def _pipe(self, text: str) -> None:
        if self._piped > _PIPED_CHARACTERS:
            return
        text = text[: _PIPED_CHARACTERS + 1 - self._piped]
        self._piped += len(text)
        *lines, self._tail = (self._tail + text).split("\n")
        if self._piped > _PIPED_CHARACTERS:
            lines.append(f"{self._tail} [...]")
            self._tail = ""
        for line in "\n".join(map(strip_controls, lines)).splitlines():
            self.line(f"  | {line}")

    def _render(self) -> RenderableType:
        rows = Table.grid()
        for line in self.status():
            rows.add_row(Text(line, "dim", no_wrap=True, overflow="ellipsis"))
        return rows


def _proof_lines(proof: ProofResult) -> list[str]:
    """What the verdict says of a proof. One that held needs no words."""
    head = f"proof {proof.id} {proof.state}"
    match proof.state:
        case "held":
            return []
        case "skipped" | "not_verified":
            return [one_line(proof.skip or proof.evidence, 400)]
        case "replaced" | "retired":
            return [head]
        case "refused":
            return [f"{head}: {one_line(proof.evidence)}"]
        case "failed":
            picture = [f"picture: {proof.screenshot}"] if proof.screenshot else []
            return [f"{head}: {one_line(proof.evidence, 400)}", *(f"  {x}" for x in [*proof_steps(proof), *picture])]
