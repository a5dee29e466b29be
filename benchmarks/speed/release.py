"""The last release, which several rows compare with."""

import subprocess
import sys
import venv
from pathlib import Path

from platformdirs import user_cache_path

RELEASE = "19f112b"
ROOT = Path(__file__).parents[2]
HUTCH = Path(sys.executable).with_name("hutch")


def released_hutch() -> Path:
    """Its command, installed once in the user's cache, with its image built."""
    home = user_cache_path("hutch") / f"release-{RELEASE}"
    if not (home / "bin/hutch").exists():
        venv.create(home, with_pip=True)
        subprocess.run([home / "bin/pip", "install", "-qq", f"git+file://{ROOT}@{RELEASE}"], check=True)
    subprocess.run([home / "bin/hutch", "build"], capture_output=True, check=True)
    return home / "bin/hutch"
