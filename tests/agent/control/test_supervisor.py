"""Verdicts, repair rounds, limits and long runs."""

import asyncio
import itertools
import json

from tests.agent.driving import prove, sh, write
from tests.endpoint import Raw
from tests.registry import MockRegistry

BROKEN = write("index.html", "<h1>Hi</h1><script>missing()</script>")
OVERFLOW = Raw(400, body={"error": {"code": "context_length_exceeded", "message": "maximum context length is 9000"}})


async def test_a_failure_goes_back_to_the_model_and_its_repair_passes(drive):
    run = await drive(
        [[BROKEN], "done", [write("index.html", "<h1>Hi</h1>"), prove(1, command="grep Hi index.html")], "mended"]
    )
    assert "missing is not defined" in run.told[2]
    assert run.result.status == "passed" and (run.folder / run.result.screenshot).is_file()


async def test_after_three_repair_rounds_the_run_has_failed(drive):
    run = await drive([[write("a", "x")], *["It works."] * 9], checks=["echo no luck; false"])
    assert (run.result.status, run.result.exit_code, len(run.requests)) == ("failed", 1, 5)
    assert "no luck" in run.result.checks[-1].evidence


async def test_an_empty_workspace_fails(drive):
    result = (await drive(["All done!"])).result
    assert result.status == "failed" and "empty" in result.reason


async def test_an_unchanged_project_gets_only_the_users_checks(drive, tmp_path):
    (tmp_path / "project").mkdir()
    (tmp_path / "project/index.html").write_text("<script>missing()</script>")
    assert (await drive(["It is a page."], start="project")).result.status == "unchecked"
    assert (await drive([], checks=["test -f index.html"])).result.status == "passed"


async def test_a_registry_outage_is_an_error_and_a_missing_package_is_not(drive, tmp_path):
    with MockRegistry() as registry:
        settings = {"hutch_npm_registry": registry.url, "cache_dir": tmp_path / "cache"}
        replies = [[sh("echo {} > package.json; pnpm add nothing")]]
        assert (await drive(replies, settings=settings, max_steps=1, name="one")).result.status == "limit"
        registry.fail(401)
        assert (await drive(replies, settings=settings, max_steps=1, name="two")).result.status == "error"


async def test_a_model_that_repeats_a_cycle_is_warned_and_then_stopped(drive):
    edit = ("edit_file", {"path": "a", "old_text": "x", "new_text": "y"})
    cycle = itertools.cycle([[("read_file", {"path": "a"})], [edit], [sh("echo failed in ${RANDOM}ms; false")]])
    run = await drive(lambda _: next(cycle))
    assert sum("same 3 steps" in text for text in run.told) == 1
    assert (run.result.status, len(run.requests)) == ("failed", 15) and "stuck" in run.result.reason
    assert ["temperature" in request for request in run.requests] == [True] * 9 + [False] * 6


async def test_repeats_that_get_somewhere_are_left_alone(drive):
    polls, appends = [[sh("echo >> /tmp/log; wc -l /tmp/log")]] * 10, [[sh("echo >> file")]] * 10
    run = await drive([*polls, *appends, "done"])
    assert run.result.status == "unchecked" and not any("Hutch:" in text for text in run.told)


async def test_the_history_is_compacted_before_the_window_fills(drive):
    steps = [[write(f"{n}.txt", "字" * 600), sh(f"echo step {n}")] for n in range(25)]
    run = await drive([*steps, "done"], prompt="The one task.", settings={"context_window": 10_000})
    assert run.result.status == "unchecked" and 1 <= len(run.events("compacted")) <= 8
    assert max(len(json.dumps(request, ensure_ascii=False).encode()) for request in run.requests) < 30_000
    assert run.told[0] == "The one task." and "write_file 0.txt => Created" in run.told[1]


async def test_an_overflow_is_retried_smaller_with_the_task_and_paired_calls(drive):
    replies = iter([[sh("head -c 5M /dev/zero | tr '\\0' x > big")], [("read_file", {"path": "big"})], "done"])
    run = await drive(lambda request: OVERFLOW if len(json.dumps(request)) > 20_000 else next(replies))
    assert run.result.status == "unchecked" and run.told[0] == "Do the task."
    assert "tail -c" in run.told[-1]


async def test_an_overflow_that_nothing_can_mend_ends_the_run(drive):
    run = await drive(lambda _: OVERFLOW)
    assert (run.result.status, len(run.requests)) == ("failed", 1)


async def test_half_a_call_is_never_run(drive):
    half = {"index": 0, "id": "a", "function": {"name": "write_file", "arguments": '{"path": "a", "content": "ha'}}
    cut = Raw(
        body=f"data: {json.dumps({'choices': [{'delta': {'tool_calls': [half]}, 'finish_reason': 'length'}]})}\n\n"
    )
    run = await drive([[write("a", "whole")], cut, "done"])
    assert (run.folder / "workspace/a").read_text() == "whole" and "cut" in run.told[-1]
    assert run.result.status == "unchecked"


async def test_cost_is_counted_and_limited_and_never_taken_for_zero(drive):
    steps = [[write(str(n), "x")] for n in range(9)]
    priced = await drive(steps, settings={"price_input": 1000, "price_output": 1000}, max_cost=6)
    assert priced.result.status == "limit" and 1 < len(priced.requests) < 4
    assert round(priced.result.usage.cost * 1000) == priced.result.usage.input + priced.result.usage.output
    unknown = (await drive(steps, max_cost=2.5, name="unknown")).result
    assert unknown.usage.cost is None and "HUTCH_PRICE_INPUT" in unknown.reason


async def test_the_time_limit_ends_a_command_and_keeps_its_work(drive, monkeypatch):
    day, limits, real_timeout = 86_400, [], asyncio.timeout

    def timeout(seconds):
        limit = real_timeout(seconds)
        if seconds and day / 2 < seconds <= day:
            limits.append(limit)
        return limit

    def expire_once_written(event):
        if getattr(event, "kind", "") == "output" and limits:
            limits.pop().reschedule(0)

    monkeypatch.setattr(asyncio, "timeout", timeout)
    replies = [[sh("echo x > a; echo written; sleep 300")]]
    run = await drive(replies, max_time=day, host={"on_event": expire_once_written})
    assert run.result.status == "limit" and run.events("checkpointed")[-1].paths == ["a"]


async def test_a_refused_host_is_told_to_the_model_and_the_user(drive):
    run = await drive([[sh("curl -sS https://fonts.test/a > a")], "done"])
    assert "fonts.test:443 was refused" in run.told[2]
    assert run.result.refused_hosts == ["fonts.test"] and not run.events("egress")[0].allowed


async def test_the_model_hears_of_every_refused_host(drive):
    run = await drive([[sh("for n in $(seq 8); do curl -sS https://host$n.test/; done 2>a")], "done"])
    assert run.told[2].count("was refused") == 8


async def test_the_report_shows_the_runs_text_as_text(drive):
    attack = "</pre></title><script>alert(1)</script>"
    run = await drive([[write(attack.replace("/", ""), attack), sh(f"echo '{attack}'")], attack], prompt=attack)
    page = (run.folder / "report.html").read_text()
    assert "<script" not in page and page.count("&lt;script&gt;alert(1)") >= 5
