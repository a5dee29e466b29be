"""Numbers the user's requests, and knows which requirements still need a proof."""

from agent.context.requirements import is_question, split_request
from agent.core.events import Required
from agent.core.proofs import Requirement
from agent.store.run_store import RunStore
from agent.store.tree import Tree


def number_requests(store: RunStore) -> None:
    """A question gets requirements only once a file has changed."""
    state = store.state
    for index in range(len(state.numbered), len(state.asked)):
        is_last = index == len(state.asked) - 1
        end = store.checkpoints.last if is_last else state.asked_at[index + 1]
        needs_none = is_question(state.asked[index]) and end == state.asked_at[index]
        if needs_none and is_last:
            return
        first = sum(map(len, state.numbered)) + 1
        texts = enumerate([] if needs_none else split_request(state.asked[index]), first)
        store.emit(Required(requirements=[Requirement(number=n, text=text, request=index + 1) for n, text in texts]))


def tree_before(store: RunStore, requirement: Requirement) -> Tree:
    """A client may state its first request late. The work that it has done until then belongs to that request."""
    is_late = requirement.request == 2 and not store.state.numbered[0]
    return store.checkpoints.tree(store.state.asked_at[0 if is_late else requirement.request - 1])


def awaiting_proof(store: RunStore) -> list[Requirement]:
    """The unproven requirements of the requests since which any file has changed."""
    state = store.state
    unproven = [requirement for requirement in state.requirements if requirement.state == "unproven"]
    return [part for part in unproven if state.asked_at[part.request - 1] != store.checkpoints.last]
