import pytest

from agent.checks.variation import echoed_texts, vary
from agent.proofs import Action, Flow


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


def test_what_comes_before_the_typing_keeps_its_text():
    given = Flow(actions=[Action(action="click", name="Notes"), *flow("Notes", "Notes").actions])
    assert [action.name for action in vary(given, ["Notes"], seed=0).actions] == ["Notes", "Item", "Notes23"]
