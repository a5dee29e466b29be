"""How a batch keeps agents apart."""

import csv
from pathlib import Path

import pytest

from agent.batch.attempt import Attempt, Row
from agent.batch.plan import BatchPlan
from agent.batch.summary import write_summary
from agent.batch.task import Task
from agent.core.errors import UsageError
from agent.core.program import Program
from agent.settings import Settings

OTHER = Program(name="other", command=["other"])


def plan(*agents, **flags):
    return BatchPlan([Task(id="a", prompt="A.", hash="h")], Settings(), flags, ["m"], remote=True, agents=agents)


def attempts(*agents):
    return list(plan(*agents).all_attempts(plan(*agents).manifest()))


def test_each_agent_has_its_own_folder_score_column_and_line(tmp_path):
    own, other = attempts(None, OTHER)
    rows = [Row.of(own, "passed", ""), Row.of(other, "failed", "")]
    summary = write_summary(tmp_path, plan(None, OTHER).manifest(), rows, None)
    assert own.name == "a.m.1" != other.name
    assert [(score.label, score.passed) for score in summary.scores] == [("m", 1), ("other with m", 0)]
    assert summary.pending == 0
    assert "<th>other with m</th>" in (tmp_path / "report.html").read_text()
    lines = csv.DictReader((tmp_path / "results.csv").read_text().splitlines())
    assert [(line["agent"], line["model"]) for line in lines] == [("hutch", "m"), ("other", "m")]


def test_what_a_worker_is_sent_holds_the_description():
    assert Attempt.model_validate_json(attempts(OTHER)[0].model_dump_json()).spec.agent == OTHER


def test_a_named_agent_is_added_to_a_stored_batch():
    merged = plan(OTHER).manifest().merged(plan().manifest(), Path(), models_named=True, agents_named=True)
    assert merged.columns == [("hutch", "m"), ("other", "m")]


@pytest.mark.parametrize(
    ("agents", "words"), [([], "the agent was other"), ([Program(name="other", command=["new"])], "has changed")]
)
def test_another_agent_or_description_is_never_mixed_in(agents, words):
    with pytest.raises(UsageError, match=words):
        plan(*agents).manifest().merged(plan(OTHER).manifest(), Path(), models_named=True, agents_named=bool(agents))


def test_two_descriptions_need_two_names():
    with pytest.raises(UsageError, match="Two agents are called other"):
        plan(OTHER, Program(name="other", command=["new"])).manifest()


def test_a_team_is_refused_before_anything_runs():
    with pytest.raises(UsageError, match="--team"):
        plan(None, OTHER, team=True).manifest()


def test_a_task_that_narrows_the_network_gets_no_web():
    tasks = [Task(id="open", prompt="A.", hash="h"), Task(id="closed", prompt="B.", hash="h", hosts=())]
    both = BatchPlan(tasks, Settings(), {"web": True}, ["m"], remote=True)
    assert [attempt.spec.web for attempt in both.all_attempts(both.manifest())] == [True, False]
