"""The one checker: a tree goes in, and a verdict comes out. It keeps a clean room ready for the next tree.

Up to four rooms are open: the spare one, one for `prove`, one for the files before the request, and the baseline's.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from agent.checks.app.deploying import Deployment
from agent.checks.app.dev_replay import explain_flows
from agent.checks.app.replay import replay_command, replay_flow, result_of, start_clean, try_flow
from agent.checks.app.running_app import RunningApp
from agent.checks.clean_room import CleanRoom, has_pages
from agent.checks.projects.ecosystems import manifests_of
from agent.checks.verdict import Submission, Verdict, judge
from agent.core.errors import ModelFailed, ToolError
from agent.core.events import Copied, DataFound, Emit, Live
from agent.core.outcomes import Server
from agent.core.proofs import Proof, ProofResult
from agent.core.wording import N_, _
from agent.runtime.audit import NetworkAudit
from agent.runtime.browser.report import Visit
from agent.store.tree import Tree
from sandbox import Options, SandboxDied, SandboxError, require_engine, strip_controls

_TRIES = 2
_MOST_DATA_PATHS = 200
_PROVES_NOTHING = N_("The command also succeeds on the files as they were before the request, so it proves nothing.")

T = TypeVar("T")


class Checker:
    def __init__(
        self,
        options: Options,
        command_timeout: float,
        run_folder: Path,
        audit: NetworkAudit,
        emit: Emit,
        origin: Copied | None = None,
    ) -> None:
        self._new_room = partial(CleanRoom, options, command_timeout, run_folder, audit, origin)
        self._audit, self._emit = audit, emit
        self._data: set[str] = set()
        self._told = ""
        self._rooms: set[CleanRoom] = set()
        self._closing: set[asyncio.Task[None]] = set()
        self._spare: tuple[Tree | None, CleanRoom, asyncio.Task[bool]] | None = None
        """The manifests that it has installed, if any; the room; and the work that gets it ready."""
        self._deployed: dict[str, tuple[Tree, Sequence[Server], Deployment]] = {}

    def prepare(self, tree: Tree) -> None:
        """Get a room ready in the background. Only manifests go in, so no code of the model's can run there."""
        manifests = manifests_of(tree)
        if self._spare and _same(self._spare[0], manifests):
            return
        self._drop_spare()
        room = self._new_room()
        self._rooms.add(room)
        self._spare = manifests, room, asyncio.create_task(_warm_up(room, manifests, has_pages(tree)))

    async def check(self, work: Submission) -> Verdict:
        self._drop_deployed()
        return await self._judge(
            work, partial(self._take_room, work.tree), lambda name: self._emit(Live("check", name))
        )

    async def check_start(self, tree: Tree) -> Verdict:
        """Check the project that the user brought, in a room of its own, so that other checks can run meanwhile."""
        return await self._judge(
            Submission(tree, earlier=[tree], is_new=False, thorough=True), self._open_room, lambda __: None
        )

    async def _judge(
        self, work: Submission, new_room: Callable[[], Awaitable[CleanRoom]], progress: Callable[[str], None]
    ) -> Verdict:
        async def attempt() -> Verdict:
            room = await new_room()
            try:
                room.on_check = progress
                verdict = await judge(room, work)
                if failure := room.box.channel.failure:
                    raise failure
                await self._audit.require_registry(room.box)
                self._record_data(room)
                return verdict
            finally:
                self._close(room)

        return await self._with_retry(attempt)

    async def app(self, work: Submission) -> RunningApp:
        """The app on which proofs are tried, as the last one left it. Raises ToolError if it can't be installed.

        It lasts until the next verdict, or until other files are tried.
        """

        async def attempt() -> RunningApp:
            return await (await self._deploy("now", work.tree, work)).app()

        return await self._with_retry(attempt)

    def production_problem(self) -> str:
        """What the proofs so far have shown to be wrong with the production form. Each problem is given once."""
        problem = self._deployed["now"][2].problem if "now" in self._deployed else ""
        is_new, self._told = problem != self._told, problem
        return problem if is_new else ""

    async def try_proof(
        self, proof: Proof, work: Submission, before: Tree | None = None
    ) -> tuple[ProofResult, Visit | None]:
        """Run a new proof. A command must fail on `before`, if that is given. Raises ToolError if no app runs."""
        proof = proof.model_copy(update={"for_recipe": True})

        async def attempt() -> tuple[ProofResult, Visit | None]:
            deployment = await self._deploy("now", work.tree, work)
            app = await deployment.app()
            # In a project that the user brought, a part may have been broken from the start.
            if app.problems and (work.is_new or (proof.flow and not app.url)):
                raise ToolError(app.problems[0])
            if proof.command and before is not None and await self._succeeded_before(proof, before, work, app.url):
                return result_of(proof, "refused", _(_PROVES_NOTHING)), None
            result, visit = (
                await try_flow(app, proof, work.seed) if proof.flow else (await replay_command(app, proof), None)
            )
            await app.note_writes()
            if app.recipe:
                again = partial(try_flow, seed=work.seed)
                # Most of a tester's failures are its own mistakes. The verdict explains those that it reports.
                [(result, visit)] = await explain_flows(
                    deployment, [(result, visit)], work.seed, again, hints=not proof.by_tester
                )
            self._record_data(app.room)
            if result.state == "failed" and app.problems:
                await self._audit.require_registry(app.room.box)
                return result_of(proof, "failed", f"{result.evidence}\n{app.problems[0]}", flow=result.flow), visit
            return result, visit

        return await self._with_retry(attempt)

    async def holds_on(self, tree: Tree, proof: Proof, work: Submission) -> bool:
        """Whether a proof holds on other files than those of `work`."""

        async def attempt() -> bool:
            with suppress(ToolError):
                app = await (await self._deploy("before", tree, work)).app()
                result = (
                    (await replay_flow(app, proof, work.seed))[0] if proof.flow else await replay_command(app, proof)
                )
                return result.state == "held"
            return False

        return await self._with_retry(attempt)

    def _record_data(self, room: CleanRoom) -> None:
        if paths := sorted(room.app_wrote - self._data)[: _MOST_DATA_PATHS - len(self._data)]:
            self._data.update(paths)
            self._emit(DataFound(paths=paths, how="seen"))

    def release(self) -> None:
        """Start to remove every room. A later check opens a new one."""
        self._drop_spare()
        self._drop_deployed()
        for room in list(self._rooms):
            self._close(room)

    async def aclose(self) -> None:
        self.release()
        await asyncio.shield(asyncio.gather(*self._closing))

    async def _succeeded_before(self, proof: Proof, before: Tree, work: Submission, url: str) -> bool:
        assert proof.command
        with suppress(ToolError):  # A project that did not install could not have run the command either.
            app = await (await self._deploy("before", before, work)).app()
            await start_clean(app)
            return (await app.run("proof", proof.command, url=url)).ok
        return False

    async def _deploy(self, slot: str, tree: Tree, work: Submission) -> Deployment:
        servers = work.servers
        if deployed := self._deployed.pop(slot, None):
            if _same(deployed[0], tree) and deployed[1] == servers:
                self._deployed[slot] = deployed
                return deployed[2]
            self._close(deployed[2].room)
        room = await (self._take_room(tree) if slot == "now" else self._open_room())
        try:
            deployment = await Deployment.install(room, tree, servers, lenient=not work.is_new)
            await deployment.app()
        except BaseException as error:
            self._close(room)
            if isinstance(error, ToolError):
                await self._audit.require_registry(room.box)
            raise
        self._deployed[slot] = tree, servers, deployment
        if slot == "now":
            self.prepare(tree)  # A verdict often follows the proofs.
        return deployment

    async def _take_room(self, tree: Tree) -> CleanRoom:
        if self._spare and (self._spare[0] is None or _same(self._spare[0], manifests_of(tree))):
            room, warming = self._spare[1:]
            if await asyncio.shield(warming) and not room.box.channel.failure:
                self._spare = None
                return room
        self._drop_spare()
        return await self._open_room()

    async def _open_room(self) -> CleanRoom:
        room = self._new_room()
        self._rooms.add(room)
        await room.open()
        return room

    async def _with_retry(self, attempt: Callable[[], Awaitable[T]]) -> T:
        for __ in range(_TRIES):
            try:
                return await attempt()
            except SandboxDied as error:
                cause = strip_controls(str(error))
                self._drop_deployed()
                await asyncio.to_thread(require_engine)  # The app is not to blame for an engine that is gone.
        raise ModelFailed(
            _("The app ended the sandbox of the checks {times} times. {cause}", times=_TRIES, cause=cause)
        )

    def _drop_deployed(self) -> None:
        while self._deployed:
            self._close(self._deployed.popitem()[1][2].room)

    def _drop_spare(self) -> None:
        if self._spare:
            (room, warming), self._spare = self._spare[1:], None
            warming.cancel()
            self._close(room, after=warming)

    def _close(self, room: CleanRoom, after: "asyncio.Task[bool] | None" = None) -> None:
        async def close() -> None:
            if after:
                await asyncio.wait([after])
            await room.aclose()

        self._rooms.discard(room)
        task = asyncio.create_task(close())
        self._closing.add(task)
        task.add_done_callback(self._closing.discard)


async def _warm_up(room: CleanRoom, manifests: Tree | None, browser: bool) -> bool:
    """Whether the room is usable. If not, the check meets the failure again in a room of its own, and reports it."""
    with suppress(SandboxError, OSError):
        await room.open()
        installs = await room.install(manifests) if manifests else []
        if browser:
            await room.browser.start()
        return all(check.ok for check in installs)
    return False


def _same(first: Tree | None, second: Tree | None) -> bool:
    return (first and first.entries) == (second and second.entries)
