"""Hutch as it is installed outside its checkout."""

import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from sandbox.image import image_tag
from tests.agent.driving import ROOT


def pip(python, *arguments):
    subprocess.run([python, "-m", "pip", *map(str, arguments), "-qq"], check=True)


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


@pytest.mark.exhaustive
@pytest.mark.timeout(900)
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_the_demo(tmp_path, source):
    subprocess.run([sys.executable, "-m", "venv", "env"], check=True)
    pip("env/bin/python", "install", build_wheel(tmp_path) if source == "wheel" else f"git+file://{ROOT}")
    result = subprocess.check_output(["env/bin/hutch", "run", "--replay", "demo", "--json"])
    assert json.loads(result)["status"] == "passed"
