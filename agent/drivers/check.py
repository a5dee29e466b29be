"""A run with no model and no request: the checks on a project as it is."""

from contextlib import aclosing
from pathlib import Path
from typing import Any

from agent.control.conclusion import conclude_check
from agent.control.judge import Judge
from agent.core.events import Finished
from agent.core.spec import Spec
from agent.drivers.base import Driver, Workplace
from agent.settings import Settings


def check_spec(folder: Path, **flags: Any) -> Spec:
    """As for a batch's reference solution, `check_start` leaves out the baseline, so that every failure counts."""
    prompt = f"Check {folder.resolve().name or folder}"
    return Spec.of(prompt=prompt, start=str(folder), check_only=True, check_start=True, **flags)


class CheckDriver(Driver):
    uses_workspace = False

    def name(self, spec: Spec, settings: Settings) -> str:
        return "no model"

    async def work(self, place: Workplace) -> Finished:
        await place.catch_up()
        if not place.store.checkpoints.latest.files():
            return Finished(
                status="failed", reason="The folder is empty, or all of its files are ignored or held back."
            )
        async with aclosing(Judge(place.store, place.context.sandbox, place.checker)) as judge:
            work = await judge.submit()
            await (
                place.context.sandbox.aclose()
            )  # It only had to read the files. None of the project's code runs in it.
            return conclude_check(await judge.check(work), work.tree)
