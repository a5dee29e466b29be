"""The status that checks and proofs earn, from journals made by hand."""

import pytest

from agent.control.conclusion import best_step, conclude
from agent.core import events
from agent.core.messages import Call, Reply, ToolResult
from agent.core.outcomes import Check
from agent.core.proofs import ProofResult, Requirement
from agent.core.spec import Spec
from agent.core.state import State

PAGE = Check(name="page", status="passed", evidence="")
OWN = Check(name="check", status="passed", evidence="")
SKIPPED = Check(name="tests", status="skipped", evidence="They need a browser.")


def checkpoint(step):
    return events.Checkpointed(id=step + 1, step=step, cause="step", changed=1, paths=["a"])


def state_of(states, checks, *more):
    parts = [Requirement(number=n, text="x", request=1) for n in range(1, len(states) + 1)]
    proofs = [ProofResult(id=n, requirement=n, state=state) for n, state in enumerate(states, 1) if state]
    return State(
        [
            events.Started(spec=Spec(prompt="x"), model="m", settings={}, request="x"),
            checkpoint(0),
            events.Opened(conversation="main", system=""),
            events.Prompted(conversation="main", text="x", by="user"),
            events.RequirementsListed(requirements=parts),
            checkpoint(1),
            events.Checked(checkpoint=2, checks=checks, proofs=proofs),
            *more,
        ]
    )


@pytest.mark.parametrize(
    ("states", "checks", "status", "says"),
    [
        (["held", "held"], [PAGE], "passed", "2 of 2 requirements proven"),
        (["held", "skipped"], [PAGE], "passed", "1 of 2"),
        (["held"], [], "passed", "1 of 1"),
        (["held", "skipped", "skipped"], [PAGE], "unchecked", "skipped 2 of 3"),
        (["held", None], [PAGE], "unchecked", "no proof of requirement 2"),
        (["refused"], [PAGE], "unchecked", "Checks passed: page"),
        ([None], [PAGE, OWN], "passed", "page, check"),
        (["held"], [PAGE, SKIPPED], "unchecked", "They need a browser."),
        ([], [PAGE], "unchecked", "Checks passed: page"),
    ],
)
def test_passed_needs_proofs_or_the_users_own_check(states, checks, status, says):
    finished = conclude(state_of(states, checks))
    assert finished.status == status
    assert says in finished.reason


@pytest.mark.parametrize(
    ("tool", "summary", "ok", "status"),
    [
        ("start_server", "pnpm dev", False, "failed"),
        ("start_server", "pnpm dev", True, "unchecked"),
        ("browse", "/", False, "failed"),
        ("execute_command", "grep TODO notes.md", False, "unchecked"),
    ],
)
def test_with_nothing_to_check_the_last_attempt_to_run_it_counts(tool, summary, ok, status):
    attempt = [
        events.Replied(conversation="main", step=2, reply=Reply(calls=[Call(id="a", name=tool)])),
        events.CallStarted(conversation="main", call_id="a", name=tool, summary=summary),
        events.CallFinished(conversation="main", outcome=ToolResult(call_id="a", text="", ok=ok)),
    ]
    assert conclude(state_of([None], [], *attempt)).status == status


def test_the_best_step_is_named_only_if_a_later_one_did_worse():
    broken, install = PAGE.but(status="failed"), Check(name="install", status="failed", evidence="")
    worse = [checkpoint(2), events.Checked(checkpoint=3, checks=[install])]
    same = [checkpoint(2), events.Checked(checkpoint=3, checks=[OWN, broken])]
    assert best_step(state_of([None], [OWN, broken], *worse)) == 1
    assert best_step(state_of([None], [OWN, broken], *same)) is None
