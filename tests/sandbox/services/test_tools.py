"""The compiler and the newer Pythons, which the host fetches at first need."""

import socket

import pytest

from sandbox import Registry
from sandbox.services.programs import TOOLS

exhaustive = pytest.mark.exhaustive


async def test_each_tool_has_its_launchers_on_the_path(box):
    found = await box.run(f"for tool in {' '.join(TOOLS)}; do command -v $tool; done; ls /opt/hutch/tools")
    assert found.stdout.split() == [*(f"/opt/hutch/tools/{name}/{name}" for name in TOOLS), *sorted(TOOLS)]


async def test_offline_a_tool_that_was_never_fetched_names_the_cause(empty_volume, open_box):
    box = await open_box(programs_volume=empty_volume, registry=Registry(offline=True))
    assert (await box.run("uv venv -q && uv python list && python3 -V")).exit_code == 0
    assert box.packages.unfetched is None
    for command, program in (("g++ a.cc", "GCC 12"), ("uv venv --python '>=3.14' other", "Python 3.14")):
        failed = await box.run(command)
        assert failed.exit_code and f"{program} has not been fetched yet. Run once without --offline." in failed.output
        assert program in box.packages.unfetched.detail


@exhaustive
async def test_a_channel_that_is_down_is_named(empty_volume, open_box):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        channel = f"http://me:hunter2@127.0.0.1:{closed.getsockname()[1]}/conda-forge"
        failed = await (await open_box(programs_volume=empty_volume, conda_channel=channel)).run("cc a.c")
    assert failed.exit_code == 127 and "HUTCH_CONDA_CHANNEL" in failed.output and "hunter2" not in failed.output


@exhaustive
async def test_uv_fetches_only_the_oldest_python_that_suits_and_no_task_can_change_it(empty_volume, open_box):
    box = await open_box(programs_volume=empty_volume)
    ran = await box.run("uv init -q --bare --name a --python '>=3.13' && uv run -q python -V; ls -d /opt/programs/*/")
    prefix = TOOLS["python3.13"].prefix
    assert ran.stdout.startswith("Python 3.13.") and ran.stdout.splitlines()[1:] == [f"{prefix}/"], ran.output
    assert (await box.run(f"touch {prefix}/bin/mine || touch {prefix}/bin/python3.13")).exit_code


@exhaustive
@pytest.mark.parametrize("python", ["3.11", "3.14"])
async def test_a_source_package_is_built_against_the_images_libraries(box, python):
    built = await box.run(
        f"uv venv --python {python} && uv pip install psycopg2 && .venv/bin/python -c 'import ssl, psycopg2'"
    )
    assert built.exit_code == 0, built.output
