"""Names what the checks left out, so that a verdict never claims more than Hutch saw."""

from collections.abc import Iterable
from dataclasses import dataclass

from agent.core.outcomes import Check

_RUN_CODE = {"tests", "page", "server", "start", "entry", "check"}


@dataclass(frozen=True)
class NotRun:
    """A check that does not suit its project, through no fault of the work."""

    name: str
    project: str
    reason: str

    def as_check(self) -> Check:
        return Check(name=self.name, status="skipped", evidence=self.reason, project=self.project)


def name_omissions(found: Iterable[Check | NotRun | None], *, proven: bool = False) -> list[Check]:
    """What was not run is a note if something else ran the code, and a skipped check if nothing did.

    `proven` says that a proof ran the code.
    """
    found = list(found)
    checks = [check for check in found if isinstance(check, Check)]
    omitted = [omission for omission in found if isinstance(omission, NotRun)]
    ran = [check for check in checks if check.name in _RUN_CODE and check.status != "skipped"]
    if checks and (ran or proven or not all(check.ok for check in checks)):
        for omission in omitted:
            holder = next((n for n, check in enumerate(checks) if check.project == omission.project), 0)
            folder = "" if omission.project == "." else f" in {omission.project}"
            note, check = f"Not checked: {omission.name}{folder}. {omission.reason}", checks[holder]
            lists = {"notes": [*check.notes, note], "not_tried": [*check.not_tried, note]}
            checks[holder] = check.model_copy(update=lists)
        return checks
    checks += [omission.as_check() for omission in omitted]
    if checks and not any(check.skipped for check in checks):
        reason = "None of the project's code ran: Hutch found no tests, server, page, start script or entry point."
        checks.append(NotRun("code", ".", reason).as_check())
    return checks
