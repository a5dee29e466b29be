"""Hutch as it is installed outside its checkout."""

import asyncio
import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters

from sandbox.image import image_tag
from tests.agent.driving import ROOT, prove, write
from tests.agent.service.calling import connected
from tests.agent.transfer.deploy.apps import PROOF, REQUEST, VITE_AND_POSTGRES
from tests.endpoint import ScriptedEndpoint

PAGE = "<!doctype html><h1>Hello</h1>"


def pip(python, *arguments):
    subprocess.run([python, "-m", "pip", *map(str, arguments), "-qq"], check=True, env=os.environ | {"PYTHONPATH": ""})


def build_wheel(folder):
    shutil.copytree(
        ROOT, folder / "source", symlinks=True, ignore=shutil.ignore_patterns(".*", "runs", "batches", "*.egg-info")
    )
    pip(sys.executable, "wheel", "--no-deps", "-w", folder, folder / "source")
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_every_file_and_asks_for_the_same_image(tmp_path):
    with zipfile.ZipFile(build_wheel(tmp_path)) as wheel:
        wheel.extractall("site")
    ours = [path for name in ("agent", "sandbox") for path in (ROOT / name).rglob("*.*") if path.suffix != ".pyc"]
    assert [path for path in ours if not Path("site", path.relative_to(ROOT)).exists()] == []
    script = "import sandbox.image as image; print(image.__file__, image.image_tag())"
    file, theirs = subprocess.check_output([sys.executable, "-c", script], cwd="site", text=True).split()
    assert file.startswith(str(tmp_path)) and theirs == image_tag()


@pytest.fixture(scope="module", params=["wheel", "git"])
def installation(request, tmp_path_factory):
    """The `hutch` of a new venv, and the requirement that adds the MCP extra to it."""
    folder = tmp_path_factory.mktemp("installed")
    subprocess.run([sys.executable, "-m", "venv", folder / "env"], check=True)
    # Older versions of pip take a named git URL only if it has a host.
    url = build_wheel(folder).as_uri() if request.param == "wheel" else f"git+file://localhost{ROOT}"
    pip(folder / "env/bin/python", "install", f"hutch @ {url}")
    return folder / "env/bin/hutch", f"hutch[mcp] @ {url}"


@pytest.fixture
def installed(installation, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)  # It may name the checkout.
    return installation[0]


@pytest.mark.exhaustive
@pytest.mark.timeout(900)
class TestAnInstalledCopy:
    def test_runs_the_demo(self, installed):
        result = subprocess.check_output([installed, "run", "--replay", "demo", "--json"])
        assert json.loads(result)["status"] == "passed"

    def test_checks_a_project(self, installed):
        Path("site").mkdir()
        Path("site/index.html").write_text(PAGE)
        result = subprocess.check_output([installed, "check", "site", "--json"])
        assert json.loads(result)["status"] == "passed"

    def test_builds_and_proves_a_project_with_postgres(self, installed):
        files = [write(path, text) for path, text in VITE_AND_POSTGRES.items()]
        with ScriptedEndpoint([files, [prove(1, *PROOF)], "Done."], proves=True) as model:
            command = [installed, "run", "-p", REQUEST, "--no-tester", "--json"]
            result = json.loads(subprocess.check_output(command, env=os.environ | model.env))
        assert result["status"] == "passed"
        assert {"services", "migrate", "seed", "production"} <= {check["name"] for check in result["checks"]}

    async def test_serves_its_page_and_api(self, installed):
        ui = await asyncio.create_subprocess_exec(installed, "ui", "--port", "0", "--no-open", stdout=subprocess.PIPE)
        try:
            async with connected((await ui.stdout.readline()).decode().strip()) as api:
                await api.get("runs")
                for path in ("/", "/main.js", "/base.css"):
                    async with api.session.get(api.origin + path) as response:
                        assert response.status == 200 and await response.read()
        finally:
            ui.terminate()
            await ui.communicate()

    async def test_is_an_mcp_server_once_it_has_the_extra(self, installed, installation):
        without = await asyncio.to_thread(subprocess.run, [installed, "mcp"], input="", capture_output=True, text=True)
        assert without.returncode == 2 and "hutch[mcp]" in without.stderr
        await asyncio.to_thread(pip, installed.with_name("python"), "install", installation[1])
        async with Client(StdioServerParameters(command=str(installed), args=["mcp"], env=dict(os.environ))) as client:
            assert not (await client.call_tool("write_file", {"path": "index.html", "content": PAGE})).is_error
            verdict = await client.call_tool("check")
        assert verdict.structured_content["status"] == "unchecked"  # No request was stated.
