"""What the tester is told at the start of a turn. It holds none of the builder's code, proofs or answers."""

from collections.abc import Sequence
from datetime import date
from string import ascii_lowercase

from agent.context import notices
from agent.core.proofs import ProofResult, Requirement
from agent.core.state import State
from agent.core.wording import one_line
from sandbox import clip

STEPS_OF_PROOFS = """restart: restart the servers, and keep their data.
remember NAME, in a proof, names the state reached there. Later proofs, and browse, can begin with `from NAME`,
whose steps then count in their numbering.
A value in quotes is taken as it is: type Name: '   '.
Write dates relative to today, so that a proof still holds next month."""
LAST_STEPS = "[Hutch: you have two steps left. Report the faults that you have proven, and then give your answer.]"


def requirements(state: State) -> list[Requirement]:
    """With those that the builder read as asking for nothing."""
    counted = {part.number: part for part in state.requirements}
    return [counted.get(it.number, it) for request in state.wanted for it in request.requirements or ()]


def opening(state: State, steps: int) -> str:
    wanted = state.wanted
    tested = max((it.number for it in wanted if it.tests), default=0)
    parts = []
    for request in wanted:
        answer = f"\nAsked a question about it, the user said: {request.user_answer}" if request.user_answer else ""
        title = f"The user's request {request.number}" if wanted[1:] else "The user's request"
        parts.append(f"# {title}{' (tested already)' * (request.number <= tested)}\n{request.text}{answer}")
    if tested:
        parts.append("Test only what the later requests add or change, and where that meets what was there.")
    lines = [line for part in requirements(state) if part.request > tested for line in _outline(part)]
    parts.append("# Requirements and their criteria\n" + "\n".join(lines))
    parts += notices.untried(state.rounds[-1].untried)
    if hosts := state.started.spec.allow_hosts:
        parts.append(f"The app reaches real hosts: {', '.join(hosts)}. Take no step that sends, pays or deletes there.")
    return "\n\n".join([*parts, f"Today is {date.today()}. You have {steps} replies."])


def _outline(part: Requirement) -> list[str]:
    lines = [f"{part.number}. {one_line(part.text, 300)}"]
    for letter, criterion in zip(ascii_lowercase, part.criteria, strict=False):
        state = "has a proof" if criterion.state == "proven" else "has no proof"
        if criterion.kind not in (None, "none"):
            lines.append(f"   {part.number}{letter} ({state}): {one_line(criterion.text)}")
    if not lines[1:]:
        lines[0] += " (has a proof)" if part.state == "proven" else " (has no proof)"
    return lines


def fixes(proofs: Sequence[ProofResult]) -> str:
    head = (
        "# Fixes\nThe builder was shown these failing proofs and changed the app, and now they hold. It may have made "
        "only those steps work. Try each fix in one or two other ways, with other values and items, and report what "
        "still fails."
    )
    return "\n\n".join([head, *(f"Now holds: {notices.finding(proof)}" for proof in proofs)])


def disputes(proofs: Sequence[ProofResult]) -> str:
    head = (
        "# Disputes\nThe builder says that these failing proofs of a tester's are wrong. It may be right, or only want "
        "to pass, so look at the app and the requests yourself. If the app does what was asked in another way, give a "
        "proof with `replaces`. If the user did not ask for it, or no longer does, withdraw the proof. Otherwise leave "
        "it, and say why in your answer."
    )
    cases = [f"Disputed: {notices.finding(it)}\nThe builder says: {clip(it.dispute, 1000)}" for it in proofs]
    return "\n\n".join([head, *cases])
