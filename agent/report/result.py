"""`result.json`: a run's verdict and figures, derived from its events."""

import hashlib
from collections.abc import Sequence
from typing import Any, TypeVar

from agent.core import events
from agent.core.audit import Audit, AuditFinding
from agent.core.events import FORMAT, Status, StepResult
from agent.core.messages import Usage
from agent.core.model_use import ModelUse, model_use
from agent.core.outcomes import Check, Grade
from agent.core.program import HUTCH, agent_name, label
from agent.core.proofs import Requirement, Untried
from agent.core.state import State
from agent.core.testing import TesterReport
from agent.core.wording import _
from agent.report.audit import audit_of
from agent.report.labels import check_name, status_label
from agent.store.folder import RunFolder, escape_controls

E = TypeVar("E")
EXIT_CODES: dict[Status, int] = {"passed": 0, "unchecked": 0, "failed": 1, "limit": 1, "error": 3, "interrupted": 130}


class RunResult(Audit):
    format: int = FORMAT
    folder: str
    status: Status
    reason: str
    verdict: Status | None = None
    """Hutch's own verdict. It differs from `status` only where hidden tests decide that."""
    best_step: int | None = None
    """The step whose files did best in the checks, if later repairs made things worse."""
    changed_since: bool = False
    """Whether the code has changed since its last verdict."""
    fatal: bool
    """Whether any other run with these settings would fail too."""
    title: str = ""
    answer: str
    task_hash: str
    model: str
    agent: str = HUTCH
    scripted: bool
    settings: dict[str, Any]
    sent: list[ModelUse] = []
    """The parameters that the requests to the model really had."""
    image: str | None
    steps: int
    seconds: float
    """The work alone."""
    install_seconds: float = 0
    """Installing another agent."""
    grading_seconds: float = 0
    usage: Usage
    checks: list[Check]
    requirements: list[Requirement] = []
    tester: TesterReport | None = None
    untried: Untried | None = None
    grade: Grade | None
    ungraded: bool = False
    """Hidden tests decide its result, and have not run. Until they have, it is not `passed`."""
    task_steps: list[StepResult] = []
    screenshot: str | None
    previews: list[str]
    preview_warnings: list[str] = []
    """How the previews differ from what was checked, as when a port of the app is in use on the host."""
    project: str | None
    proposed_notes: list[str]

    @property
    def label(self) -> str:
        return label(self.agent, self.model)

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.status]

    @property
    def headline(self) -> str:
        """Why it has its status. Unlike `reason`, it leaves out a verdict that the hidden tests have replaced."""
        if not self.grade:
            return self.reason
        headline = _("Hidden tests: {reason}", reason=self.grade.reason)
        return headline + " " + _("The work had stopped at a limit.") if self.verdict == "limit" else headline

    @property
    def failures(self) -> list[str]:
        """The names of the tests, or else of the checks and requirements, that count against its status."""
        if self.grade:
            return [case.name for case in self.grade.cases if not case.ok]
        failed = [check for check in self.checks if not check.ok]
        names = [check_name(check.name) + (it and f": {_(it)}") for check in failed for it in check.findings or [""]]
        names += [
            _("requirement {number}: {text}", number=part.number, text=part.text)
            for part in self.requirements
            if part.state == "failed"
        ]
        return list(dict.fromkeys(names))

    def as_json(self) -> str:
        """As `result.json` has it, and safe to print."""
        return escape_controls(self.model_dump_json(indent=2))


def summarize(
    state: State, folder: RunFolder, previews: Sequence[str] = (), hazards: Sequence[AuditFinding] = ()
) -> RunResult:
    spec = state.started.spec
    finished = state.finished or events.Finished(status="interrupted", reason=_("The run has not finished."))

    def of_type(kind: type[E]) -> list[E]:
        return [event for event in state.events if isinstance(event, kind)]

    images = [event.image for event in of_type(events.SandboxStarted)]
    status, reason = finished.status, finished.reason
    if state.grade:  # The hidden tests override the run's own verdict.
        status = "passed" if state.grade.passed else "limit" if status == "limit" else "failed"
        reason = _(
            "{grade} Before grading, the run was {status}: {reason}",
            grade=state.grade.reason,
            status=status_label(finished.status),
            reason=reason,
        )
    elif state.ungraded and status == "passed":
        status, reason = "unchecked", _("Its hidden tests have not run. Hutch's own checks found no fault.")
    sent, settings = model_use(state.events), state.started.settings
    if sent and "temperature" in settings:  # An agent or a provider's dialect may have changed it, or left it out.
        settings = settings | {"temperature": sent[0].parameters.get("temperature", "provider")}
    install_seconds = sum(event.seconds for event in of_type(events.Installed))
    return RunResult(
        folder=str(folder.path),
        status=status,
        reason=reason,
        verdict=finished.status,
        best_step=finished.best_step,
        changed_since=finished.changed_since,
        fatal=finished.fatal,
        title=state.title,
        task_hash=spec.task_hash or hashlib.sha256(spec.prompt.encode()).hexdigest(),
        grade=state.grade,
        ungraded=state.ungraded,
        task_steps=state.task_steps,
        answer=state.request.answer,
        model=state.started.model,
        agent=agent_name(spec.agent),
        scripted=any(event.spec.replay for event in of_type(events.Started)),
        settings=settings
        | spec.model_dump(
            exclude={"prompt", "start", "replay", "env", "task_hash", "project", "memory", "agent", "language"}
        )
        | {"tester": bool(of_type(events.Tested)), "use_memory": spec.memory},  # `memory` is the sandbox's limit.
        image=images[-1] if images else None,
        steps=state.replies,
        sent=sent,
        seconds=round(max(0, state.seconds - install_seconds), 2),
        install_seconds=round(install_seconds, 2),
        grading_seconds=round((state.grade and state.grade.seconds) or 0, 2),
        usage=state.usage,
        checks=state.checks,
        requirements=state.requirements,
        tester=state.tester,
        untried=next((it.untried for it in reversed(of_type(events.Checked)) if it.checks == state.checks), None),
        screenshot=_main_screenshot(state),
        previews=list(previews),
        project=spec.project,
        proposed_notes=list(dict.fromkeys(state.proposed))[:20],
        **dict(audit_of(state, hazards)),
    )


def _main_screenshot(state: State) -> str | None:
    """The app in use, after the flow that does most. A broken page comes first, so that no picture hides it."""
    recent = _since_files_were_replaced(state)
    taken = {event.proof.id for event in recent if isinstance(event, events.Proved)}
    taken |= {proof.id for event in recent if isinstance(event, events.Checked) for proof in event.proofs}
    flows = [
        (proof.state == "held", sum(action.acts for action in proof.flow.actions), proof.id, proof.screenshot)
        for proof in state.proofs.values()
        if proof.flow and proof.state in ("held", "failed") and proof.id in taken
    ]
    pictures = [check.screenshot for check in state.checks if not check.ok]
    pictures += [picture for *__, picture in sorted(flows, reverse=True)]
    pictures += [check.screenshot for check in state.checks]
    pictures += [event.screenshot for event in reversed(recent) if isinstance(event, events.Browsed)]
    return next(filter(None, pictures), None)


def _since_files_were_replaced(state: State) -> list[events.Event]:
    """The events since the last undo, or since the last follow-up that changed files. Older pictures are stale."""
    start = asked = 0
    for at, event in enumerate(state.events):
        match event:
            case events.Prompted(by="user"):
                asked = at
            case events.Checkpointed(cause="undo"):
                start = at
            case events.Checkpointed(cause="step" | "guard" | "interrupted") if event.changed:
                start = max(start, asked)
    return [] if state.undoing else state.events[start:]
