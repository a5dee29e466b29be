"""Which of the routes and controls that exploring saw are left unused by the proofs."""

from collections.abc import Iterable, Sequence

from agent.checks.app.explore.inventory import ControlKind, Inventory
from agent.core.proofs import Proof, Untried, UntriedControl
from agent.runtime.browser.report import Visit

_MOST = 100


def untried_of(inventory: Inventory, proofs: Iterable[Proof], visits: Sequence[Visit] = ()) -> Untried:
    """A proof that failed has tried its controls too. `visits` add where flows ended, and their targets' names."""
    flows = [proof.flow for proof in proofs if proof.flow]
    steps = [*(step for flow in flows for step in flow.actions), *(step for visit in visits for step in visit.steps)]
    unused = inventory.unused(steps, [*(flow.url for flow in flows), *(visit.url for visit in visits)])
    controls = {str(kind): UntriedControl.model_validate(kind, from_attributes=True) for kind in unused.controls}
    return Untried(routes=unused.routes[:_MOST], controls=tuple(controls.values())[:_MOST])


def narrowed(untried: Untried, proofs: Iterable[Proof]) -> Untried:
    return untried_of(Inventory(untried.routes, tuple(ControlKind(**dict(it)) for it in untried.controls)), proofs)


def uses_page(proof: Proof) -> bool:
    """Whether it does more in a page than go from one to the next."""
    steps = proof.flow.actions if proof.flow else ()
    return any(step.uses_app and not (step.navigates or step.call or step.role == "link") for step in steps)
