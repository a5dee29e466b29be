"""Runs the checker on an app as it works, and with each of its faults."""

from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace
from pathlib import Path

from agent.checks.checker import Checker
from agent.checks.verdict import Submission
from agent.core.plan import Intent
from agent.core.proofs import Proof
from agent.runtime.audit import NetworkAudit
from agent.store.tree import Tree
from benchmarks.faults.cases import App, Fault
from sandbox import Options

_COMMAND_SECONDS = 300
_INTENT = Intent(kinds=frozenset({"interaction"}))  # Each app's request is for a page that a visitor uses.


@dataclass(frozen=True)
class Result:
    """What failed with no proofs, and with them. With no `fault`, the app works, so each failure is a false one."""

    app: str
    fault: Fault | None
    alone: list[str]
    with_proofs: list[str]


async def measure(app: App, faults: Sequence[Fault], scratch: Path) -> AsyncIterator[Result]:
    checker = Checker(Options(), _COMMAND_SECONDS, scratch, NetworkAudit(lambda _: None), lambda _: None)

    # Proofs must outlast a harmless edit, which also makes a replay type other texts.
    edited = replace(app, files=app.files | {"NOTES.txt": "Added after the proofs.\n"}).tree()

    async def failures(tree: Tree, proofs: Sequence[Proof] = ()) -> list[str]:
        verdict = await checker.check(Submission(tree, intent=_INTENT, proofs=proofs))
        failed = [f"{check.name}: {check.evidence}" for check in verdict.checks if not check.ok]
        broken = [proof for proof in verdict.proofs if proof.state != "held"]
        return failed + [f"proof of requirement {proof.requirement}: {proof.evidence}" for proof in broken]

    async with aclosing(checker):
        proofs, rejected = await _prove(checker, app)
        yield Result(app.name, None, await failures(edited), rejected + await failures(edited, proofs))
        for fault in faults:
            alone = await failures(app.tree(fault))
            # Proofs only add to the checks, so what fails without them is not checked again.
            yield Result(app.name, fault, alone, alone or await failures(app.tree(fault), proofs))


async def _prove(checker: Checker, app: App) -> tuple[list[Proof], list[str]]:
    """The proofs that hold on the working app, as `prove` would store them, and why the others do not."""
    work = Submission(app.tree(), intent=_INTENT)
    held, rejected = [], []
    for proof in app.proofs:
        result, _ = await checker.try_proof(proof, work, before=Tree.of({}))
        if result.state == "held":
            held.append(Proof(**{name: getattr(result, name) for name in Proof.model_fields}))
        else:
            rejected.append(f"new proof of requirement {proof.requirement}, {result.state}: {result.evidence}")
    return held, rejected
