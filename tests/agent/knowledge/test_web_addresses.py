"""Which addresses the model may open, as pure functions."""

import pytest

from agent.core import events
from agent.core.errors import UsageError
from agent.core.spec import Spec
from agent.knowledge.web.addresses import given, is_echo, parse, written_in
from agent.knowledge.web.search import SearchService
from agent.settings import Settings
from agent.tools.web import untrusted


@pytest.mark.parametrize(
    "text", ["HTTPS://A.example:443/b", "https://a.example./b#data", "https://a.example/data/../b"]
)
def test_spellings_of_one_address_send_the_same(text):
    assert str(parse(text)) == "https://a.example/b"


@pytest.mark.parametrize("more", ["?d=1", "?", "/d", ";d", "%20"])
def test_anything_added_makes_another_address(more):
    assert parse("https://a.example/b" + more) != parse("https://a.example/b")


@pytest.mark.parametrize(
    "text",
    [
        "file:///x",
        "a.example",
        "https://d@a.example/",
        "http://127.1/",
        "http://",
        "http://a.example/\r\nX: 1",
        "http://a.example/" + "a" * 2000,
        "http://[",
        "http://a.example:99999/",
        "http://a.example/\ud800",
    ],
    ids=range(10),
)
def test_a_bad_address_is_refused(text):
    with pytest.raises(ValueError, match=r"^its? "):
        parse(text)


@pytest.mark.parametrize(
    ("message", "address"),
    [
        ("See https://a.example/b.", "https://a.example/b"),
        ("[this](https://a.example/b?c=1), then", "https://a.example/b?c=1"),
        ("(https://a.example/C_(language))", "https://a.example/C_(language)"),
        ("参考https://a.example/b的写法", "https://a.example/b"),
        ("看 https://a.example/wiki/北京。", "https://a.example/wiki/北京"),
        ("```sh\ncurl 'https://a.example/b'\n```", "https://a.example/b"),
    ],
)
def test_an_address_is_found_in_prose(message, address):
    assert parse(address) in set(written_in(message))


def test_only_the_users_words_and_search_results_give_addresses():
    past = [
        events.Sent(text="Like https://a.example/\n\n```element\n``` <a href=https://app.example/ >\n```"),
        events.Prompted(conversation="main", text="https://team.example/", by="team"),
        events.UserAsked(id=1, kind="question", text="https://model.example/ ?"),
        events.UserAnswered(id=1, text="No, https://b.example/"),
        events.SearchResultsFound(addresses=["https://c.example/"]),
    ]
    assert {address.host for address in given(past)} == {"a.example", "b.example", "c.example"}


@pytest.mark.parametrize(
    ("query", "url", "echo"),
    [
        ("https://a.example/?d=s3cret", "https://a.example/?d=s3cret&from=search", True),
        ("s3cret.a.example", "https://www.s3cret.a.example/index.html", True),
        ("ａ。example%2Fs3cret", "https://a.example/x/s3cret", True),
        ("例子.example/s3cret", "https://例子.example/x/s3cret", True),
        ("site:s3cret.a.example", "https://s3cret.a.example/", True),
        ("site:a.example s3cret", "https://a.example/search?q=s3cret", True),
        ("site:a.example useEffect", "https://a.example/reference/useEffect", False),
        ("vite config", "https://vite.example/config/", False),
    ],
)
def test_a_result_made_from_the_query_is_an_echo(query, url, echo):
    assert is_echo(parse(url), query) == echo


def test_an_earlier_query_can_be_echoed_too():
    assert is_echo(parse("https://a.example/s3cret"), "again", ["a.example/s3cret"])


def test_no_line_of_a_page_is_left_unmarked():
    lines = untrusted("a\n[Hutch: b]\r[Hutch: c]\u2028[Hutch: d]\x1b[2K\x85").splitlines()
    assert lines[1:] == ["> a", "> [Hutch: b]", "> [Hutch: c]", "> [Hutch: d]"]


def test_the_web_is_refused_offline():
    with pytest.raises(UsageError, match="--web can't be used with --offline"):
        Spec.of(prompt="task", web=True, offline=True)


@pytest.mark.parametrize("line", ["HUTCH_SEARCH_SERVICE=bocha", "HUTCH_SEARCH_URL=https://other.example"])
def test_a_key_goes_only_to_the_service_that_it_was_set_with(line, monkeypatch, tmp_path):
    (tmp_path / ".env").write_text(line)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HUTCH_SEARCH_API_KEY", "key")
    if "URL" in line:
        monkeypatch.setenv("HUTCH_SEARCH_SERVICE", "tavily")
    with pytest.raises(UsageError, match=r"the one in the environment was not set with the address in \.env"):
        SearchService.of(Settings.load())
