"""Grades a final checkpoint against a task's hidden tests, in containers that the model never touched."""

import asyncio
import os
from collections.abc import Sequence
from contextlib import AsyncExitStack, aclosing
from pathlib import Path

from agent.batch.grading.hidden import HiddenTests, read_tests
from agent.batch.grading.script import run_script
from agent.batch.grading.specs import judge_options, load_specs, run_specs
from agent.batch.task import Task
from agent.checks.app.running_app import RunningApp
from agent.checks.clean_room import CleanRoom
from agent.core.errors import ToolError
from agent.core.events import Copied
from agent.core.outcomes import Grade, Server
from agent.runtime.audit import NetworkAudit
from agent.store.tree import Tree
from sandbox import (
    DiskLimitExceeded,
    OperationError,
    Options,
    Sandbox,
    SandboxDied,
    clip,
    require_engine,
    strip_controls,
)

_MAX_REASON = 2000


async def grade(
    task: Task, tree: Tree, servers: Sequence[Server], options: Options, origin: Copied | None = None
) -> Grade:
    """Any failure of the app gives a failed grade. `servers` says how the model served it.

    Raises EngineError or RegistryError if the infrastructure fails, and UsageError if the task's tests are unusable.
    """
    tests = await asyncio.to_thread(read_tests, task)
    if not tree.files():
        return _failure(tests, "The workspace is empty.")
    audit = NetworkAudit(lambda _: None)
    async with AsyncExitStack() as stack:
        room = await stack.enter_async_context(
            aclosing(CleanRoom(options, task.grading_time, Path(os.devnull), audit, origin))
        )
        await room.open()
        judge = await stack.enter_async_context(Sandbox(None, judge_options(options))) if tests.specs else None
        result = await _run_tests(task, tree, servers, tests, room, judge)
        if not result.passed:
            # Don't blame the app if the engine or the registry is down.
            await asyncio.to_thread(require_engine, "finish grading")
            await audit.require_registry(room.box)
        return result


async def validate_tests(task: Task, options: Options) -> None:
    """Raise UsageError if the task's specs don't load, before a model is paid to attempt it."""
    tests = await asyncio.to_thread(read_tests, task)
    if tests.specs:
        async with Sandbox(None, judge_options(options)) as judge:
            await load_specs(judge, task, tests)


async def _run_tests(
    task: Task, tree: Tree, servers: Sequence[Server], tests: HiddenTests, room: CleanRoom, judge: Sandbox | None
) -> Grade:
    try:
        async with asyncio.timeout(task.grading_time):
            if judge:
                await load_specs(judge, task, tests)
            app = await RunningApp.deploy(room, tree, servers)
            result = await (run_specs(judge, app, task) if judge else run_script(app, task, tests))
    except TimeoutError:
        return _failure(tests, f"Grading did not end within {task.grading_time:g} s.")
    except (ToolError, OperationError, SandboxDied, DiskLimitExceeded) as error:
        return _failure(tests, str(error))
    if failure := room.box.channel.failure:
        return _failure(tests, str(failure)).model_copy(update={"cases": result.cases})
    return result


def _failure(tests: HiddenTests, reason: str) -> Grade:
    return Grade(passed=False, tamper_proof=bool(tests.specs), reason=clip(strip_controls(reason), _MAX_REASON))
