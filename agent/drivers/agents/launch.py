"""Another agent's program: reading its TOML file, installing it outside the workspace, and running it."""

import json
import re
import shlex
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from agent.core.errors import AgentError, UsageError
from agent.core.program import HUTCH, Content, Program
from agent.core.wording import _
from agent.store.textfile import read_text
from sandbox import Result, Sandbox, SandboxError

_MAX_BYTES = 100_000


def load_program(agent: str | Path) -> Program | None:
    """The agent with this name, or the one that this file describes. None is Hutch's own loop."""
    if agent == HUTCH:
        return None
    built_in = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}
    path = built_in.get(str(agent), Path(agent))
    if path.suffix != ".toml":
        raise UsageError(
            _(
                "{agent!r} is no agent. Name {built_in} or a .toml file.",
                agent=str(agent),
                built_in=", ".join([HUTCH, *built_in]),
            )
        )
    try:
        return Program.model_validate({"name": path.stem} | tomllib.loads(read_text(path, _MAX_BYTES)))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(_("{path} is not valid TOML: {error}", path=path, error=error)) from None
    except ValidationError as error:
        first = error.errors()[0]
        raise UsageError(
            _(
                "Bad {field} in {path}: {problem}.",
                field=first["loc"][0],
                path=path,
                problem=first["msg"].removeprefix("Value error, "),
            )
        ) from None


FOLDER = "/scratch/agent"
DUMMY_KEY = "no-key-needed"
_TASK_FILE = f"{FOLDER}/task.md"
_NODE = "/opt/hutch/node/bin/node"  # `node` on the PATH follows the project's pin.
_INSTALL_SECONDS = 900
_MAX_ARGUMENT = 128 << 10  # Linux's limit.
_PLACEHOLDER = re.compile(r"\{(\w+)\}")
_LAST_OUTPUT = 1200


@dataclass(frozen=True)
class Launch:
    """A description with its placeholders filled in."""

    arguments: list[str]
    env: dict[str, str]
    files: dict[str, str]
    stdin: str

    @classmethod
    def of(cls, program: Program, task: str, model: str, base_url: str) -> "Launch":
        values = {"folder": FOLDER, "node": _NODE, "key": DUMMY_KEY, "model": model, "base_url": base_url}
        given = {"task": task, "task_file": _TASK_FILE}
        arguments = [_fill(argument, values | given) for argument in program.command]
        if any(len(argument.encode()) >= _MAX_ARGUMENT for argument in arguments):
            raise AgentError(
                _("The task is too long to be an argument of {name}. Use {{task_file}} for it.", name=program.name)
            )
        named = {name for argument in program.command for name in _PLACEHOLDER.findall(argument)}
        files = {f"{FOLDER}/{name}": _text(content, values) for name, content in program.files.items()}
        env = {name: _text(content, values) for name, content in program.env.items()}
        return cls(arguments, env, files | {_TASK_FILE: task}, "/dev/null" if named & given.keys() else _TASK_FILE)

    async def run(self, box: Sandbox) -> Result:
        """Run the program to its end. Whatever it started ends with it, also when this is cancelled."""
        for path, text in self.files.items():
            await box.files.write(path, text.encode(), anywhere=True)
        # The arguments come from a file, so that no shell ever parses the task.
        listed = f"{FOLDER}/arguments"
        await box.files.write(listed, "".join(f"{it}\0" for it in self.arguments).encode(), anywhere=True)
        script = f"mapfile -d '' -t words <{listed} && exec -- \"${{words[@]}}\" <{self.stdin}"
        process = await box.start(script, env=self.env, stdin=False)
        try:
            while not await process.wait(60):  # The run's own limits end the wait.
                pass
        finally:
            with suppress(SandboxError):
                await process.stop(grace=0)
        return process.read()


async def install(program: Program, box: Sandbox) -> None:
    steps = [f"mkdir -p {FOLDER}", f"cd {FOLDER}"]
    if program.npm:
        steps += [shlex.join(["npm", "install", "--prefix", ".", *program.npm])]
    if program.pypi:
        steps += ["uv venv venv", shlex.join(["uv", "pip", "install", "--python", "venv", *program.pypi])]
    result = await box.run(" && ".join(steps), timeout=_INSTALL_SECONDS)
    if result.exit_code != 0 or result.timed_out:
        raise AgentError(
            _("{name} could not be installed: the installer {ending}", name=program.name, ending=ending(result))
        )


def ending(result: Result) -> str:
    """How a program ended, as the rest of a sentence that begins with its name."""
    how = _("ran out of memory") if result.out_of_memory else _("ended with exit code {code}", code=result.exit_code)
    output = result.output.strip()[-_LAST_OUTPUT:]
    said = _("Its last output:\n{output}", output=output) if output else _("It printed nothing.")
    return _("{how}. {output}", how=_("took too long") if result.timed_out else how, output=said)


def _fill(text: str, values: Mapping[str, str]) -> str:
    return _PLACEHOLDER.sub(lambda found: values.get(found[1], found[0]), text)


def _text(content: Content, values: Mapping[str, str]) -> str:
    if isinstance(content, str):
        return _fill(content, values)
    return _fill(json.dumps(content), {name: json.dumps(value)[1:-1] for name, value in values.items()})
