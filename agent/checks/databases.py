"""What a verdict says of a project's services, and of the checks that failed for want of one."""

from collections.abc import Sequence

from agent.checks.projects.running import EVIDENCE, NotRun
from agent.core.outcomes import Check
from agent.core.proofs import ProofResult
from agent.core.wording import _, listed
from agent.runtime.services import Provided, describe
from agent.runtime.services.needs import in_use, not_run
from agent.store.tree import Tree
from agent.transfer.secrets import is_secret_name
from sandbox import clip

_USE_SERVICES = ("migrate", "seed", "tests", "server", "start", "entry", "page", "production", "explore", "check")


def check_services(provided: Provided, held_back: Sequence[str]) -> Check | None:
    if provided.problem:
        check = Check(name="services", status="failed", evidence=provided.problem)
        if provided.needs.lacks_variable and (files := held_back_variables(held_back)):
            hint = _("Hutch held back {files}. `--include` copies such a file.", files=listed(files[:5]))
            return check.but(status="skipped", evidence=f"{check.evidence} {hint}")
        return check
    if not provided.running:
        return None
    notes = [status.note for status in provided.running if status.note]
    return Check(name="services", status="passed", evidence="\n".join(map(describe, provided.running)), notes=notes)


def held_back_variables(held_back: Sequence[str]) -> list[str]:
    return [path for path in held_back if ".env" in path and is_secret_name(path)]


def name_unknown(provided: Provided) -> NotRun | None:
    """It is a note, unless something fails that may need one of them."""
    return NotRun("services", ".", not_run(provided.needs.unknown)) if provided.needs.unknown else None


def what_is_missing(provided: Provided, tree: Tree, held_back: Sequence[str]) -> str:
    """Why the app may fail through no fault of its own, if it may."""
    if (check := check_services(provided, held_back)) and check.status == "skipped":
        return _("The project's services were not started.")
    return not_run(used) if (used := in_use(provided.needs.unknown, tree)) else ""


def excuse_check(check: Check, missing: str) -> Check:
    if check.ok or check.name not in _USE_SERVICES:
        return check
    return check.but(status="skipped", evidence=clip(f"{missing}\n{check.evidence}", EVIDENCE))


def excuse_proof(proof: ProofResult, missing: str) -> ProofResult:
    return proof.model_copy(update={"state": "not_verified", "skip": missing}) if proof.state == "failed" else proof
