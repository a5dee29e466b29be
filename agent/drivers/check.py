"""Work with no model: the checks on a project as it is, and on a run once more."""

from contextlib import aclosing
from pathlib import Path
from typing import Any

from agent.control.conclusion import conclude, conclude_check, failure_reason
from agent.control.judge import Judge
from agent.core.events import Finished
from agent.core.spec import Spec
from agent.core.wording import _
from agent.drivers.base import Driver, Workplace
from agent.settings import Settings


def check_spec(folder: Path, request: str | None = None, **flags: Any) -> Spec:
    """As for a batch's reference solution, `check_start` leaves out the baseline, so that every failure counts."""
    if request:
        return Spec.of(prompt=request, start=str(folder), test_only=True, check_start=True, **flags)
    prompt = _("Check {name}", name=folder.resolve().name or folder)
    return Spec.of(prompt=prompt, start=str(folder), check_only=True, check_start=True, **flags)


class CheckDriver(Driver):
    """`serves` says that the run's app is being served, and is to stay so."""

    def __init__(self, *, serves: bool = False) -> None:
        self.uses_workspace = serves

    def name(self, spec: Spec, settings: Settings) -> str:
        return "no model"

    async def work(self, place: Workplace) -> Finished:
        state = place.store.state
        await place.catch_up()
        if not place.store.checkpoints.latest.files():
            reason = _("The folder is empty, or all of its files are ignored or held back.")
            return Finished(status="failed", reason=reason)
        async with aclosing(Judge(place.store, place.context, place.checker, place.guard)) as judge:
            work = await judge.submit()
            if not (self.uses_workspace or state.started.recheck):  # It only had to read the files.
                await place.context.sandbox.aclose()
            round = await judge.check(work)
        if state.started.spec.check_only:
            return conclude_check(round, work.tree)
        return Finished(status="failed", reason=failure_reason(round)) if round.failures else conclude(state)
