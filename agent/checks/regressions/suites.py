"""The `tests` check. A test script that exits with 0 passes only if its tests ran, and ask as much as before.

A changed suite runs twice, or four times if a starting test fails on the new code, and once more for each earlier
setup.
"""

import re
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager

from agent.checks.projects.ecosystems import MANIFESTS
from agent.checks.projects.project import Project
from agent.checks.projects.results import CaseResult, Results, labels
from agent.checks.projects.running import TIMED_OUT, CheckContext, NotRun, first_of, named
from agent.checks.projects.swapping import CannotSwap, files_read, forget_reads, swapped
from agent.checks.regressions.baseline import LazyBaseline, no_baseline
from agent.checks.regressions.weakening import judge_removal
from agent.core.outcomes import Check
from agent.core.plan import Intent, Removable
from agent.core.wording import _, listed
from agent.store.example_env import example_files
from agent.store.tree import Tree
from sandbox import in_generated

_MOST_SETUPS = 3
_MOST_HELD_BACK = 100
_NOT_CODE = re.compile(rf"(^|/)({'|'.join(map(re.escape, MANIFESTS))}|README[^/]*|CHANGELOG[^/]*)$")


class Suites:
    """`history` holds the projects at each earlier round, and `starts` those that the user's requests started from.

    The model may change the tests that it wrote for this request, but not stop running them.
    """

    def __init__(
        self,
        context: CheckContext,
        projects: Sequence[Project],
        history: Sequence[Sequence[Project]],
        starts: Sequence[Sequence[Project]],
        intent: Intent,
        baseline: LazyBaseline = no_baseline,
        held_back: Sequence[str] = (),
        masked: Sequence[str] = (),
        reset_data: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        self._reset_data = reset_data
        self._context, self._projects, self._intent, self._baseline = context, projects, intent, baseline
        self._history, self._starts, self._held_back, self._masked = history, starts, held_back, masked
        self._ran: dict[tuple[str, str], Results] = {}
        self._stopped_early: set[tuple[str, str]] = set()
        self.failed_runs: set[tuple[str, str]] = set()
        """The projects whose test command itself failed, in its time."""

    async def check(self, project: Project) -> Check | NotRun | None:
        command = project.command("tests")
        if not command:
            return self._without_script(project)
        earlier = [old for projects in self._history for old in projects if old.key == project.key]
        same_setup = all(old.tests.setup == project.tests.setup for old in earlier)
        if same_setup and project.is_delegated("tests") and self._ran_above(project):
            return None
        return await self._check(project, command, earlier)

    async def check_unit_tests(self, project: Project) -> Check | NotRun | None:
        """Where the test command stopped before any test, as for want of a browser or a database."""
        command = project.tests.unit_command
        return await self._check(project, command, ()) if command and project.key in self._stopped_early else None

    async def _run(self, project: Project, command: str) -> tuple[Check, Results]:
        """No run meets the rows of another, unless the app is up, which would lose its connections."""
        if self._reset_data and self._ran and not self._context.jobs.running():
            await self._reset_data()
        if paths := self._hidden(project, self._masked):
            await forget_reads(self._context, paths)
        return await project.tests.run(self._context, command)

    def _hidden(self, project: Project, masked: Sequence[str]) -> list[str]:
        return [*(path for path in self._held_back if path not in project.tree.entries), *masked][:_MOST_HELD_BACK]

    async def _check(self, project: Project, command: str, earlier: Sequence[Project]) -> Check | NotRun:
        check, results = await self._run(project, command)
        self._ran[project.key] = results
        if not check.ok:
            if not results.ran:
                self._stopped_early.add(project.key)
            explained = project.tests.explain(check, results)
            if isinstance(explained, NotRun) or explained.ok:
                return explained
            if TIMED_OUT in check.findings:
                return (await self._baseline()).compare(check)
            self.failed_runs.add(project.key)
            check = await self._without_held_back(project, check, results) or (await self._baseline()).compare(check)
            if not check.ok or not (results.ran or results.other_runner):
                return check
        starts = [old for projects in self._starts for old in projects if old.key == project.key]
        review = _Review(self._context, self._run, project, command, check, results, self._intent)
        review.early_exits(starts[0] if starts else None)
        try:
            await review.earlier_setups(earlier, self._tested_apart(project))
            if len(starts) > 1:
                # The user has heard of an earlier request's doubtful tests. New work on the code is not held to them.
                await review.starting_tests(starts[0], lenient=bool(_changed_code(starts[-1], project)))
            if starts:
                await review.starting_tests(starts[-1])
        except CannotSwap as error:
            review.skip(_("The tests could not be compared with the earlier ones: {error}.", error=error))
        if review.check.ok and not (results.ran or results.other_runner or self._tested_apart(project)):
            if not project.tests.live_files():
                return NotRun(
                    "tests", project.folder, _("`{command}` succeeded, but no test was seen to run.", command=command)
                )
            review.nothing_ran(earlier)
        return review.check

    async def _without_held_back(self, project: Project, check: Check, results: Results) -> Check | None:
        """The failed check as a skipped one, if the tests read a file that Hutch held back and nothing else fails.

        They run again with a blank in an absent file's place. A test needs the file if that changes how it fails. If it
        changes nothing, as with a blank `.env`, any test may need it, but for those that failed only after the work.
        """
        # The starting project had its secrets masked too, so where that was checked, the comparison decides.
        masked = self._masked if self._masked and not (await self._baseline()).checks else ()
        paths = self._hidden(project, masked)
        if not paths or not check.command:
            return None
        probe, again = check, results
        if blank := dict.fromkeys(set(paths) - set(masked) - example_files(project.tree).keys(), b"\n"):
            try:
                async with swapped(self._context, Tree.of(blank), blank):
                    probe, again = await self._run(project, check.command)
                    read = await files_read(self._context, paths)
            except CannotSwap:
                return None
        else:
            read = await files_read(self._context, paths)
        if not read:
            return None
        baseline = await self._baseline()
        same = [case.label for case in results.failed if _outcome(again.cases.get(case.label)) == _outcome(case)]
        if probe.ok or len(same) < len(results.failed):
            fails_anyway = bool(same) and not baseline.compare(check.but(findings=same)).ok
        else:
            old = baseline.old_failure(check)
            fails_anyway = bool(baseline.checks) and not (old and set(same) <= set(old.findings))
        reason = _(
            "The tests fail, and they read {files}, which Hutch held back or masked. `--include` copies such a file.",
            files=named(read),
        )
        return None if fails_anyway else check.but(status="skipped", evidence=f"{reason}\n{check.evidence}")

    def _without_script(self, project: Project) -> Check | NotRun | None:
        if self._ran_above(project) or not (files := project.tests.live_files()):
            return project.name_hidden_failure("tests")
        if hidden := project.name_hidden_failure("tests"):
            return hidden.as_check()
        return NotRun("tests", project.folder, _("No test script runs {files}.", files=listed(files[:5])[:500]))

    def _ran_above(self, project: Project) -> bool:
        own = {project.path(name) for name in project.files}
        runs = [self._ran[above.key] for above in project.ancestors() if above.key in self._ran]
        return any(case.file in own for results in runs for case in results.ran)

    def _tested_apart(self, project: Project) -> set[str]:
        """The files of the projects inside this one that have a test script of their own."""
        inside = [other for other in self._projects if other.is_inside(project)]
        return {other.path(name) for other in inside if other.script("tests") for name in other.files}


class _Review:
    """Looks into one run with no new failure, and amends its check."""

    def __init__(
        self,
        context: CheckContext,
        run: Callable[[Project, str], Awaitable[tuple[Check, Results]]],
        project: Project,
        command: str,
        check: Check,
        results: Results,
        intent: Intent,
    ) -> None:
        self.check, self._run_tests = check, run
        self._context, self._project, self._command = context, project, command
        self._intent, self._old_failures = intent, set(check.findings)
        self._results = results.without(self._old_failures)

    async def _run(self, project: Project, command: str) -> tuple[Check, Results]:
        """The tests that failed at the start, and fail today, say nothing of the work."""
        check, results = await self._run_tests(project, command)
        rest = results.without(self._old_failures)
        return check.but(status="passed") if results.failed and not rest.failed else check, rest

    def fail(self, reason: str) -> None:
        self.check = self.check.but(status="failed", evidence=reason)

    def skip(self, reason: str) -> None:
        if self.check.status in ("failed", "skipped"):
            self.note(reason)
        else:
            self.check = self.check.but(status="skipped", evidence=reason)

    def note(self, text: str) -> None:
        self.check = self.check.with_note(text)

    def removed(self, loss: str, kind: Removable = "tests") -> None:
        status, text = judge_removal(loss, self._intent, kind)
        {"passed": self.note, "skipped": self.skip, "failed": self.fail}[status](text)

    def early_exits(self, start: Project | None) -> None:
        for path in dict.fromkeys(self._results.ended_by):
            reason = _("{path} ended the test process with exit code 0, before the tests were over.", path=path)
            if start and start.tree.entries.get(path) == self._project.tree.entries.get(path):
                self.skip(reason)
            else:
                self.fail(_("{reason} Code that tests import must not call process.exit().", reason=reason))

    def nothing_ran(self, earlier: Sequence[Project]) -> None:
        reason = _(
            "`{command}` ran none of the tests in {files}.",
            command=self._command,
            files=listed(self._project.tests.live_files()[:5])[:500],
        )
        changed = any(old.tests.names_runner and old.tests.setup != self._project.tests.setup for old in earlier)
        if changed:
            self.removed(_("{reason} The test script was changed.", reason=reason))
        if self.check.held:  # Even where that was allowed, no test has passed.
            self.skip(reason)

    async def earlier_setups(self, earlier: Sequence[Project], tested_apart: set[str]) -> None:
        """Run today's tests with each earlier test script and runner configuration."""
        setups = {old.tests.setup: old for old in earlier if old.script("tests")}
        setups.pop(self._project.tests.setup, None)
        for old in list(setups.values())[:_MOST_SETUPS]:
            configs = [path for path in _changed(old, self._project) if old.tests.is_runner_config(path)]
            files = {path: data for path in configs if (data := old.tree.read(path)) is not None}
            files |= self._project.tests.manifests_with_setup(old)
            command = old.command("tests") or self._command
            async with swapped(self._context, Tree.of(files), {*configs, *files}):
                __, before = await self._run(old, command)
            lost = [case for case in no_longer_run(before, self._results) if case.file not in tested_apart]
            if lost:
                self.removed(
                    _(
                        "These tests no longer run, since the test script or its configuration was changed: {tests}.",
                        tests=labels(lost),
                    )
                )
                return
            if fixed := [case for case in before.failed if self._results.state(case) == "passed"]:
                say = self.note if _changed_code(old, self._project) else self.skip
                say(
                    _(
                        "These tests pass only since the test script or its configuration changed: {tests}.",
                        tests=labels(fixed),
                    )
                )

    async def starting_tests(self, start: Project, *, lenient: bool = False) -> None:
        """Run the starting tests on today's code and, if they fail, today's tests on the starting code."""
        paths = [path for path in _changed(start, self._project) if start.tests.is_material(path)]
        if not (self.check.ok and paths) or not any(start.tests.is_material(path) for path in start.source.entries):
            return
        edited = [path for path in paths if path in start.tree.entries]
        if edited:
            self.note(_("Starting tests were changed: {files}.", files=first_of(edited, 10)))
        async with swapped(self._context, start.tree, paths):
            check, starting = await self._run(self._project, self._command)
        # TypeScript tests may not load without the compiler, which goes when a project is converted to JavaScript.
        loaded = {case.file for case in starting.ran if case.name or case.state == "passed"}
        converted = {old: new for old, new in _converted(start, self._project).items() if old not in loaded}
        if converted and self._is_declared("types"):
            self.removed(
                _("These tests are JavaScript now, and were not compared: {tests}.", tests=named(converted)), "types"
            )
            if not (paths := [path for path in paths if path not in {*converted, *converted.values()}]):
                return
            async with swapped(self._context, start.tree, paths):
                check, starting = await self._run(self._project, self._command)
        gone = no_longer_run(starting, self._results)
        if silenced := [case for case in gone if case.file not in paths]:
            self.removed(
                _("These tests no longer run, since another test file was changed: {tests}.", tests=labels(silenced))
            )
        elif dropped := [case for case in gone if case.state == "passed"]:
            self.note(_("These starting tests still hold, but no longer run: {tests}.", tests=labels(dropped)))
        if check.ok or not self.check.ok:
            return
        code = _changed_code(start, self._project)
        old_check, on_old_code, at_start = self.check, self._results, starting
        if code:
            async with self._starting_code(start, code):
                old_check, on_old_code = await self._run(self._project, self._command)
                async with swapped(self._context, start.tree, paths):
                    __, at_start = await self._run(self._project, self._command)
        doubt = self.note if lenient else self.skip
        if starting.failed:
            self._judge(starting, unexplained(starting, self._results, on_old_code, at_start), bool(code), doubt)
        elif edited and old_check.ok:  # The runner names no tests, so they are judged as one.
            doubt(_("The starting tests fail on this code, and the changed ones also pass on the starting code."))

    def _judge(
        self, starting: Results, doubtful: list[CaseResult], code_changed: bool, doubt: Callable[[str], None]
    ) -> None:
        if updated := [case for case in starting.failed if case not in doubtful]:
            self.note(_("These starting tests were updated for a change of behaviour: {tests}.", tests=labels(updated)))
        if loosened := [case for case in doubtful if self._results.state(case) == "passed"]:
            doubt(
                _(
                    "These starting tests fail on this code, and pass only because they were changed: {tests}.",
                    tests=labels(loosened),
                )
            )
        if deleted := [case for case in doubtful if self._results.state(case) != "passed"]:
            reason = _(
                "These starting tests fail on this code, and were deleted or renamed: {tests}.", tests=labels(deleted)
            )
            may_be_replaced = code_changed or {case.label for case in self._results.ran} - starting.cases.keys()
            if may_be_replaced and not self._is_declared("tests"):
                doubt(reason)
            else:
                self.removed(reason)

    def _is_declared(self, kind: Removable) -> bool:
        return kind in self._intent.allowed or kind in self._intent.claimed

    @asynccontextmanager
    async def _starting_code(self, start: Project, code: list[str]) -> AsyncIterator[None]:
        """Tests may import what the build makes, so each version of the code is built."""
        async with swapped(self._context, start.tree, code):
            await self._project.check_build(self._context)
            yield
        await self._project.check_build(self._context)


def _changed(old: Project, new: Project, *, anywhere: bool = False) -> list[str]:
    before, after = old.source.entries, new.source.entries
    inside = "" if anywhere or new.folder == "." else f"{new.folder}/"
    paths = (path for path in sorted({*before, *after}) if path.startswith(inside) and not in_generated(path))
    return [path for path in paths if before.get(path) != after.get(path)]


def _outcome(case: CaseResult | None) -> tuple[str, str] | None:
    return (case.state, case.message.partition("\n")[0]) if case else None


def _converted(old: Project, new: Project) -> dict[str, str]:
    """The TypeScript test files that are gone, each with the JavaScript file in its place."""
    names = {name: re.sub(r"\.([cm]?)ts(x?)$", r".\1js\2", name) for name in old.tests.cases() if not new.has(name)}
    return {old.path(before): new.path(now) for before, now in names.items() if new.has(now)}


def _changed_code(old: Project, new: Project) -> list[str]:
    """Code in other projects counts too, as tests may import it."""
    return [
        path
        for path in _changed(old, new, anywhere=True)
        if not (old.tests.is_material(path) or old.tests.is_runner_config(path) or _NOT_CODE.search(path))
    ]


def no_longer_run(before: Results, now: Results) -> list[CaseResult]:
    """The tests of each file in which fewer run now. Names alone would not do: some hold a date or a random value."""
    fewer = Counter(case.file for case in before.ran) - Counter(case.file for case in now.ran)
    return [case for case in before.ran if case.file in fewer and now.state(case) in (None, "skipped")]


def unexplained(starting: Results, now: Results, on_old_code: Results, at_start: Results) -> list[CaseResult]:
    """The starting tests that fail on today's code, where no test shows that the behaviour was meant to change.

    A test that was updated for a new behaviour fails on the old code. One that was only loosened passes there too.
    One that failed `at_start` never described the old behaviour: it asked for work that is still not done.
    """
    telling = [case for case in now.ran if _fails(case, on_old_code)]
    labels, files = {case.label for case in telling}, {case.file for case in now.ran}
    added = Counter(case.file for case in telling if case.label not in starting.cases)
    left = []
    for case in starting.failed:
        if now.state(case) == "passed":
            explained = case.label in labels
        else:  # It may go by another name now, and in another file if its own is gone.
            explained = bool(added[case.file] if case.file in files else added)
        if not explained or at_start.state(case) == "failed":
            left.append(case)
    return left


def _fails(case: CaseResult, results: Results) -> bool:
    """A test that is not reported may be in a file that could not be loaded, or that is new to the test script."""
    return results.state(case) in ("failed", None)
