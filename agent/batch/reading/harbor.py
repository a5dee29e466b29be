"""Tells a task that needs Harbor's own set-up. Run without it, such a task would get a grade that means nothing."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

ADVICE = "Run it with Harbor, or port it: see docs/tasks.md."

_SCRIPT_BYTES = 1 << 20
_REWARDS = "/logs/verifier"
# The keys of task.toml that change what the model is given, or how it is graded.
_KEYS = {
    "environment": ("docker_image", "workdir", "env", "gpus", "tpu", "mcp_servers", "skills_dir", "healthcheck"),
    "verifier": ("env", "environment", "collect"),
    "solution": ("env",),
}


def needs_of_files(folder: Path) -> Iterator[str]:
    if (environment := folder / "environment").is_dir() and any(environment.iterdir()):
        yield "it builds its own image from environment/, and Hutch runs every task in one image"
    if (script := folder / "tests/test.sh").is_file():
        with script.open("rb") as file:
            lines = file.read(_SCRIPT_BYTES).splitlines()
        if any(_REWARDS.encode() in line and not line.lstrip().startswith(b"#") for line in lines):
            yield f"its test.sh writes a reward to {_REWARDS}, and Hutch grades by the exit code"


def unsupported_keys(config: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Each table and key that is set, and that Hutch can't follow."""
    if config.get("steps"):
        yield "", "steps"
    for table, keys in _KEYS.items():
        if isinstance(values := config.get(table), dict):
            yield from ((table, key) for key in keys if values.get(key) and values[key] != "/workspace")
