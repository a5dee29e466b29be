"""A proof's notes, in words."""

from collections.abc import Iterator

from agent.core.proofs import ProofResult
from agent.core.wording import N_, _, one_line

_FOR_PEOPLE = {
    "untested": N_("The proof also held without step {number} ({action}), so it does not show what that step does."),
    "lost": N_("When the proof was first tried, the result of step {number} ({action}) was gone after a reload."),
    "saved_unseen": N_(
        "When the proof was first tried, step {number} ({action}) added nothing to the page, but a reload showed "
        "that it was saved."
    ),
}
_FOR_MODELS = {
    "untested": "It also holds without step {number} ({action}). Unless that step is meant to change nothing, expect "
    "something that only it makes true.",
    "lost": "The result of step {number} ({action}) is gone after a reload. If it should be kept, that is a fault of "
    "the app, which a proof shows by ending with `reload` and the same expectation.",
    "saved_unseen": "Step {number} ({action}) added nothing to the page, but a reload shows that it was saved. Input "
    "that is refused must not be saved, and input that is accepted should be shown.",
}


def notes_for_people(proof: ProofResult) -> list[str]:
    return [_(_FOR_PEOPLE[kind], number=number, action=action) for kind, number, action in _notes(proof)]


def notes_for_model(proof: ProofResult) -> str:
    """Each note on a new line, so that it can follow any answer. With no notes it is empty."""
    notes = (_FOR_MODELS[kind].format(number=number, action=action) for kind, number, action in _notes(proof))
    return "".join(f"\nNote: {note}" for note in notes)


def _notes(proof: ProofResult) -> Iterator[tuple[str, int, str]]:
    for note in proof.notes:
        assert proof.flow
        yield note.kind, note.step, one_line(str(proof.flow.actions[note.step - 1]), 120)
