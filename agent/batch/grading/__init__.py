"""Grades a final checkpoint against a task's hidden tests, in containers that the model never touched."""

import asyncio
from contextlib import AsyncExitStack, aclosing
from pathlib import Path

from agent.batch.grading.hidden import HiddenTests, read_tests
from agent.batch.grading.script import run_script
from agent.batch.grading.specs import judge_options, load_specs, run_specs
from agent.batch.task import Task
from agent.errors import ToolError
from agent.events import Grade
from agent.runtime.supervisor import SandboxSupervisor
from agent.runtime.tool_context import ToolContext
from agent.state import State
from agent.store.checkpoints import restore
from agent.store.tree import Tree
from sandbox import (
    DiskLimitExceeded,
    OperationError,
    Options,
    Sandbox,
    SandboxDied,
    clip,
    remove_tree,
    require_engine,
    strip_controls,
)

_MAX_REASON = 2000


async def grade(task: Task, tree: Tree, options: Options, scratch: Path) -> Grade:
    """Any failure of the app gives a failed grade. `scratch` must not exist yet, and is gone afterwards.

    Raises EngineError or RegistryError if the infrastructure fails, and UsageError if the task's tests are unusable.
    """
    tests = await asyncio.to_thread(read_tests, task)
    if not tree.files():
        return _failure(tests, "The workspace is empty.")
    scratch.mkdir(parents=True)
    try:
        async with AsyncExitStack() as stack:
            sandbox = SandboxSupervisor(scratch / "app", options, State(), lambda _: None, previews=False)
            context = ToolContext(sandbox, task.grading_time)
            await stack.enter_async_context(aclosing(context.sandbox))
            await context.sandbox.start()
            judge = None
            if tests.specs:
                judge = await stack.enter_async_context(Sandbox(scratch / "judge", judge_options(options)))
            result = await _run_tests(task, tree, tests, context, judge)
            if not result.passed:
                # Don't blame the app if the engine or the registry is down.
                await asyncio.to_thread(require_engine, "finish grading")
                await context.sandbox.require_registry()
            return result
    finally:
        await asyncio.shield(asyncio.to_thread(remove_tree, scratch))


async def validate_tests(task: Task, options: Options, scratch: Path) -> None:
    """Raise UsageError if the task's specs don't load, before a model is paid to attempt it."""
    tests = await asyncio.to_thread(read_tests, task)
    if tests.specs:
        try:
            async with Sandbox(scratch, judge_options(options)) as judge:
                await load_specs(judge, task, tests)
        finally:
            await asyncio.shield(asyncio.to_thread(remove_tree, scratch))


async def _run_tests(task: Task, tree: Tree, tests: HiddenTests, context: ToolContext, judge: Sandbox | None) -> Grade:
    try:
        async with asyncio.timeout(task.grading_time):
            if judge:
                await load_specs(judge, task, tests)
            await restore(context.box, Tree.of({}), tree)
            result = await (run_specs(judge, context, tree, task) if judge else run_script(context, tree, task, tests))
    except TimeoutError:
        return _failure(tests, f"Grading did not end within {task.grading_time:g} s.")
    except (ToolError, OperationError, SandboxDied, DiskLimitExceeded) as error:
        return _failure(tests, str(error))
    if failure := context.box.channel.failure:
        return _failure(tests, str(failure)).model_copy(update={"cases": result.cases})
    return result


def _failure(tests: HiddenTests, reason: str) -> Grade:
    return Grade(passed=False, tamper_proof=bool(tests.specs), reason=clip(strip_controls(reason), _MAX_REASON))
