import json
from pathlib import Path

from harbor.utils.trajectory_validator import TrajectoryValidator

from agent.core.events import CallFinished, Compacted, Finished, Opened, Prompted, Replied, Started
from agent.core.messages import Call, Prompt, Reply, ToolResult, Usage
from agent.core.spec import Spec
from agent.core.state import State
from agent.report.result import summarize
from agent.report.trajectory import trajectory
from agent.store.folder import RunFolder
from tests.agent.driving import write


def valid(document):
    validator = TrajectoryValidator()
    assert validator.validate(document), validator.get_errors()
    return document


def of(*past):
    state = State(past)
    return valid(json.loads(json.dumps(trajectory(state, summarize(state, RunFolder(Path("run")))), allow_nan=False)))


def start(request="Do it.", model="one", **spec):
    return Started(spec=Spec(prompt="Do it.", **spec), model=model, settings={}, request=request)


def opening(role="main"):
    return Opened(conversation=role, system="Rules."), Prompted(conversation=role, text="Do it.", by="user")


def reply(*ids, role="main", **fields):
    calls = [Call(id=id, name="read_file", arguments={"path": id}) for id in ids]
    return Replied(conversation=role, step=1, reply=Reply(text="On it.", calls=calls, **fields))


def outcome(id, text, role="main"):
    return CallFinished(conversation=role, outcome=ToolResult(call_id=id, text=text))


def observed(step):
    return [(item["source_call_id"], item["content"]) for item in step["observation"]["results"]]


def test_steps_carry_calls_observations_and_metrics():
    usage = Usage(input=10, cached=4, output=2, cost=0.5)
    nudge = Prompted(conversation="main", text="The build fails.", by="hutch")
    run = of(start(), *opening(), reply("a", usage=usage), outcome("a", "text"), nudge, reply(usage=usage))
    assert [step["source"] for step in run["steps"]] == ["system", "user", "agent", "system", "agent"]
    step = run["steps"][2]
    assert step["tool_calls"] == [{"tool_call_id": "a", "function_name": "read_file", "arguments": {"path": "a"}}]
    assert observed(step) == [("a", "text")] and step["extra"] == {"role": "main"}
    assert step["metrics"] == {"prompt_tokens": 10, "cached_tokens": 4, "completion_tokens": 2, "cost_usd": 0.5}
    assert (run["schema_version"], run["final_metrics"]["total_cost_usd"]) == ("ATIF-v1.8", 1)


def test_an_unknown_cost_is_left_out():
    run = of(start(), *opening(), reply(usage=Usage(input=1, cost=1)), reply(usage=Usage(input=1)))
    assert "cost_usd" not in run["steps"][-1]["metrics"] and "total_cost_usd" not in run["final_metrics"]


def test_an_unanswered_call_is_named_until_a_resume_answers_it():
    past = [start(), *opening(), reply("a", "b"), outcome("a", "first")]
    assert of(*past)["steps"][2]["extra"]["unanswered"] == ["b"]
    steps = of(*past, start(None, model="two"), outcome("b", "second"), reply())["steps"]
    assert observed(steps[2]) == [("a", "first"), ("b", "second")] and "unanswered" not in steps[2]["extra"]
    assert (steps[2]["model_name"], steps[3]["extra"]["kind"], steps[4]["model_name"]) == ("one", "resume", "two")


def test_conversations_that_share_a_call_id_keep_their_own_results():
    calls = [reply("a"), reply("a", role="tester"), outcome("a", "mine"), outcome("a", "theirs", "tester")]
    steps = of(start(), *opening(), *opening("tester"), *calls)["steps"][-2:]
    assert [(step["extra"]["role"], observed(step)) for step in steps] == [
        ("main", [("a", "mine")]),
        ("tester", [("a", "theirs")]),
    ]


def test_compaction_keeps_earlier_steps_and_no_provider_payload_is_written():
    said = reply(payload={"state": "opaque"})
    run = of(start(), *opening(), said, Compacted(conversation="main", messages=[Prompt(text="Digest"), said.reply]))
    assert [item["text"] for item in run["steps"][3]["extra"]["messages"]] == ["Digest", "On it."]
    assert "opaque" not in json.dumps(run)


def test_only_a_scripted_run_is_labelled_as_one():
    scripted, real = (of(start(replay=replay), *opening(), reply()) for replay in ("script.jsonl", None))
    assert "scripted" in scripted["notes"] and scripted["extra"]["scripted"]
    assert scripted["steps"][-1]["extra"]["scripted"]
    assert "notes" not in real and not real["extra"]["scripted"]


def test_a_run_that_failed_before_its_first_prompt_is_valid():
    failure = Finished(status="error", reason="No engine.")
    [step] = of(start(), failure)["steps"]
    assert (step["source"], step["message"], step["extra"]) == ("user", "Do it.", {"delivered": False})
    assert [step["message"] for step in of(start(None), failure)["steps"]] == ["No engine."]


async def test_a_real_run_writes_a_valid_trajectory(drive):
    run = await drive([[write("a.txt", "你好")], "Done."])
    steps = valid(json.loads((run.folder / "trajectory.json").read_text()))["steps"]
    assert [step["source"] for step in steps[:4]] == ["system", "user", "system", "agent"]
    assert steps[3]["tool_calls"][0]["arguments"] == {"path": "a.txt", "content": "你好"}
    assert observed(steps[3])[0][1] in run.told
