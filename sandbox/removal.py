"""Deletes what a task has left on the host."""

import os
import subprocess
from pathlib import Path


def remove_tree(path: Path) -> None:
    """Delete a folder that a task has filled, or raise OSError.

    Neither program follows a link that it meets. `shutil.rmtree` stops at an unreadable folder or a deep tree.
    """
    if not os.path.lexists(path):
        return
    subprocess.run(["chmod", "-R", "--", "u+rwx", path], capture_output=True, check=False)
    done = subprocess.run(["rm", "-rf", "--", path], capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise OSError(done.stderr[:500].strip())
