import asyncio

from agent.tools.tool import tool
from sandbox import Sandbox
from tests.agent.driving import sh, write


async def test_mistakes_go_back_to_the_model_as_results(drive):
    calls = [("fly", {}), ("read_file", {"where": "a"}), ("read_file", {"path": "a", "offset": None}), sh("exit 7")]
    run = await drive([calls, [write("a", "x")], "done"])
    unknown, bad, missing, failed = run.told[1:5]
    assert "no tool 'fly'" in unknown and "execute_command" in unknown
    assert "path: Field required" in bad and "read_file(path, offset?, limit?)" in bad
    assert "No such file" in missing
    assert "Exit code 7" in failed
    assert run.result.status == "unchecked"


async def test_a_users_tool_that_fails_on_the_host_does_not_end_the_run(drive):
    @tool(writes=False)
    async def look_up(box: Sandbox) -> str:
        """Asks a service that is down."""
        raise ConnectionRefusedError("the catalogue is down")

    run = await drive([[("look_up", {}), write("a", "x")], "done"], host={"tools": [look_up]})
    assert run.result.status == "unchecked" and "ConnectionRefusedError: the catalogue is down" in run.told[1]


async def test_the_step_limit_ends_a_run(drive):
    run = await drive(lambda request: [sh(f"echo {len(request['messages'])}")], max_steps=3)
    assert (run.result.status, run.result.exit_code, len(run.requests)) == ("limit", 1, 3)


async def test_reads_run_side_by_side_and_writes_keep_their_order(drive):
    together, order = asyncio.Barrier(2), []

    @tool(writes=False)
    async def meet(box: Sandbox) -> str:
        """Returns only when another call is under way too."""
        await asyncio.wait_for(together.wait(), 20)
        order.append("read")
        return "met"

    @tool(writes=True)
    async def mark(box: Sandbox, name: str, delay: float) -> str:
        """Takes its time."""
        await asyncio.sleep(delay)
        order.append(name)
        return name

    calls = [("mark", {"name": "slow", "delay": 0.2}), ("mark", {"name": "quick", "delay": 0}), *[("meet", {})] * 2]
    await drive([[*calls, ("mark", {"name": "last", "delay": 0})], "done"], host={"tools": [meet, mark]})
    assert order == ["slow", "quick", "read", "read", "last"]


async def test_each_request_starts_with_the_one_before(drive):
    run = await drive([[write("a", "1")], [write("b", "2")], "done"])
    first, second, third = run.requests
    assert first["tools"] == third["tools"]
    assert third["messages"][: len(second["messages"])] == second["messages"]
