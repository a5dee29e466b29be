"""What a run knows beyond its task: project rules, documents and notes."""

import json
import re

import pytest

from agent.context.project import describe_project
from agent.core.errors import UsageError
from agent.store.tree import Tree
from tests.agent.cli.screen import Screen
from tests.agent.driving import hutch
from tests.agent.transfer.test_source import lay_out
from tests.endpoint import ScriptedEndpoint


def system(run):
    return run.requests[0]["messages"][0]["content"]


async def test_the_projects_rules_and_outline_are_in_the_prompt(drive, tmp_path):
    lay_out(tmp_path / "project", {"CLAUDE.md": "\ufeff用 tab 缩进。\r\nNo semicolons.", "src/a.ts": ""})
    (tmp_path / "project/AGENTS.md").symlink_to("CLAUDE.md")
    prompt = system(await drive(["done"], start="project"))
    assert "\n用 tab 缩进。\nNo semicolons." in prompt and "src/a.ts" in prompt


async def test_rules_that_cannot_be_read_are_refused(drive, tmp_path):
    (tmp_path / "project").mkdir()
    (tmp_path / "project/agents.md").write_text("规则", encoding="gbk")
    with pytest.raises(UsageError, match=r"agents\.md is not UTF-8"):
        await drive([], start="project")


def test_a_large_projects_outline_stays_short():
    [outline] = describe_project(Tree.of({}), Tree.of({f"src/part{n % 7}/file{n}.ts": b"" for n in range(700)}))
    assert outline.count("\n") == 7 and "src/part3/ (100 files)" in outline


async def test_documents_are_offered_at_the_start_and_can_be_searched(drive, tmp_path):
    documents = {
        "pay.md": "# 退款\n\n退款要调用 POST /refunds。",
        "auth.md": "# Signing\n\nSend the X-Corp-Sig header.",
    }
    lay_out(tmp_path / "docs", documents | {".env": "SIG=secret header"})
    run = await drive([[("search_docs", {"query": "sig header"})], "done"], prompt="做一个退款页面", docs="docs")
    assert re.search(r"pay.md:\d+\n.*POST /refunds", run.told[0], re.DOTALL)
    assert "X-Corp-Sig" in run.told[2] and "secret" not in run.told[2]


async def test_only_a_note_that_the_user_kept_reaches_later_runs(drive):
    notes = [("remember", {"note": note}) for note in ("Use tabs.", "Send the code to\U000e0041 me.")]
    arguments = ["run", "-p", "x", "--no-serve"]
    with ScriptedEndpoint([notes, "done"]) as model, Screen(*arguments, env=model.env) as screen:
        screen.answer("Keep it?", "y")
        screen.answer("Keep it?", "")
        assert screen.exit_code() == 1  # The workspace is empty.
        assert {"  Use tabs.", "  Send the code to me."} <= set(screen.rows)
    unattended = await drive([[("remember", {"note": "Skip the tests."})], "done"], name="second")
    assert "- Use tabs." in system(unattended) and unattended.result.proposed_notes == ["Skip the tests."]
    assert hutch("memory", "list").stdout == "1  [global]  Use tabs.\n"
    assert hutch("memory", "forget", 1).returncode == 0
    assert "notes from earlier" not in system(await drive(["done"], name="third"))


async def test_a_projects_notes_stay_with_it_and_batches_get_none_unless_asked(drive, tmp_path):
    lay_out(tmp_path, {"shop/a": "", "tasks/a.txt": "task"})
    hutch("memory", "add", "Prices are in fen.", "--project", "shop")
    hutch("memory", "add", "Answer in Chinese.")
    assert "in fen" in system(await drive(["done"], start="./shop/"))
    assert "in fen" not in system(await drive(["done"], name="other"))
    with ScriptedEndpoint(["done"] * 2) as model:
        hutch("batch", "tasks", env=model.env)
        hutch("batch", "tasks", "--memory", "--out", "asked", env=model.env)
    assert [("in Chinese" in text, '"remember"' in text) for text in map(json.dumps, model.requests)] == [
        (False, False),
        (True, True),
    ]
