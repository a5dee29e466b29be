"""Shows a run as it happens. All text goes through `line`, which removes terminal control codes."""

import shlex
import time
from pathlib import Path
from typing import IO

from rich.cells import cell_len
from rich.console import Console, RenderableType
from rich.live import Live as Region
from rich.table import Table
from rich.text import Text

from agent.core import events
from agent.core.events import Checked, Event, Live
from agent.core.outcomes import Check
from agent.core.proofs import ProofResult
from agent.core.wording import N_, _, labelled, listed, ngettext, one_line
from agent.report.labels import (
    check_name,
    check_title,
    proof_label,
    proof_steps,
    proved_label,
    status_label,
    tally,
    undo_label,
)
from agent.report.result import RunResult
from sandbox import clip, strip_controls

COLOURS = {"passed": "green", "unchecked": "cyan", "failed": "red", "error": "red"}
_STATE_COLOURS = COLOURS | {"proven": "green", "held": "green"}
_MARKS = {"passed": N_("ok"), "failed": N_("FAIL"), "skipped": N_("skip"), "refused": N_("refused")}
_LIVE_LINES = 8
_PIPED_CHARACTERS = 4000
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"


def padded(text: str, columns: int) -> str:
    """A Chinese character takes two columns."""
    return text + " " * (columns - cell_len(text))


def _mark(status: str) -> str:
    return padded(_(_MARKS.get(status, N_("old"))), 4)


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
        spinner = [_SPINNER[int(seconds * 10) % len(_SPINNER)], self._check, _("{seconds:.0f} s", seconds=seconds)]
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
        if result.tester and (suggestions := result.tester.open_suggestions):
            self.line("\n" + _("The tester suggests:"), "bold")
            for proof in suggestions:
                self.line(f"  - {one_line(proof.fault, 400)}", "yellow")
        # In other runs, the message that asks the model for a repair shows the evidence.
        check_only = result.settings.get("check_only")
        for check in result.checks if check_only or result.settings.get("test_only") else ():
            if not check.ok:
                self._evidence(check, result.folder)
        self.line(
            "\n" + labelled(status_label(result.status), result.reason),
            f"bold {COLOURS.get(result.status, 'yellow')}",
        )
        figures = _("a scripted run: no model was called") if result.scripted else result.usage
        effort = ngettext(
            "{count} step in {seconds:.0f} s, {usage}",
            "{count} steps in {seconds:.0f} s, {usage}",
            result.steps,
            seconds=result.seconds,
            usage=figures,
        )
        self.line(_("{seconds:.0f} s, with no model", seconds=result.seconds) if check_only else effort, "dim")
        folder = result.folder.removeprefix(f"{Path.cwd()}/")
        self.line(_("workspace: {folder}/workspace", folder=folder))
        self.line(_("report: {folder}/report.html", folder=folder))
        if any(proof.screenshot for part in result.requirements for proof in part.proofs):
            self.line(_("pictures: {folder}/screenshots", folder=folder))
        if result.refused_hosts:
            flags = [word for host in result.refused_hosts[:10] for word in ("--allow-host", host)]
            self.line(
                _(
                    "Some requests were refused. To allow them: {command}",
                    command=shlex.join(["hutch", "resume", folder, *flags]),
                )
            )
        elif result.status in ("limit", "error", "interrupted"):
            self.line(_("To continue: {command}", command=shlex.join(["hutch", "resume", folder])))

    def previews(self, urls: list[str], warnings: list[str]) -> None:
        for url in urls:
            self.line(_("preview: {url}", url=url), "bold")
        for warning in warnings:
            self.line(warning, "yellow")

    def show(self, event: Event) -> None:
        match event:
            case events.Started() if not event.spec.check_only:
                self.line(_("model: {model}", model=_(event.model)), "dim")
            case events.Launched():
                self.line(_("{name} starts.", name=event.name), "dim")
            case events.Prompted(briefs_tester=True):
                self.line("\n" + _("A tester who has not seen the code now tries the app."), "bold")
            case events.Prompted(by="hutch") if event.conversation != events.TESTER:
                self.line("\n" + _("Hutch tells the model:"), "dim")
                self.line(clip(event.text, 1500), "yellow")
            case events.Replied(reply=reply):
                role = "" if event.conversation == events.MAIN else f" ({_(event.conversation)})"
                tokens = f"  {reply.usage}" if reply.usage.input else ""
                step = _("step {step}", step=event.step)
                self.console.print(Text.assemble((f"\n{step}{strip_controls(role)}", "bold"), (tokens, "dim")))
                if reply.text.strip():
                    self.line(reply.text.strip())
            case events.CallStarted():
                self.line(f"> {event.name[:40]} {clip(' '.join(event.summary.split()), 200)}".replace("\n", ""), "cyan")
            case events.CallFinished(outcome=outcome):
                first, *rest = outcome.text.splitlines() or [""]
                if not outcome.ok and self.console.is_terminal:
                    self.line("\n".join(f"  {line[:200]}" for line in [first, *rest[-_LIVE_LINES:]]), "red")
                else:
                    more = " " + ngettext("(+{count} line)", "(+{count} lines)", len(rest)) if rest else ""
                    self.line(f"  {first[:160]}{more}", "dim")
            case events.UserAsked(kind="plan"):
                self.line("\n" + _("The plan:"), "bold yellow")
                self.line(event.text)
            case events.UserAsked(subject="removal"):
                self.line("\n".join([f"\n{event.text}?", *event.reasons]), "bold yellow")
            case events.UserAsked(subject="data"):
                self.line("\n" + _("This change would lose data of yours:"), "bold yellow")
                self.line("\n".join([*(f"  {loss}" for loss in event.reasons), event.text]))
            case events.UserAsked(kind="approval"):
                self.line(
                    "\n" + _("This command is risky ({reasons}):", reasons="; ".join(event.reasons)), "bold yellow"
                )
                # The user must see the whole command, so control characters are escaped, not removed.
                self.line("".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in event.text))
            case events.UserAsked():
                self.line("\n" + _("The model asks: {question}", question=event.text), "bold yellow")
                for number, choice in enumerate(event.choices, 1):
                    self.line(f"  {number}. {one_line(choice)}")
            case events.Checked():
                self._checked(event)
            case events.Baselined():
                broken = listed(dict.fromkeys(check_name(check.name) for check in event.checks if not check.ok))
                if broken:
                    self.line("! " + _("The starting project already fails: {checks}.", checks=broken), "yellow")
            case events.RequirementsListed(requirements=[_, *_]):  # The message to the model, shown next, lists them.
                self.line(
                    ngettext(
                        "The request has {count} requirement.",
                        "The request has {count} requirements.",
                        len(event.requirements),
                    ),
                    "dim",
                )
            case events.Proved(proof=proof):
                self.line(f"  {proved_label(event)}", _STATE_COLOURS.get(proof.state, "yellow"))
            case events.Checkpointed(cause="outside"):
                self.line(
                    "\n"
                    + ngettext(
                        "step {step}: {count} path changed by hand",
                        "step {step}: {count} paths changed by hand",
                        event.changed,
                        step=event.step,
                    ),
                    "bold",
                )
            case events.Checkpointed(cause="undo"):
                self.line("\n" + _("step {step}: {change}", step=event.step, change=undo_label(event)), "bold")
            case events.Checkpointed(cause="step" | "guard" | "interrupted"):
                self.line(
                    "  "
                    + ngettext(
                        "stored as step {step}: {count} changed path",
                        "stored as step {step}: {count} changed paths",
                        event.changed,
                        step=event.step,
                    ),
                    "dim",
                )
            case events.Compacted():
                self.line("! " + _("Older steps were shortened to fit the model's window."), "yellow")
            case events.Egress(allowed=False) if (event.host, event.port) not in self._refused:
                self._refused.add((event.host, event.port))
                self.line("! " + _("Refused a request to {host}:{port}", host=event.host, port=event.port), "yellow")
            case events.Noticed():
                self.line(f"! {event.text}", "yellow")

    def _checked(self, event: Checked) -> None:
        for check in event.checks:
            why = f": {one_line(check.evidence)}" if check.skipped else ""
            self.line(
                f"{_mark(check.status)} {check_title(check.name, check.project)}{why}",
                COLOURS.get(check.status, "yellow"),
            )
            for note in check.notes:
                self.line("     " + _("note: {note}", note=one_line(note, 400)), "yellow")
        if held := sum(proof.state == "held" for proof in event.proofs):
            self.line(_mark("passed") + " " + ngettext("{count} proof", "{count} proofs", held), "green")
        for proof in event.proofs:
            if proof.state in ("failed", "refused"):
                self.line(f"{_mark(proof.state)} {proof_label(proof)}", COLOURS.get(proof.state, "yellow"))

    def _evidence(self, check: Check, run: str) -> None:
        command = f": {one_line(check.command)}" if check.command else ""
        self.line(f"\n{_mark('failed')} {check_title(check.name, check.project)}{command}", "bold red")
        # A CI service takes some lines of its log as commands, and the mark keeps the project's text from being one.
        for line in strip_controls(check.evidence).splitlines():
            self.line(f"  | {line}")
        if check.screenshot:
            self.line("  " + _("picture: {path}", path=f"{run}/{check.screenshot}"))

    def _requirements(self, result: RunResult) -> None:
        if result.requirements:
            self.line("\n" + _("Requirements: {tally}", tally=tally(result.requirements)), "bold")
        for part in result.requirements:
            text = strip_controls(f" {part.number:>2}. {one_line(part.text)}")
            self.console.print(
                Text.assemble(
                    (f"  {padded(status_label(part.state), 8)}", _STATE_COLOURS.get(part.state, "yellow")), text
                )
            )
            for criterion in part.criteria:
                if criterion.kind:
                    said = labelled(f"{criterion.label} {status_label(criterion.state)}", one_line(criterion.text))
                    self.line(" " * 15 + said, _STATE_COLOURS.get(criterion.state, "yellow"))
                for proof in (proof for proof in part.proofs if proof.criterion == criterion.number):
                    for line in _proof_lines(proof):
                        self.line(" " * 15 + line, "red" if proof.state == "failed" else "dim")

    def _live(self, event: Live) -> None:
        if event.kind == "setup":
            self.line(event.text, "dim")
        elif event.kind == "check":
            self._check = _("Checking: {check}", check=one_line(strip_controls(event.text)))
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
    head = _("proof {id} {status}", id=proof.id, status=status_label(proof.state))
    match proof.state:
        case "held" | "unconfirmed" | "suggested":
            return []
        case "replaced" | "retired" | "refused" if proof.by_tester:
            return []
        case "skipped" | "not_verified":
            return [one_line(proof.skip or proof.evidence, 400)]
        case "replaced" | "retired":
            return [head]
        case "refused":
            return [labelled(head, one_line(proof.evidence))]
        case "failed" | "disputed":
            picture = [_("picture: {path}", path=proof.screenshot)] if proof.screenshot else []
            details = [*[one_line(proof.evidence, 400)] * bool(proof.fault), *proof_steps(proof), *picture]
            return [labelled(head, one_line(proof.fault or proof.evidence, 400)), *(f"  {line}" for line in details)]
