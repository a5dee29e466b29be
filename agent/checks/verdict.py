"""All the checks on one tree, in their order.

One flow that uses a control satisfies `buttons`. That does not show that another criterion's command is a fair proof.
"""

import asyncio
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from agent.checks.app.coverage import narrowed, untried_of, uses_page
from agent.checks.app.deploying import Deployment
from agent.checks.app.dev_replay import Played, explain_faults, explain_flows
from agent.checks.app.explore import Exploration, explore
from agent.checks.app.page import check_pages
from agent.checks.app.replay import replay_command, replay_flow, replay_flows, result_of
from agent.checks.app.serving import check_server
from agent.checks.building import check_code
from agent.checks.clean_room import CleanRoom
from agent.checks.databases import excuse_check, excuse_proof, name_unknown, what_is_missing
from agent.checks.leaks import check_leaks
from agent.checks.projects.ecosystems import check_over_limit, find_projects
from agent.checks.projects.project import Project
from agent.checks.projects.running import EVIDENCE, NotRun, name_omissions, named, run_check
from agent.checks.regressions.baseline import LazyBaseline, fixable_of, no_baseline
from agent.checks.regressions.suites import Suites
from agent.checks.regressions.weakening import check_nothing_removed
from agent.core.actions import Flow
from agent.core.outcomes import Check, Server
from agent.core.plan import Intent
from agent.core.proofs import Proof, ProofResult, Untried, UntriedControl
from agent.core.wording import N_, _
from agent.runtime.browser.report import Visit
from agent.store.example_env import example_files
from agent.store.tree import Tree
from sandbox import clip

_NOTHING_WORKS = N_("No button of the app has a visible effect, and no proof uses one.")
_NOTHING_USED = N_("No proof uses a control of the page, so nothing shows that these work: {controls}.")
_OLDER_PROOF = N_("A proof of requirement {number} was written for the dev server, and holds only there.")


@dataclass(frozen=True)
class Submission:
    """A tree, and what is known of it."""

    tree: Tree
    earlier: Sequence[Tree] = ()
    """The project at the user's request, and then at each earlier round of checks."""
    intent: Intent = field(default_factory=Intent)
    starts: Sequence[Tree] = ()
    """The project as it was at each of the requests that `earlier` covers."""
    servers: Sequence[Server] = ()
    commands: Sequence[str] = ()
    """The user's own checks."""
    proofs: Sequence[Proof] = ()
    suspects: Sequence[Flow] = ()
    """Flows on which the model's browser met an uncaught error."""
    is_new: bool = True
    """The run began with no files."""
    unchanged: bool = False
    """The model changed nothing, so the project's own checks would say nothing of its work."""
    baseline: LazyBaseline = no_baseline
    thorough: bool = False
    """Go on with the other projects when one does not install."""

    @property
    def seed(self) -> int:
        """The same files get the same variations. A change that hard-codes one of them gets another."""
        return zlib.crc32(b"".join(entry.content for __, entry in sorted(self.tree.entries.items())))


@dataclass
class Verdict:
    checks: list[Check] = field(default_factory=list)
    proofs: list[ProofResult] = field(default_factory=list)
    omitted: list[NotRun] = field(default_factory=list)
    untried: Untried | None = None

    def add(self, *checks: Check | NotRun | None) -> None:
        self.checks += [check for check in checks if isinstance(check, Check)]
        self.omitted += [omission for omission in checks if isinstance(omission, NotRun)]

    async def add_compared(self, baseline: LazyBaseline, *checks: Check | NotRun | None) -> None:
        for check in checks:
            self.add((await baseline()).compare(check) if isinstance(check, Check) and not check.ok else check)

    def count_controls(self, work: Submission) -> None:
        """Bring `untried` and the check `buttons` up to the proofs. It needs no browser, so they can be added later.

        Whatever kinds the model gave its criteria, proofs that leave a new page alone say nothing of what it is for.
        """
        if not self.untried:
            return
        self.untried = narrowed(self.untried, self.proofs)
        others = [check for check in self.checks if check.name != "buttons"]
        explored = next((check for check in others if check.name == "explore" and check.held), None)
        if using := [proof for proof in self.proofs if uses_page(proof)]:
            self.checks = others if any(proof.state == "held" for proof in using) else self.checks
        is_exempt = using or not work.proofs or work.commands or "starter" in work.intent.kinds
        if is_exempt or not explored or others != self.checks:
            return
        if controls := _added([it for it in self.untried.controls if it.role != "link"], work):
            reason = _(_NOTHING_USED, controls=named(map(str, controls)))
            self.add(NotRun("buttons", explored.project, reason).as_check())

    def failed(self, *names: str) -> bool:
        return any(not check.ok and check.name in names for check in self.checks)

    def is_broken(self, *names: str) -> bool:
        """As `failed`, but a failure that the starting project had counts too."""
        return any(check.is_broken and check.name in names for check in self.checks)


async def judge(room: CleanRoom, work: Submission) -> Verdict:
    verdict, projects = Verdict(), find_projects(work.tree)
    history = [find_projects(tree) for tree in work.earlier]
    verdict.add(*check_nothing_removed(projects, [project for old in history for project in old], work.intent))
    verdict.add(*([] if work.unchanged else check_over_limit(work.tree)))
    installs = await room.install(work.tree)
    await verdict.add_compared(work.baseline, *([] if work.unchanged else installs))
    projects = room.installed(projects)
    if verdict.failed("install", "manifest", "services") and not work.thorough:  # Later failures would only repeat it.
        verdict.add(*[await run_check(room, "check", command) for command in work.commands])
        why = (
            _("Not run, as the services did not start.")
            if verdict.failed("services")
            else _("Not run, as the install failed.")
        )
        verdict.proofs = [result_of(proof, "failed", why) for proof in work.proofs]
        return verdict
    data = await room.set_up_data(projects)
    await verdict.add_compared(work.baseline, *([] if work.unchanged else [*data, name_unknown(room.provided)]))
    if work.unchanged:
        builds = [await project.check_build(room) for project in projects]
        deployment = await Deployment.of_built(room, work.tree, work.servers, builds)
    else:
        deployment = await _check_projects(room, work, projects, history, verdict)
    await _check_app(deployment, work, verdict)
    has_failed = not all(check.ok for check in verdict.checks) or any(it.state == "failed" for it in verdict.proofs)
    if has_failed and (missing := what_is_missing(room.provided, work.tree, room.held_back)):
        verdict.checks = [excuse_check(check, missing) for check in verdict.checks]
        verdict.proofs = [excuse_proof(proof, missing) for proof in verdict.proofs]
    proven = any(proof.state == "held" for proof in verdict.proofs)
    verdict.checks = name_omissions([*verdict.checks, *verdict.omitted], proven=proven)
    if verdict.checks and (examples := example_files(work.tree)):
        note = _("There is no .env, so the values of {files} were used.", files=named(examples.values()))
        verdict.checks[0] = verdict.checks[0].with_note(note)
    return verdict


async def _check_projects(
    room: CleanRoom,
    work: Submission,
    projects: list[Project],
    history: list[list[Project]],
    verdict: Verdict,
) -> Deployment:
    first = {project.key: project for project in history[0]} if history else {}
    add = partial(verdict.add_compared, work.baseline)
    verdict.add(*[await project.check_settings(room) for project in projects])
    await add(*await check_code(room, projects, first, is_new=work.is_new))
    builds = [check for check in verdict.checks if fixable_of(check.name) == "build"]
    deployment = await Deployment.of_built(room, work.tree, work.servers, builds)
    starts = [find_projects(tree) for tree in work.starts]
    suites = Suites(
        room, projects, history, starts, work.intent, work.baseline, room.held_back, room.masked, room.reset_data
    )
    tests = []
    for project in projects:
        tests.append(await suites.check(project))
        verdict.add(tests[-1], await suites.check_unit_tests(project))
    room.announce(_("pages"))
    app = await (deployment.dev() if deployment.has_dev_server else deployment.app())
    loading = asyncio.ensure_future(check_pages(room, app.started))
    for outcome in await asyncio.gather(loading, deployment.plan_ahead(), return_exceptions=True):
        if isinstance(outcome, BaseException):
            raise outcome
    await add(*loading.result())
    await add(*[await check_server(room, server) for server in app.started])
    for project, alone in zip(projects, tests, strict=True):
        # Tests go first, as they may start a server on the app's port. Some expect one to be up instead.
        if app.url and project.key in suites.failed_runs and isinstance(alone, Check) and alone.is_broken:
            again = await suites.check(project)
            app.mark_changed()
            if isinstance(again, Check) and _harm(again) < _harm(alone):
                verdict.checks[verdict.checks.index(alone)] = again
            elif isinstance(again, Check) and again.report == alone.report == "none":  # Either log may show the cause.
                before, after = (clip(run.evidence, EVIDENCE // 2) for run in (alone, again))
                both = "\n".join([before, _("Once more, with the app running:"), after])
                verdict.checks[verdict.checks.index(alone)] = alone.but(evidence=both)
    served = {server.launch.project.key for server in app.started}
    for project in projects:
        if project.key not in served and not project.is_delegated("serve"):
            await add(await project.check_entry(room, first.get(project.key)))
    return deployment


def _harm(tests: Check) -> tuple[bool, bool, int]:
    """Orders the runs of one test suite, the best first. A failure that names no test may stand for all of them."""
    return not tests.ok, tests.is_broken and tests.report == "none", len(tests.findings)


async def _check_app(deployment: Deployment, work: Submission, verdict: Verdict) -> None:
    if verdict.failed("server", "page"):  # The recipe would only repeat that failure.
        verdict.add(*[await deployment.running.run("check", command) for command in work.commands])
        verdict.proofs = [result_of(proof, "failed", _("Not run, as the app does not load.")) for proof in work.proofs]
        return
    place = len(verdict.checks)
    if deployment.has_dev_server:
        await deployment.load()
    app = await deployment.app()
    verdict.add(*[await app.run("check", command) for command in work.commands])
    await _use_app(deployment, work, verdict)
    await deployment.running.note_writes()
    production = deployment.check()
    if isinstance(production, Check) and not production.ok:
        if work.unchanged or verdict.is_broken("server", "page"):  # It says nothing of the work.
            production = NotRun("production", production.project, " ".join(production.notes or production.findings))
        else:
            production = (await work.baseline()).compare(production)
    if isinstance(production, Check):
        verdict.checks[place:place] = [] if work.unchanged else [production]
    else:
        verdict.add(production)


async def _use_app(deployment: Deployment, work: Submission, verdict: Verdict) -> None:
    """The model's commands come last, since they can change anything in the room."""
    app = await deployment.app()
    if flows := [proof for proof in work.proofs if proof.flow]:
        app.room.announce(_("proofs"))
    played = await replay_flows(app, flows, work.seed)
    found = None
    has_page = any(check.name == "page" for check in verdict.checks) or (work.suspects and app.url)
    if has_page and verdict.is_broken("server", "page"):
        verdict.add(NotRun("explore", app.project, _("The app did not load cleanly at the start either.")).as_check())
    elif has_page:
        app.room.announce(_("exploring"))
        found = await explore(
            app,
            project=app.project,
            proofs=_held(played),
            suspects=[app.portable(flow) for flow in work.suspects],
            links_only=bool(app.room.box.options.allow_hosts),
            kinds=work.intent.kinds if work.is_new else (),  # The user's own starter page may be meant to stay.
        )
    leaks = None
    if app.recipe:
        await app.note_writes()
        leaks = None if work.unchanged else await check_leaks(app, work.tree)
        played = await explain_flows(deployment, played, work.seed, partial(replay_flow, seed=work.seed))
        found = found and replace(found, check=await explain_faults(deployment, found))
    verdict.proofs += [result for result, __ in played]
    if found:
        await _add_exploring(found, [visit for __, visit in _held(played)], work, verdict)
    await verdict.add_compared(work.baseline, leaks)
    for proof in work.proofs:
        if proof.command:
            verdict.proofs.append(await _replay_command(deployment, proof, verdict))


async def _replay_command(deployment: Deployment, proof: Proof, verdict: Verdict) -> ProofResult:
    """One that was written for the dev server may ask for that server's own files, or for its port."""
    app = await deployment.app()
    result = await replay_command(app, proof)
    if result.state == "failed" and app.recipe and not proof.for_recipe:
        again = await replay_command(await deployment.dev(), proof)
        if again.state == "held":
            verdict.add(NotRun("production", app.project, _(_OLDER_PROOF, number=proof.requirement)))
            return again
    return result


def _held(played: Sequence[Played]) -> list[tuple[Flow, Visit]]:
    return [(result.flow, visit) for result, visit in played if result.state == "held" and result.flow and visit]


async def _add_exploring(found: Exploration, visits: list[Visit], work: Submission, verdict: Verdict) -> None:
    """`visits` are those of the flows that held."""
    await verdict.add_compared(work.baseline, found.check)
    verdict.untried = untried_of(found.inventory, verdict.proofs, visits)
    is_used = work.commands or found.buttons_with_effect or any(visit.discriminates for visit in visits)
    if found.check.held and found.buttons and not is_used:
        verdict.add(NotRun("buttons", found.check.project, _(_NOTHING_WORKS)).as_check())
    verdict.count_controls(work)


def _added(controls: Sequence[UntriedControl], work: Submission) -> list[UntriedControl]:
    """Those that the work added. In a project that the user brought, its files did not name them before."""
    if work.is_new:
        return list(controls)
    names = {name for control in controls for name in control.names}
    added = _mentioned(names, [work.tree]) - _mentioned(names, work.earlier[:1])
    return [control for control in controls if added.intersection(control.names)]


def _mentioned(names: set[str], trees: Sequence[Tree]) -> set[str]:
    texts = (tree.text(path) for tree in trees if names for path in tree.source().files())
    return {name for text in texts for name in names if name in text}
