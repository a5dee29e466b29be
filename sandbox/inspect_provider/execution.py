"""Runs a command as Inspect's `exec` promises."""

import errno
import math
import secrets
import shlex

from inspect_ai.util import ExecResult, OutputLimitExceededError, SandboxEnvironmentLimits, SandboxTimeoutError

from sandbox.box import Sandbox
from sandbox.errors import OperationError
from sandbox.process import Source

_NOT_EXECUTABLE = 126


class _Tails:
    """The last `limit` bytes of each output."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._kept = {"stdout": bytearray(), "stderr": bytearray()}
        self.overflowed = False

    def add(self, source: Source, text: str) -> None:
        kept = self._kept[source]
        kept += text.encode()
        if len(kept) > self._limit:
            self.overflowed = True
            del kept[: -self._limit]

    def take(self, source: Source) -> str:
        text = self._kept[source].decode(errors="ignore")  # The cut may have split a character.
        self._kept[source].clear()  # A background child keeps this object alive.
        return text


async def execute(
    box: Sandbox, cmd: list[str], stdin: bytes | None, cwd: str, env: dict[str, str] | None, timeout: int | None
) -> ExecResult[str]:
    if not cmd:
        raise ValueError("The command is empty. Name a program to run.")
    # The second line runs only if `exec` failed. The mark distinguishes that from a program that exits with 126.
    mark = secrets.token_hex(8)
    script = (
        f"shopt -s execfail; exec -- {shlex.join(cmd)}\n"
        f"code=$?; [ $code = {_NOT_EXECUTABLE} ] && printf {mark}; exit $code"
    )
    tails = _Tails(SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE)
    seconds = math.inf if timeout is None else timeout
    try:
        result = await box.run(script, cwd=cwd, env=env, stdin=stdin, timeout=seconds, on_output=tails.add)
    except OperationError as error:
        return ExecResult(success=False, returncode=_NOT_EXECUTABLE, stdout="", stderr=str(error))
    stdout, stderr = tails.take("stdout"), tails.take("stderr")
    if result.timed_out or result.exit_code is None:
        raise SandboxTimeoutError(f"The command timed out after {timeout} s.", stdout + stderr, reason="command")
    if result.stdout == mark:
        raise PermissionError(errno.EACCES, result.stderr.strip(), cmd[0])
    if tails.overflowed:
        raise OutputLimitExceededError(SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE_STR, stdout + stderr)
    return ExecResult(success=result.exit_code == 0, returncode=result.exit_code, stdout=stdout, stderr=stderr)
