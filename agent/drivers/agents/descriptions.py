"""Reads the TOML file that describes an agent. The built-in ones lie beside this module."""

import tomllib
from pathlib import Path

from pydantic import ValidationError

from agent.core.errors import UsageError
from agent.core.program import HUTCH, Program
from agent.store.textfile import read_text

_MAX_BYTES = 100_000


def load_program(agent: str | Path) -> Program | None:
    """The agent with this name, or the one that this file describes. None is Hutch's own loop."""
    if agent == HUTCH:
        return None
    built_in = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}
    path = built_in.get(str(agent), Path(agent))
    if path.suffix != ".toml":
        raise UsageError(f"{str(agent)!r} is no agent. Name {', '.join([HUTCH, *built_in])} or a .toml file.")
    try:
        return Program.model_validate({"name": path.stem} | tomllib.loads(read_text(path, _MAX_BYTES)))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"{path} is not valid TOML: {error}") from None
    except ValidationError as error:
        first = error.errors()[0]
        raise UsageError(f"Bad {first['loc'][0]} in {path}: {first['msg'].removeprefix('Value error, ')}.") from None
