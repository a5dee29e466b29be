from types import SimpleNamespace

import pytest

from agent.checks.app.replay import echoed_texts, replay_flow, vary
from agent.core.actions import Action, Flow
from agent.core.proofs import Proof
from agent.runtime.browser.report import Visit


def flow(typed, expected):
    return Flow(actions=[Action(action="type", name="Item", value=typed), Action(action="expect", name=expected)])


@pytest.mark.parametrize(
    ("typed", "expected", "now_typed", "now_expected"),
    [
        ("Buy milk", "Buy milk", "Buy milk 23", "Buy milk 23"),
        ("买牛奶", "已添加买牛奶", "买牛奶23", "已添加买牛奶23"),
        ("ann@example.com", "Hi ann@example.com", "ann23@example.com", "Hi ann23@example.com"),
        ("12.50", "12.50", "12.50", "12.50"),
        ("secret", "Welcome", "secret", "Welcome"),
    ],
)
def test_only_free_text_that_is_expected_back_is_varied(typed, expected, now_typed, now_expected):
    given = flow(typed, expected)
    assert vary(given, echoed_texts(given), seed=0) == flow(now_typed, now_expected)


def test_a_text_that_is_counted_stays_a_duplicate_of_what_the_app_has():
    steps = ["type Name: Work", "expect Work", "expect_count heading 'Work': 1", "type Name: Bills", "expect Bills"]
    assert echoed_texts(Flow(actions=steps)) == ("Bills",)


def test_what_comes_before_the_typing_keeps_its_text():
    given = Flow(actions=[Action(action="click", name="Notes"), *flow("Notes", "Notes").actions])
    assert [action.name for action in vary(given, ["Notes"], seed=0).actions] == ["Notes", "Item", "Notes23"]


@pytest.mark.parametrize("text", ["Buy milk", "ann@example.com"])
async def test_a_proof_is_stored_without_the_variation_that_it_was_played_with(text, tmp_path):
    async def play(played, probe):
        return Visit(url="http://localhost/", steps=played.actions, discriminates=True)

    app = SimpleNamespace(portable=lambda given: given, play=play, run_folder=tmp_path)
    proof = Proof(id=1, requirement=1, flow=flow(text, f"Hi {text}"))
    result, _ = await replay_flow(app, proof, seed=0)
    assert (result.varied, result.flow) == ((text,), proof.flow)


def test_a_start_a_visitors_name_and_a_date_are_never_varied():
    start = ["type User: Kim", "remember Kim"]
    own = ["type Name: Ann", "type Day: {today+1}", "type User: Kim", "as Ann", "expect_order Ann | Kim | {today+1}"]
    given = Flow(actions=[*start, *own], start=2)
    assert echoed_texts(given) == ("Ann",)
    played = ["type Name: Ann23", *own[1:4], "expect_order Ann23 | Kim | {today+1}"]
    assert vary(given, ["Ann"], seed=0) == Flow(actions=[*start, *played], start=2)
