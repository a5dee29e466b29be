import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.context.requirements import MAX_REQUIREMENTS, split_request


@pytest.mark.parametrize(
    ("request_text", "expected"),
    [
        ("Make a counter. add a reset button! Done?", ["Make a counter.", "add a reset button!", "Done?"]),
        ("做一个计数器。要有重置按钮；不要后端！", ["做一个计数器。", "要有重置按钮；", "不要后端！"]),
        ("Add a title\nAdd a footer", ["Add a title", "Add a footer"]),
        ("Never:\n- send mail\n* log keys", ["Never: send mail", "Never: log keys"]),
        ("Build a clock:\n1. ticks\n2) rings", ["Build a clock: ticks", "Build a clock: rings"]),
        ("功能：1、登录2、注册", ["功能：登录", "功能：注册"]),
        ("要求：①登录 ②注册", ["要求：登录", "要求：注册"]),
        ("It can (1) add and (2) remove", ["It can", "add and", "remove"]),
        ("一、用户\n（1）登录\n（2）注册\n二、搜索", ["用户：登录", "用户：注册", "搜索"]),
        ("- Users\n  - log in\n  - log out\n- Search", ["Users: log in", "Users: log out", "Search"]),
        ("| Key | Does |\n|---|---|\n| j | down |\n| k | up |", ["Key | Does: j | down", "Key | Does: k | up"]),
        ("Fix this:\n```\na. b\n- c\n```\nAdd a test.", ["Fix this:\n```\na. b\n- c\n```", "Add a test."]),
        (
            "It crashes.\nTypeError: x is null. See\n    at f (a.js:1:2)\nFix it.",
            ["It crashes.\nTypeError: x is null. See\n    at f (a.js:1:2)", "Fix it."],
        ),
        (
            "Show the number of items that are left in the footer of\nthe list. Keep it.",
            ["Show the number of items that are left in the footer of the list.", "Keep it."],
        ),
    ],
)
def test_a_request_is_cut_into_its_items_and_sentences(request_text, expected):
    assert split_request(request_text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "Use Node.js v20.1, e.g. in main.ts, with 2.5 px from https://example.com/a?b=1.",
        'Show "Saved. Thank you!" in green (not red. Ever) and so on... at once.',
        "显示“已保存。谢谢！”，价格是 1.5 元。",
        "1.5 seconds is the limit",
        "---",
    ],
)
def test_a_stop_that_ends_no_sentence_splits_nothing(text):
    assert split_request(text) == [text]


def test_a_long_specification_is_grouped_by_its_headings():
    sections = [f"## Part {part}\n" + "".join(f"- does {part}-{n}\n" for n in range(5)) for part in range(15)]
    parts = split_request("\n".join(sections))
    assert [part.splitlines()[0] for part in parts] == [f"Part {part}" for part in range(15)]


def test_a_long_specification_keeps_its_items_apart_before_its_prose():
    items = [f"does {n}" for n in range(MAX_REQUIREMENTS - 1)]
    parts = split_request("We are a shop. We sell tea. It is good.\n\n## Features\n- " + "\n- ".join(items))
    assert parts[1:] == [f"Features: {item}" for item in items]


PIECES = ["\n", "\n\n", "\n- ", "\n  - ", "\n1. ", "\n# ", "\n## ", ". ", ":\n", "。", "\n```\n", "\n| ", "\n|--|\n"]


@given(st.lists(st.sampled_from([*PIECES, "\n一、", "\nError: ", "\n---\n", "\n    "]), min_size=1, max_size=120))
def test_no_word_is_lost_and_the_list_stays_short(separators):
    words = [f"word{index}x" for index in range(len(separators))]
    parts = split_request("".join(map("".join, zip(separators, words, strict=True))))
    assert set(re.findall(r"word\d+x", " ".join(parts))) == set(words)
    assert len(parts) <= MAX_REQUIREMENTS
