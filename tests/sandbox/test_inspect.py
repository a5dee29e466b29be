"""The Inspect provider, against Inspect's own conformance checks and through a real evaluation."""

import asyncio
import json
import os
import subprocess
import sys
import tempfile
import tracemalloc
from pathlib import Path

import anyio
import pytest
from inspect_ai.util import (
    OutputLimitExceededError,
    SandboxEnvironmentSpec,
    SandboxTimeoutError,
    SandboxUnavailableError,
    SandboxUserUnsupportedError,
)
from inspect_ai.util._sandbox import self_check
from inspect_ai.util._sandbox.limits import override_max_exec_output_size, override_max_read_file_size

from sandbox import Limits, container
from sandbox.engine import connect_engine
from sandbox.inspect_provider import HutchConfig, options_from
from sandbox.inspect_provider.environment import HutchEnvironment

NEED_ROOT = {
    "test_exec_as_user": "it adds an account as root, then runs commands as root and as that account",
    "test_read_file_as_user": "it adds an account and gives a file to root, then reads as each",
    "test_write_file_as_user": "it adds an account and gives a file to root, then writes as that account",
}

MOSTLY_ASLEEP = ["test_exec_timeout", "test_exec_timeout_kills_process", "test_exec_timeout_kills_child_processes"]


def conformance_check(name):
    if name not in NEED_ROOT:
        return name
    refused = pytest.mark.xfail(reason=NEED_ROOT[name], raises=SandboxUserUnsupportedError, strict=True)
    return pytest.param(name, marks=refused)


async def start(config=None):
    return (await HutchEnvironment.sample_init("task", config, {}))["default"]


async def finish(environment):
    await HutchEnvironment.sample_cleanup("task", None, {"default": environment}, False)


def exists(container_id):
    return bool(connect_engine().api.containers(all=True, filters={"id": container_id}))


@pytest.fixture(scope="module")
async def shared():
    environment = await start()
    yield environment
    await finish(environment)


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    """Where workspaces go. The shared sandbox is hidden from `task_cleanup`."""
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    monkeypatch.setattr("sandbox.inspect_provider.environment._leases", set())
    return folder


@pytest.mark.parametrize("name", [conformance_check(name) for name in self_check.__all__ if name not in MOSTLY_ASLEEP])
async def test_inspects_conformance_check_passes(shared, name):
    await getattr(self_check, name)(shared)


async def test_inspects_timeout_checks_pass_side_by_side(shared):
    async with asyncio.TaskGroup() as checks:
        for name in MOSTLY_ASLEEP:
            checks.create_task(getattr(self_check, name)(shared))


def test_the_docs_count_the_checks_and_name_those_that_need_root():
    page = (Path(__file__).parents[2] / "docs/library.md").read_text()
    assert f"{len(self_check.__all__) - len(NEED_ROOT)} of the {len(self_check.__all__)}" in page
    assert [name for name in NEED_ROOT if name not in page] == []


async def test_a_flood_of_output_is_refused_with_its_end_in_flat_memory(shared):
    tracemalloc.start()
    try:
        with override_max_exec_output_size(1000), pytest.raises(OutputLimitExceededError) as caught:
            await shared.exec(["sh", "-c", "yes | head -c 40000000; echo end"])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert caught.value.truncated_output == "y\n" * 498 + "end\n"
    assert peak < 5_000_000


async def test_the_output_limit_counts_bytes(shared):
    with override_max_exec_output_size(6):
        assert (await shared.exec(["printf", "中文"])).stdout == "中文"
        with pytest.raises(OutputLimitExceededError):
            await shared.exec(["printf", "中文!"])


async def test_a_file_longer_than_it_claims_is_refused_and_the_sandbox_lives(shared):
    with override_max_read_file_size(10), pytest.raises(OutputLimitExceededError):
        await shared.read_file("/proc/meminfo")
    assert (await shared.exec(["true"])).success


async def test_a_timeout_keeps_the_output_so_far(shared):
    with pytest.raises(SandboxTimeoutError) as caught:
        await shared.exec(["sh", "-c", "echo begun; sleep 60"], timeout=1)
    assert (caught.value.truncated_output, caught.value.reason) == ("begun\n", "command")


@pytest.mark.parametrize(
    ("cmd", "cwd", "code", "said"),
    [
        (["no-such-program"], None, 127, "no-such-program"),
        (["sh", "-c", "/etc/passwd"], None, 126, "Permission denied"),
        (["true"], "nowhere", 126, "nowhere"),
    ],
)
async def test_a_failed_command_is_a_result(shared, cmd, cwd, code, said):
    result = await shared.exec(cmd, cwd=cwd)
    assert (result.success, result.returncode, result.stdout) == (False, code, "")
    assert said in result.stderr


async def test_the_system_is_read_only(shared):
    with pytest.raises(PermissionError, match="Read-only"):
        await shared.write_file("/etc/new", "")


async def test_a_sandbox_has_the_default_limits_and_no_network(shared):
    host = connect_engine().api.inspect_container(shared.box.container_id)["HostConfig"]
    assert (host["NetworkMode"], host["Memory"], shared.box.options.allow_hosts) == ("none", Limits().memory, ())


async def test_a_config_file_sets_limits_and_hosts_and_a_closed_sandbox_is_unavailable(temporary):
    Path("hutch.yaml").write_text("limits: {processes: 77}\nallow_hosts: [example.com]")
    environment = await start("hutch.yaml")
    try:
        assert connect_engine().api.inspect_container(environment.box.container_id)["HostConfig"]["PidsLimit"] == 77
        assert environment.box.options.allow_hosts == ("example.com",)
    finally:
        await finish(environment)
    assert not exists(environment.box.container_id)
    assert list(temporary.iterdir()) == []
    with pytest.raises(SandboxUnavailableError):
        await environment.exec(["true"])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("services: {}", "services"),
        ("limits: {memroy: 1}", "limits.memroy"),
        ("limits: {memory: 0}", "memory must be above 0"),
        ("limits: {cpus: .nan}", "limits.cpus"),
        ("allow_hosts: ['a b']", "not a host to allow"),
        ("limits: [", "line 1"),
    ],
)
async def test_a_bad_config_names_its_cause(text, cause):
    Path("hutch.yaml").write_text(text)
    with pytest.raises(ValueError, match=cause):
        await HutchEnvironment.task_init("task", "hutch.yaml")


def test_a_config_comes_back_from_a_log():
    spec = SandboxEnvironmentSpec("hutch", HutchConfig(limits=Limits(cpus=1), allow_hosts=("example.com",)))
    assert {SandboxEnvironmentSpec.model_validate_json(spec.model_dump_json())} == {spec}


async def test_an_interrupt_during_the_start_leaves_nothing(temporary, monkeypatch):
    loop, launch, launched = asyncio.get_running_loop(), container.launch, []

    def interrupted_launch(*arguments):
        loop.call_soon_threadsafe(scope.cancel)
        launched.extend(launch(*arguments))
        return tuple(launched)

    monkeypatch.setattr(container, "launch", interrupted_launch)
    with anyio.CancelScope() as scope:
        await start()
    await HutchEnvironment.task_cleanup("task", None, True)
    assert scope.cancelled_caught
    assert not exists(launched[0])
    assert list(temporary.iterdir()) == []


async def test_without_clean_up_the_workspace_is_kept_and_named(temporary, capsys):
    environment = await start()
    await environment.write_file("note", "kept")
    await HutchEnvironment.task_cleanup("task", None, False)
    assert (environment.box.workspace / "note").read_text() == "kept"
    assert str(environment.box.workspace) in capsys.readouterr().err
    assert not exists(environment.box.container_id)


REMOVAL = """
import os, pathlib, sys
from sandbox import remove_tree

assert "inspect_ai" not in sys.modules
if os.geteuid() == 0:  # No folder is unreadable to root.
    os.chown(".", 65534, 65534)
    os.setuid(65534)
top = os.open(".", os.O_RDONLY)
os.mkdir("outside")
open("outside/file", "x").close()
os.chmod("outside", 0o500)
os.makedirs("left/locked")
os.symlink("../../outside", "left/locked/link")
os.chdir("left/locked")
for _ in range(1100):
    os.mkdir("deep")
    os.chdir("deep")
os.chdir(top)
os.chmod("left/locked", 0)
remove_tree(pathlib.Path("left"))
"""


def test_removal_takes_unreadable_and_deep_folders_and_follows_no_link(tmp_path):
    subprocess.run([sys.executable, "-c", REMOVAL], check=True)
    assert not (tmp_path / "left").exists()
    assert (tmp_path / "outside/file").exists()
    assert (tmp_path / "outside").stat().st_mode & 0o777 == 0o500


EVALUATION = """
import json, socket, sys

requests = []

def refuse_network(event, arguments):
    if event == "socket.getaddrinfo" or (event == "socket.connect" and arguments[0].family != socket.AF_UNIX):
        requests.append(repr(arguments))
        raise OSError("this test has no network")

sys.addaudithook(refuse_network)

from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import bash

replies = [
    ModelOutput.for_tool_call("mockllm", "bash", {"command": "node -p $(cat a)*$(cat b); pwd"}),
    ModelOutput.from_content("mockllm", "done"),
]
for reply in replies:
    reply.usage = ModelUsage()  # The mock would otherwise download a tokenizer to count.
sample = Sample("Multiply", files={"a": "6"}, setup="echo 7 > b")
task = Task([sample], solver=[use_tools(bash()), generate()], sandbox="hutch")
[log] = eval(task, model=get_model("mockllm/model", custom_outputs=replies), display="none")
assert log.status == "success", log.error
print(json.dumps([[message.text for message in log.samples[0].messages if message.role == "tool"], requests]))
"""


def test_a_scripted_evaluation_finds_the_provider_by_entry_point_and_stays_offline(temporary, tmp_path):
    env = os.environ | {"TMPDIR": str(temporary), "XDG_DATA_HOME": str(tmp_path / "share")}
    done = subprocess.run([sys.executable, "-c", EVALUATION], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == [["42\n/workspace\n"], []]
    assert list(temporary.glob("hutch-inspect-*")) == []


def test_a_token_goes_only_to_a_registry_that_is_named(monkeypatch):
    for name in [name for name in os.environ if name.upper() in ("HUTCH_NPM_REGISTRY", "NPM_CONFIG_REGISTRY")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HUTCH_NPM_TOKEN", "secret")
    with pytest.raises(ValueError, match="needs HUTCH_NPM_REGISTRY"):
        options_from(None)
