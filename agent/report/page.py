"""`report.html`: one self-contained page about a run."""

import base64
import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote

from agent.core import events
from agent.core.messages import Call, ToolResult, Usage
from agent.core.state import State
from agent.core.wording import N_, _, listed, one_line
from agent.report.changes import file_changes, project_files
from agent.report.html import render
from agent.report.labels import (
    check_in,
    check_label,
    not_checked,
    proof_steps,
    proved_label,
    status_label,
    tally,
    undo_label,
)
from agent.report.result import RunResult
from agent.store.code import CodeHistory
from agent.store.folder import RunFolder
from agent.tools.toolbox import summary

_SPEAKERS = {"user": N_("Request"), "hutch": "Hutch", "team": N_("Brief"), "agent": N_("The agent")}
_QUESTIONS = {
    "approval": N_("Approval for the user"),
    "question": N_("Question for the user"),
    "plan": N_("Plan for the user"),
}
_PICTURE_BYTES = 4 << 20


@dataclass
class ShownCall:
    call: Call
    outcome: ToolResult | None = None

    @property
    def summary(self) -> str:
        return summary(self.call)

    @property
    def arguments(self) -> str:
        """The arguments that the summary leaves out."""
        texts = {
            k: v if isinstance(v, str) else json.dumps(v, ensure_ascii=False) for k, v in self.call.arguments.items()
        }
        return "\n".join(f"{name}: {text}" for name, text in texts.items() if text != self.summary or len(text) > 80)


@dataclass
class TimelineEntry:
    title: str
    text: str = ""
    kind: str = "step"
    actions: list[ShownCall] = field(default_factory=list)


@dataclass
class Contribution:
    """What one role of a team did."""

    steps: int = 0
    usage: Usage = field(default_factory=lambda: Usage(cost=0))
    paths: dict[str, None] = field(default_factory=dict)
    handovers: list[dict[str, Any]] = field(default_factory=list)


def run_page(code: CodeHistory, folder: RunFolder, result: RunResult, commands: Sequence[str]) -> str:
    """`commands` run an export of the project."""
    state = code.state
    asked = [*state.requests, *state.waiting]
    attached = [picture.path for it in asked for attachment in it.attachments for picture in attachment.pictures]
    in_batch = bool(state.started.spec.task_hash)
    has_files = bool(code.checkpoints.last)
    return render(
        "run.html",
        result=result,
        name=folder.path.name,
        in_batch=in_batch,
        hidden_tests=state.started.spec.hidden_tests,
        workspace=f"./{folder.workspace.name}",
        origin=state.origin,
        commands=commands,
        requests=asked,
        cut_back=_cut_back(state),
        not_tried=_not_tried(result),
        pictures=_pictures(folder.path, result, attached),
        roles=_roles(state),
        timeline=_timeline(state, result),
        changes=file_changes(code.first, code.latest) if has_files else ([], 0),
        # Without a starting project, the changes are the whole project.
        project=project_files(code.first, code.latest) if in_batch and has_files and code.first.files() else None,
    )


def _cut_back(state: State) -> set[int]:
    """The numbers of the requests whose changes an undo to an earlier step took back, in whole or in part."""
    lost, upto = set(), float("inf")
    for checkpoint in reversed(state.checkpoints):
        if checkpoint.step > upto:
            lost |= {checkpoint.id} if checkpoint.cause == "step" and checkpoint.changed else set()
        elif checkpoint.undone_to is not None:
            upto = checkpoint.undone_to
    return {request.number for request in state.requests if any(it.id in lost for it in request.checkpoints)}


def _not_tried(result: RunResult) -> list[str]:
    gaps = [] if result.checks else [_("No checks have run on these files.")]
    for it in (criterion for part in result.requirements for criterion in part.criteria):
        if it.state == "unproven":
            gaps.append(
                _("Requirement {label} has no proof on these files: {text}", label=it.label, text=one_line(it.text))
            )
        elif it.state == "not_verified":
            gaps.append(
                _("Requirement {label} was not verified: {reason}", label=it.label, reason=one_line(it.reason, 500))
            )
        elif it.state == "skipped":
            gaps.append(
                _(
                    "The model skipped requirement {label}: {reason}",
                    label=it.label,
                    reason=one_line(it.reason or it.text),
                )
            )
    if (left := result.untried) and result.requirements:
        gaps += [_("No proof opened these pages: {routes}", routes=listed(left.routes))] if left.routes else []
        gaps += (
            [_("No proof used these: {controls}", controls=listed(map(str, left.controls)))] if left.controls else []
        )
    if result.requirements and not result.tester:
        gaps.append(_("No tester tried the last request."))
    elif result.tester and result.tester.cut_short:
        gaps.append(_("The tester did not finish: {reason}", reason=one_line(result.tester.cut_short, 300)))
    for check in result.checks:
        name = check_in(check.name, check.project)
        if check.failed_before:
            gaps.append(_("The check {check} says nothing of this work, as it failed before too.", check=name))
        elif check.skipped:
            gaps.append(not_checked(check.name, check.project, one_line(check.evidence, 300)))
        elif not check.ok and check.name in ("install", "manifest", "server", "page"):
            gaps.append(_("The check {check} failed, so the checks and proofs that need it were not run.", check=name))
        gaps += check.not_tried
    return list(dict.fromkeys(gaps))


def _pictures(folder: Path, result: RunResult, attached: Sequence[str]) -> dict[str, str]:
    """Each picture's address. Those that fit are embedded, failures first, and the rest load from the run's folder."""
    proofs = [it for part in result.requirements for it in part.proofs if not part.is_stale(it)]
    proofs += result.tester.suggestions if result.tester else []
    uses = [result.screenshot, *(check.screenshot for check in result.checks if not check.ok), *attached]
    uses += [
        proof.screenshot
        for state in ("failed", "disputed", "suggested", "held")
        for proof in proofs
        if proof.state == state
    ]
    pictures, bytes_left = {}, _PICTURE_BYTES
    for name, count in Counter(filter(None, uses)).items():
        if not (path := folder / name).is_file():
            continue
        pictures[name] = quote(name)
        if (size := count * path.stat().st_size) <= bytes_left:
            bytes_left -= size
            kind = "png" if path.suffix == ".png" else "jpeg"
            pictures[name] = f"data:image/{kind};base64,{base64.b64encode(path.read_bytes()).decode()}"
    return pictures


def _roles(state: State) -> dict[str, Contribution]:
    roles: dict[str, Contribution] = {}
    for event in state.events if state.started.spec.team else ():
        match event:
            case events.Replied():
                current = roles.setdefault(event.conversation, Contribution())
                current.steps += 1
                current.usage += event.reply.usage
            case events.Discarded() | events.Described():
                roles.setdefault(event.conversation, Contribution()).usage += event.counted
            case events.Checkpointed(cause="step" | "guard" | "interrupted") if roles:
                current.paths |= dict.fromkeys(event.paths)
            case events.HandedOver() if event.conversation in roles:
                roles[event.conversation].handovers.append(event.content)
    return roles


def _timeline(state: State, result: RunResult) -> list[TimelineEntry]:
    entries: list[TimelineEntry] = []
    actions: dict[tuple[str, str], ShownCall] = {}
    for event in state.events:
        match event:
            case events.Prompted():
                title = _(_SPEAKERS[event.by])
                if event.conversation != events.MAIN:
                    title = _("{speaker} to {role}", speaker=title, role=_(event.conversation))
                entries.append(TimelineEntry(title, event.text, event.by))
            case events.Replied(reply=reply):
                role = "" if event.conversation == events.MAIN else f" · {_(event.conversation)}"
                calls = [ShownCall(call) for call in reply.calls]
                entries.append(TimelineEntry(_("Step {step}", step=event.step) + role, reply.text, actions=calls))
                actions |= {(event.conversation, action.call.id): action for action in calls}
            case events.CallFinished():
                actions[event.conversation, event.outcome.call_id].outcome = event.outcome
            case events.RequirementsListed(requirements=[_, *_]):
                text = "\n".join(f"{part.number}. {one_line(part.text)}" for part in event.requirements)
                entries.append(TimelineEntry(_("Requirements"), text, "hutch"))
            case events.Proved(proof=proof):
                title = proved_label(event).capitalize()
                entries.append(TimelineEntry(title, proof.skip or " → ".join(proof_steps(proof)), "hutch"))
            case events.Checked() if event.checks or event.proofs:
                marks = [check_label(check) for check in event.checks]
                marks += [_("proofs: {tally}", tally=tally(event.proofs))] if event.proofs else []
                marks += dict.fromkeys(
                    _("✗ requirement {number}", number=p.requirement) for p in event.proofs if p.state == "failed"
                )
                entries.append(TimelineEntry(_("Checks"), "   ".join(marks), "hutch"))
            case events.Checkpointed(cause="outside" | "undo"):
                what = _("changed by hand") if event.cause == "outside" else undo_label(event)
                entries.append(
                    TimelineEntry(_("Step {step}", step=event.step) + f" · {what}", ", ".join(event.paths), "user")
                )
            case events.Withdrawn():
                entries.append(TimelineEntry(_("Request taken back before it began"), event.text, "user"))
            case events.Compacted():
                entries.append(
                    TimelineEntry("Hutch", _("Older steps were shortened to fit the model's window."), "hutch")
                )
            case events.UserAsked():
                entries.append(TimelineEntry(_(_QUESTIONS[event.kind]), event.text, "hutch"))
            case events.UserAnswered():
                text = ": ".join(filter(None, (event.choice, event.text)))
                entries.append(TimelineEntry(_("The user's answer"), text, "user"))
            case events.Launched():
                entries.append(TimelineEntry("Hutch", _("{name} starts.", name=event.name), "hutch"))
            case events.Noticed():
                entries.append(TimelineEntry(_("Notice"), event.text, "hutch"))
            case events.Finished() if (event is state.finished and result.grade) or (
                state.started.spec.hidden_tests and event.status in ("passed", "failed", "unchecked")
            ):
                entries.append(TimelineEntry(_("The work ended"), _("The hidden tests decide the verdict."), "hutch"))
            case events.Graded() if event.grade is result.grade:
                entries.append(TimelineEntry(status_label(result.status).capitalize(), result.headline, "hutch"))
            case events.Finished():
                entries.append(TimelineEntry(status_label(event.status).capitalize(), event.reason, "hutch"))
    return entries
