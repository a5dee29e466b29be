"""Decides, from runs of earlier tests and settings, whether today's tests pass because they ask less."""

from collections import Counter

from agent.checks.projects.results import CaseResult, Results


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
