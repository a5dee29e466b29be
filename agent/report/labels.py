"""The words in which the terminal and the pages present checks, requirements and proofs."""

from collections import Counter
from collections.abc import Iterable

from agent.core.events import Checkpointed
from agent.core.outcomes import Check
from agent.core.proofs import ProofResult, Requirement
from agent.core.wording import one_line


def check_label(check: Check) -> str:
    labels = {"passed": "✓ {}", "failed": "✗ {}", "skipped": "○ {} (skipped)"}
    return labels.get(check.status, "○ {} (failed before)").format(check.name)


def state_label(state: str) -> str:
    return state.replace("_", " ")


def tally(items: Iterable[Requirement | ProofResult]) -> str:
    """Such as "5 proven, 1 skipped"."""
    return ", ".join(f"{count} {state}" for state, count in Counter(item.state for item in items).most_common())


def proof_steps(proof: ProofResult) -> list[str]:
    """What a proof does: a flow's steps, or its command. A skip has none."""
    steps = proof.flow.steps if proof.flow else [f"$ {proof.command}"] if proof.command else []
    return [one_line(step, 500) for step in steps]


def undo_label(undo: Checkpointed) -> str:
    return f"request {undo.undone_request} undone" if undo.undone_request else f"back to step {undo.undone_to}"
