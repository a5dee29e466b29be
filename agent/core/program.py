"""How to install and start another coding agent. A run stores this, so it goes on with the same program."""

import re
from typing import Annotated

from pydantic import AfterValidator, ConfigDict, Field, JsonValue

from agent.core.messages import Value

HUTCH = "hutch"
"""The name of Hutch's own loop, where an agent is named."""

EnvName = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
Content = str | dict[str, JsonValue]
"""A text, or a table that is written as JSON."""


def _matching(pattern: str, expected: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text, re.ASCII):
            raise ValueError(f"{text!r:.100} is not {expected}")
        return text

    return AfterValidator(check)


_Name = Annotated[
    str, _matching(rf"(?!{HUTCH}$)[a-z0-9][a-z0-9-]{{0,39}}", f"a name of a-z, 0-9 and hyphens, other than {HUTCH}")
]
_NpmPackage = Annotated[
    str, _matching(r"(@\w[\w.-]*/)?\w[\w.-]*@\d+\.\d+\.\d+([-+][\w.+-]+)?", "a pinned package, such as name@1.2.3")
]
_PythonPackage = Annotated[
    str, _matching(r"\w[\w.-]*(\[[\w,.-]+\])?==\d[\w.!+-]*", "a pinned package, such as name==1.2.3")
]
_FileName = Annotated[str, _matching(r"(\.?\w[\w.-]*/)*\.?\w[\w.-]*", "a path inside the agent's folder")]


class Program(Value):
    model_config = ConfigDict(extra="forbid")

    name: _Name
    npm: tuple[_NpmPackage, ...] = ()
    pypi: tuple[_PythonPackage, ...] = ()
    command: Annotated[tuple[str, ...], Field(min_length=1)]
    """The task goes to its standard input, unless an argument holds `{task}` or `{task_file}`."""
    env: dict[EnvName, Content] = {}
    files: dict[_FileName, Content] = {}

    @property
    def packages(self) -> tuple[str, ...]:
        return self.npm + self.pypi


def agent_name(program: Program | None) -> str:
    return program.name if program else HUTCH


def label(agent: str, model: str) -> str:
    """Who did the work, in words."""
    return model if agent == HUTCH else f"{agent} with {model}"
