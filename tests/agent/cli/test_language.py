"""Hutch's own sentences are in the user's language, and the values that programs read are not."""

import asyncio
import json
import subprocess
import sys
from pathlib import Path

import pytest

from agent.core.language import choose_language
from agent.core.wording import _, current_language, ngettext, using_language
from tests.agent.driving import hutch, prove, write
from tests.agent.report.pages import parse, row, texts, write_gallery
from tests.endpoint import ScriptedEndpoint


@pytest.fixture(autouse=True)
def english_locale(monkeypatch):
    monkeypatch.delenv("LC_ALL", raising=False)
    monkeypatch.delenv("LC_MESSAGES", raising=False)
    monkeypatch.setenv("LANG", "C.UTF-8")


@pytest.mark.parametrize(
    ("setting", "page", "text", "locale", "language"),
    [
        ("en", "zh", "做一个记账本", "zh_CN.UTF-8", "en"),
        ("zh_CN", "en", "Build a blog", "C", "zh"),
        (None, "en-GB,zh;q=0.8", "做一个记账本", "zh_CN.UTF-8", "en"),
        (None, "zh-CN", "Build a blog", "C", "zh"),
        (None, None, "Build a blog", "zh_CN.UTF-8", "zh"),
        (None, "fr", "用 React + TypeScript + Vite 做个博客", "en_US.UTF-8", "zh"),
        (None, None, "Add a button that says 保存", "C", "en"),
        (None, None, "家計簿アプリを作ってください", "C", "en"),
        (None, None, "", "", "en"),
    ],
)
def test_the_setting_decides_then_the_page_then_the_request_or_locale(
    monkeypatch, setting, page, text, locale, language
):
    monkeypatch.setenv("LANG", locale)
    assert choose_language(setting, page, text) == language


async def test_tasks_of_one_process_keep_their_own_languages():
    together = asyncio.Barrier(2)

    async def speak(language):
        with using_language(language):
            await together.wait()
            return await asyncio.to_thread(lambda: [ngettext("{count} step", "{count} steps", n) for n in (1, 1200)])

    assert await asyncio.gather(speak("zh"), speak("en")) == [["1 步", "1,200 步"], ["1 step", "1,200 steps"]]
    assert current_language() == "en"


def test_a_value_is_never_read_as_a_sentence():
    with using_language("zh"):
        assert _("Note: {note}", note="{note} passed") == "备注：{note} passed"


def test_english_help_loads_neither_the_catalogue_nor_the_sandbox():
    imports = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "agent", "--help"], capture_output=True, text=True
    )
    loaded = {line.rpartition("|")[2].strip() for line in imports.stderr.splitlines()}
    assert "typer" in loaded and not loaded & {"babel", "sandbox", "pydantic"}


def test_help_and_errors_follow_the_locale_and_the_setting_in_dotenv():
    assert "列出运行记录" in hutch("--help", env={"LANG": "zh_CN.UTF-8"}).stdout
    Path(".env").write_text("HUTCH_LANGUAGE=zh\n")
    done = hutch("memory", "forget", "7")
    assert (done.returncode, done.stderr) == (2, "hutch: 没有编号为 7 的笔记。用 `hutch memory list` 可以查看编号。\n")


def test_a_gallery_in_chinese_filters_by_the_stored_status(tmp_path):
    with using_language("zh"):
        page = parse(write_gallery(tmp_path, [row("<b>", status="failed")]).read_text())
    assert texts(page, "option[value=failed], .attempt .badge, .attempt b") == ["失败", "<b>", "失败"]


def test_a_chinese_request_gets_a_chinese_verdict_report_and_export():
    replies = [[write("index.html", "<h1>记账本</h1>"), prove(1, command="grep 记账本 index.html")], "做好了。"]
    with ScriptedEndpoint(replies) as endpoint:
        done = hutch("run", "-p", "做一个标题为记账本的页面", "--out", "run", "--json", env=endpoint.env)
    result = json.loads(done.stdout)
    assert (done.returncode, result["status"], result["requirements"][0]["state"]) == (0, "passed", "proven")
    assert {"page", "server"} <= {check["name"] for check in result["checks"]}
    assert f"已通过：{result['reason']}" in done.stderr and not any(map(str.isascii, result["reason"].split("。")[:1]))
    page = parse(Path("run/report.html").read_text())
    assert page.html["lang"] == "zh-CN" and "页面" in texts(page, ".check summary b")
    assert not any(map(str.isascii, texts(page, "h2, nav a, dt, .badge, .check pre")))
    assert not hutch("export", "run", "project").stdout.splitlines()[0].isascii()
