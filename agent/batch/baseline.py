"""Attempts with no model: a task's reference solution, and its untouched start."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from agent.batch.grading.reference import SOLVE, lay_over, solve_script
from agent.core.events import MAIN, Finished, Launched, Noticed, Opened, Prompted
from agent.core.spec import Spec
from agent.core.wording import _
from agent.drivers.base import Driver, Workplace
from agent.models.replay import Script, ScriptedCall, ScriptedReply
from agent.settings import Settings
from agent.transfer import source
from sandbox import clip

_SCRIPT_SECONDS = 3600


def _solution_files(solution: Path, include: Sequence[str]) -> list[Path]:
    paths = (path.relative_to(solution.resolve()) for path in source.source_files(solution, include=include))
    return [path for path in paths if path != Path(SOLVE)]


def checked_reference(spec: Spec, solution: Path, scratch: Path) -> Spec:
    """A run in which Hutch's own checks see the solution too. As in Harbor, its solve.sh is run."""
    project, script = scratch / "project", scratch / "script.json"
    project.mkdir()
    if spec.start:
        start = Path(spec.start).resolve()
        paths = [path.relative_to(start) for path in source.source_files(start, include=spec.include)]
        source.copy(start, paths, project)
    source.copy(solution, _solution_files(solution, spec.include), project)
    lines = [ScriptedReply(text="This is the task's reference solution.")]
    if (command := solve_script(solution)) is not None:
        call = ScriptedCall(name="execute_command", arguments={"command": command})
        lines.insert(0, ScriptedReply(calls=[call]))
    script.write_text(Script(replies=lines).model_dump_json(), encoding="utf-8")
    return spec.model_copy(update={"start": str(project), "replay": str(script), "check_start": True, "team": False})


@dataclass
class SolutionDriver(Driver):
    """Answers a request by laying `solutions` over the workspace. With none, it leaves the files as they are."""

    label: str
    solutions: Sequence[Path]

    def __post_init__(self) -> None:
        self.uses_workspace = bool(self.solutions)

    def name(self, spec: Spec, settings: Settings) -> str:
        return self.label

    async def work(self, place: Workplace) -> Finished:
        store, state, spec = place.store, place.store.state, place.store.state.started.spec
        if self.solutions or not (state.checkpoints or store.checkpoint_if_empty()):
            await place.catch_up()
        if MAIN not in state.conversations:
            store.emit(Opened(conversation=MAIN, system=""))
        for request in list(state.waiting):
            store.emit(Prompted(conversation=MAIN, text=request.text, by="user"))
        for solution in self.solutions:
            box = place.context.box
            store.emit(Launched(name=self.label, task=state.request.text))
            ran = await lay_over(box, solution, spec.max_time or _SCRIPT_SECONDS, spec.include)
            if ran and ran.exit_code:
                ended = _("{script} ended with exit code {exit_code}.", script=SOLVE, exit_code=ran.exit_code)
                store.emit(Noticed(text=f"{ended}\n{clip(ran.output, 2000)}"))
            await store.checkpoint(box, "step")
        return Finished(status="unchecked", reason=_("Only the hidden tests judge it."))
