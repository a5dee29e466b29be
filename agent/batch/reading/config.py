"""`task.toml`, in Harbor's names, and what tells a task that needs Harbor's own set-up to get a meaningful grade."""

import difflib
import os
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, ConfigDict, Field, ValidationError

from agent.batch.reading.problems import Problems
from agent.core.errors import UsageError
from agent.core.messages import Value
from agent.core.wording import N_, _, listed
from agent.store.textfile import read_text
from sandbox import HostRule

MAX_CONFIG_BYTES = 100_000

# The keys that Harbor 0.26 reads, plus max_steps and max_cost. Those that Hutch doesn't use are ignored,
# unless the task's meaning depends on them.
KEYS = {
    "": "schema_version version task metadata verifier agent environment solution source steps artifacts "
    "multi_step_reward_strategy",
    "task": "name version description authors keywords",
    "agent": "timeout_sec max_steps max_cost user network_mode allowed_hosts",
    "verifier": "timeout_sec env user environment_mode environment collect network_mode allowed_hosts",
    "environment": "network_mode allowed_hosts allow_internet build_timeout_sec docker_image os cpus memory memory_mb "
    "storage storage_mb gpus gpu_types tpu mcp_servers env skills_dir healthcheck workdir",
    "solution": "env",
}

Positive = Annotated[float, Field(gt=0)]


class _Table(Value):
    model_config = ConfigDict(strict=True, allow_inf_nan=False)


class _Network(_Table):
    network_mode: Literal["no-network", "public", "allowlist"] | None = None
    allowed_hosts: list[Annotated[str, AfterValidator(lambda text: str(HostRule.parse(text.strip())))]] | None = None
    allow_internet: bool = True

    @property
    def hosts(self) -> tuple[str, ...] | None:
        if self.network_mode == "no-network" or not self.allow_internet:
            return ()
        if self.allowed_hosts is None and self.network_mode != "allowlist":
            return None
        return tuple(sorted(set(self.allowed_hosts or ())))


class _Agent(_Network):
    timeout_sec: Positive | None = None
    max_steps: Annotated[int, Field(ge=1)] | None = None
    max_cost: Positive | None = None


class _Verifier(_Table):
    timeout_sec: Positive | None = None


class _Config(_Table):
    agent: _Agent = Field(default_factory=_Agent)
    verifier: _Verifier = Field(default_factory=_Verifier)
    environment: _Network = Field(default_factory=_Network)


def read_config(path: Path, problems: Problems) -> dict[str, Any]:
    """The fields of a Task that the file sets, if there is one."""
    if not os.path.lexists(path):
        return {}
    with problems.at(path):
        if not path.is_file():
            raise UsageError(_("{path} is not a file. Replace it with one.", path=path))
        text = read_text(path, MAX_CONFIG_BYTES)
        try:
            data = tomllib.loads(text)
        except (ValueError, RecursionError) as error:
            raise UsageError(_("{path} is not valid TOML: {error}.", path=path, error=error)) from None
        for table, key in _unknown(data):
            problems.add(
                _where(path, text, table, key),
                _("unknown key {key!r}. {advice}", key=key[:60], advice=_advice(table, key)),
            )
        for table, key in _unsupported_keys(data):
            problems.add(
                _where(path, text, table, key),
                _("Hutch can't follow {key}. {advice}", key=key, advice=_(HARBOR_ADVICE)),
            )
        try:
            return _fields(_Config.model_validate(data))
        except ValidationError as error:
            for detail in error.errors():
                table, key = ("", *map(str, detail["loc"][:2]))[-2:]
                cause = _("it must be a table") if detail["type"] == "model_type" else detail["msg"]
                cause = cause.removeprefix("Value error, ").removesuffix(".")
                problems.add(_where(path, text, table, key), _("bad {key}: {cause}.", key=key, cause=cause))
    return {}


def _fields(config: _Config) -> dict[str, Any]:
    agent = config.agent
    fields = {
        "max_time": agent.timeout_sec,
        "max_steps": agent.max_steps,
        "max_cost": agent.max_cost,
        "grading_time": config.verifier.timeout_sec,
        "hosts": config.environment.hosts if agent.hosts is None else agent.hosts,
    }
    return {name: value for name, value in fields.items() if value is not None}


def _unknown(data: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for table, known in KEYS.items():
        if isinstance(values := data.get(table) if table else data, dict):
            yield from ((table, key) for key in values if key not in known.split())


def _advice(table: str, key: str) -> str:
    if tables := [f"[{name}]" for name, known in KEYS.items() if name and key in known.split()]:
        return _("It belongs under {names}.", names=listed(tables))
    nearest = difflib.get_close_matches(key.lower(), KEYS[table].split(), 1)
    return (
        _("Did you mean {nearest}?", nearest=nearest[0]) if nearest else _("Keys of your own belong under [metadata].")
    )


def _where(path: Path, text: str, table: str, key: str) -> str:
    """tomllib keeps no positions, so the key's line is searched for after its table's heading."""
    heading = re.search(rf"(?m)^[ \t]*\[[ \t]*{table}[ \t]*\]", text) if table else None
    pattern = re.compile(rf"""(?m)^[^#\n]*?(?<![\w-]){re.escape(key)}["']?[ \t]*[=.\]]""")
    found = pattern.search(text, heading.end() if heading else 0)
    line = text.count("\n", 0, found.start()) + 1 if found else None
    return _("{path}, line {line}", path=path, line=line) if line else str(path)


HARBOR_ADVICE = N_("Run it with Harbor, or port it: see docs/tasks.md.")

_SCRIPT_BYTES = 1 << 20
_REWARDS = "/logs/verifier"
# The keys of task.toml that change what the model is given, or how it is graded.
_HARBOR_ONLY = {
    "environment": ("docker_image", "workdir", "env", "gpus", "tpu", "mcp_servers", "skills_dir", "healthcheck"),
    "verifier": ("env", "environment", "collect"),
    "solution": ("env",),
}


def harbor_needs(folder: Path) -> Iterator[str]:
    if (environment := folder / "environment").is_dir() and any(environment.iterdir()):
        yield _("it builds its own image from environment/, and Hutch runs every task in one image")
    if (script := folder / "tests/test.sh").is_file():
        with script.open("rb") as file:
            lines = file.read(_SCRIPT_BYTES).splitlines()
        if any(_REWARDS.encode() in line and not line.lstrip().startswith(b"#") for line in lines):
            yield _("its test.sh writes a reward to {rewards}, and Hutch grades by the exit code", rewards=_REWARDS)


def _unsupported_keys(config: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Each table and key that is set, and that Hutch can't follow."""
    if config.get("steps"):
        yield "", "steps"
    for table, keys in _HARBOR_ONLY.items():
        if isinstance(values := config.get(table), dict):
            yield from ((table, key) for key in keys if values.get(key) and values[key] != "/workspace")
