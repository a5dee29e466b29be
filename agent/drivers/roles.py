"""The roles, which are data: those of a team, and the tester that every run has."""

import tomllib
from pathlib import Path
from typing import Annotated

from pydantic import ConfigDict, Field, ValidationError

from agent.core.errors import UsageError
from agent.core.events import ENGINEER, TESTER
from agent.core.messages import Value
from agent.core.wording import _
from agent.store.textfile import read_text
from agent.tools.browse import view_page
from agent.tools.builtin import TOOLS

_WRITERS = (ENGINEER, TESTER)

_WRITES = {tool.name: tool.writes for tool in (*TOOLS, view_page)} | {
    "search_docs": False,
    "search_history": False,
    "web_search": False,
    "read_url": False,
    "remember": False,
    "plan": False,
    "prove": True,
    "give_up": False,
}


class Role(Value):
    model_config = ConfigDict(extra="forbid")

    prompt: str
    tools: list[str]
    max_steps: Annotated[int, Field(ge=1)]
    model: str | None = None


def load_roles(own: Path | None) -> dict[str, Role]:
    """The shipped roles, with the values of the user's file in place of theirs."""
    tables = _read(Path(__file__).with_name("roles.toml"))
    for name, table in (_read(own) if own else {}).items():
        if name not in tables or not isinstance(table, dict):
            raise UsageError(
                _("{own}: {name} is not a role. The roles are {roles}.", own=own, name=name, roles=", ".join(tables))
            )
        tables[name] |= table
    roles = {}
    for name, table in tables.items():
        try:
            roles[name] = Role.model_validate(table)
        except ValidationError as error:
            raise UsageError(f"{own}: {name}.{error.errors()[0]['loc'][0]}: {error.errors()[0]['msg']}.") from None
        for tool in roles[name].tools:
            if tool not in _WRITES:
                raise UsageError(
                    _(
                        "{own}: {tool} is not a tool. The tools are {tools}.",
                        own=own,
                        tool=tool,
                        tools=", ".join(_WRITES),
                    )
                )
            if _WRITES[tool] and name not in _WRITERS:
                raise UsageError(_("{own}: the {name} can't have {tool}, which writes.", own=own, name=name, tool=tool))
    return roles


def _read(path: Path) -> dict[str, dict[str, object]]:
    try:
        return tomllib.loads(read_text(path, 1 << 20))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(_("{path} is not TOML: {error}.", path=path, error=error)) from None
