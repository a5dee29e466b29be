"""Runs the checker on an app as it works, and with each of its faults."""

from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace
from pathlib import Path

from agent.checks.app.validation import validated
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
    """What failed: of Hutch's own checks, and of each one's proofs. With no `fault`, each failure is a false one."""

    app: str
    fault: Fault | None
    checks: list[str]
    builder: list[str]
    tester: list[str]


async def measure(app: App, faults: Sequence[Fault], scratch: Path) -> AsyncIterator[Result]:
    checker = Checker(Options(), _COMMAND_SECONDS, scratch, NetworkAudit(lambda _: None), lambda _: None)

    async def check(fault: Fault | None, tree: Tree, proofs: Sequence[Proof]) -> Result:
        verdict = await checker.check(Submission(tree, intent=_INTENT, proofs=proofs))
        # The builder's proofs have held. One of the tester's that can't fail is only dropped.
        broken = [it for it in verdict.proofs if it.as_counted(has_held=not it.by_tester).state == "failed"]
        return Result(
            app.name,
            fault,
            [f"{check.name}: {check.evidence}" for check in verdict.checks if not check.ok],
            [f"proof of requirement {it.requirement}: {it.evidence}" for it in broken if not it.by_tester],
            [f"the tester's proof ({it.claim}): {it.evidence}" for it in broken if it.by_tester],
        )

    async with aclosing(checker):
        proofs, rejected = await _prove(checker, app)
        # Proofs must outlast a harmless edit, which also makes a replay type other texts.
        edited = replace(app, files=app.files | {"NOTES.txt": "Added after the proofs.\n"}).tree()
        working = await check(None, edited, [*proofs, *app.tester_proofs])
        yield replace(working, builder=rejected + working.builder)
        for fault in faults:
            result = await check(fault, app.tree(fault), proofs)
            if app.tester_proofs and not (result.checks or result.builder):  # As in a run, the tester comes last.
                found = await check(fault, app.tree(fault), app.tester_proofs)
                result = replace(result, tester=found.tester + found.checks)
            yield result


async def _prove(checker: Checker, app: App) -> tuple[list[Proof], list[str]]:
    """The proofs that hold on the working app, as `prove` would store them, and why the others do not."""
    work = Submission(app.tree(), intent=_INTENT)
    given: list[Proof] = []
    held, rejected = [], []
    for proof in app.proofs:
        given.append(proof.model_copy(update={"flow": proof.flow and validated(proof.flow, given)}))
        result, _ = await checker.try_proof(given[-1], work, before=Tree.of({}))
        if result.state == "held":
            held.append(Proof(**{name: getattr(result, name) for name in Proof.model_fields}))
        else:
            rejected.append(f"new proof of requirement {proof.requirement}, {result.state}: {result.evidence}")
    return held, rejected
