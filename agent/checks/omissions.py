"""Names what the checks left out, so that a verdict never claims more than Hutch saw."""

from collections.abc import Iterable
from dataclasses import dataclass

from agent.checks.projects import MOST_PROJECTS, projects_over_limit
from agent.events import Check
from agent.store.tree import Tree

_RUN_CODE = {"tests", "page", "server", "start", "entry", "check"}
_MOST_NAMED = 20


@dataclass(frozen=True)
class NotRun:
    """A check that does not suit its project, through no fault of the work."""

    name: str
    project: str
    reason: str

    def as_check(self) -> Check:
        return Check(name=self.name, ok=True, skipped=True, evidence=self.reason, project=self.project)


def name_omissions(found: Iterable[Check | NotRun | None], *, proven: bool = False) -> list[Check]:
    """What was not run is a note if something else ran the code, and a skipped check if nothing did.

    `proven` says that a proof ran the code.
    """
    found = list(found)
    checks = [check for check in found if isinstance(check, Check)]
    omitted = [omission for omission in found if isinstance(omission, NotRun)]
    ran = [check for check in checks if check.name in _RUN_CODE and not check.skipped]
    if checks and (ran or proven or not all(check.ok for check in checks)):
        for omission in omitted:
            holder = next((n for n, check in enumerate(checks) if check.project == omission.project), 0)
            folder = "" if omission.project == "." else f" in {omission.project}"
            notes = [*checks[holder].notes, f"Not checked: {omission.name}{folder}. {omission.reason}"]
            checks[holder] = checks[holder].model_copy(update={"notes": notes})
        return checks
    checks += [omission.as_check() for omission in omitted]
    if checks and not any(check.skipped for check in checks):
        reason = "None of the project's code ran: Hutch found no tests, server, page, start script or entry point."
        checks.append(NotRun("code", ".", reason).as_check())
    return checks


def check_over_limit(tree: Tree) -> list[Check]:
    """Of the projects past the limit, only the manifests are read."""
    projects = projects_over_limit(tree)
    broken = [
        Check(name="manifest", ok=False, evidence=project.problem, project=project.folder)
        for project in projects
        if project.problem
    ]
    if not projects:
        return []
    more = f", and {len(projects) - _MOST_NAMED} more" if len(projects) > _MOST_NAMED else ""
    folders = ", ".join(project.folder[:200] for project in projects[:_MOST_NAMED])
    reason = f"Hutch checks at most {MOST_PROJECTS} projects. These were left out: {folders}{more}."
    return [*broken[:_MOST_NAMED], NotRun("projects", ".", reason).as_check()]
