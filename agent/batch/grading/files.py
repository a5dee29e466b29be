"""Reads a suite's files from the host, and installs them in a container."""

import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from hashlib import sha256
from pathlib import Path

from agent.batch.grading.suite import Suite
from agent.batch.task import JUDGE_SCRIPT, RUNNERS, TEST_SCRIPT, digest
from agent.checks.clean_room import CleanRoom
from agent.checks.projects.running import run_check
from agent.core.errors import UsageError
from agent.core.wording import _
from agent.runtime.audit import NetworkAudit
from sandbox import OperationError, Sandbox, clip, is_installed

SPECS = "playwright test"
MAX_FILES = 1000
MAX_BYTES = 50 << 20
_SPEC = re.compile(r".*\.(spec|test)\.(js|ts|mjs)")
_MANIFEST = "package.json"
_LOCK = "package-lock.json"
_REQUIREMENTS = "requirements.txt"
_PACKAGES = "node_modules"
_MOST_LOCKS = 500
_LOCK_BYTES = 1 << 20

_locks: dict[str, bytes] = {}
"""What npm chose for tests that have no lock file, by their files and registry. Choosing is most of an install."""


@dataclass(frozen=True)
class HiddenTests:
    suite: Suite
    files: dict[str, bytes]
    executables: list[str]
    runner: str
    """JUDGE_SCRIPT, TEST_SCRIPT or SPECS."""
    notes: list[str]

    @property
    def in_judge(self) -> bool:
        return self.runner != TEST_SCRIPT

    @property
    def install_commands(self) -> list[str]:
        commands = []
        if _MANIFEST in self.files:
            commands.append("npm ci" if _LOCK in self.files else "npm install")
        if _REQUIREMENTS in self.files:
            commands += ["uv venv -q --system-site-packages", f"uv pip install -r {_REQUIREMENTS}"]
        return commands

    async def copy_to(self, box: Sandbox, folder: str) -> None:
        for name, data in self.files.items():
            await box.files.write(f"{folder}/{name}", data, anywhere=True)
        if self.executables:
            await box.run(shlex.join(["chmod", "+x", *(f"{folder}/{name}" for name in self.executables)]))

    async def install(self, room: CleanRoom, audit: NetworkAudit, folder: str) -> None:
        """Copy the tests in, with their dependencies. Call it before any of the app's code has run in the room."""
        await self.copy_to(room.box, folder)
        if not (commands := self.install_commands):
            return
        box, lock = room.box, f"{folder}/{_LOCK}"
        key = digest([box.options.registry.url, {name: sha256(data).hexdigest() for name, data in self.files.items()}])
        if key in _locks:
            await box.files.write(lock, _locks[key], anywhere=True)
        install = partial(run_check, room, "install", " && ".join([f"cd {folder}", *commands]))
        check = await audit.retry_if_delayed(box, install)
        if check and check.status != "passed":
            _locks.pop(key, None)
            await audit.require_registry(box)
            raise UsageError(
                _(
                    "The dependencies of the tests of {id} can't be installed.\n{cause}",
                    id=self.suite.name,
                    cause=clip(check.evidence, 1500),
                )
            )
        if _MANIFEST in self.files and _LOCK not in self.files and key not in _locks and len(_locks) < _MOST_LOCKS:
            with suppress(OperationError):  # It is too large, or the tests' .npmrc asks for none.
                _locks[key] = await box.files.read(lock, limit=_LOCK_BYTES, anywhere=True)


def read_tests(suite: Suite) -> HiddenTests:
    """Raises UsageError if there is nothing to grade with. This blocks, and needs no container."""
    if not suite.folders:
        raise UsageError(
            _(
                "The task {id} has no tests folder. Add one with Playwright specs or a {script}.",
                id=suite.name,
                script=JUDGE_SCRIPT,
            )
        )
    reinstalled = [root / _PACKAGES for root in suite.folders if (root / _MANIFEST).is_file()]
    try:
        paths = {path.relative_to(root).as_posix(): path for root, path in _paths(suite, reinstalled)}
        files = {name: path.read_bytes() for name, path in paths.items()}
        executables = [name for name, path in paths.items() if path.stat().st_mode & 0o100]
    except OSError as error:
        raise UsageError(_("The tests of {id} can't be read: {error}", id=suite.name, error=error)) from error
    for name in files.keys() & RUNNERS:  # Bash takes a BOM or a CR for a part of a word.
        files[name] = files[name].removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n")
    notes = []
    if any(path.exists() for path in reinstalled):
        notes.append(_("The tests' node_modules was not copied. It was installed anew from their package.json."))
    return HiddenTests(suite, files, executables, _runner(files, suite.folders[-1]), notes)


def _runner(files: dict[str, bytes], root: Path) -> str:
    if JUDGE_SCRIPT in files and TEST_SCRIPT in files:
        raise UsageError(_("{root} has both judge.sh and test.sh, and only one can be run. Rename one.", root=root))
    if JUDGE_SCRIPT in files:
        return JUDGE_SCRIPT
    own = {name: data for name, data in files.items() if _PACKAGES not in name.split("/")}
    # test.sh may use another test runner whose files are also named *.spec.js or *.test.js.
    if any(map(_SPEC.fullmatch, own)) and (
        TEST_SCRIPT not in files or any(b"@playwright/test" in data for data in own.values())
    ):
        return SPECS
    if TEST_SCRIPT in files:
        return TEST_SCRIPT
    raise UsageError(
        _("{root} holds no tests. Add a Playwright spec such as app.spec.js, a judge.sh or a test.sh.", root=root)
    )


def _paths(suite: Suite, left_out: list[Path]) -> Iterator[tuple[Path, Path]]:
    count = size = 0
    for root in suite.folders:
        for path in _walk(root, left_out):
            count, size = count + 1, size + path.stat().st_size
            if size > MAX_BYTES or count > MAX_FILES:
                raise UsageError(
                    _(
                        "{root} holds more than {max_files} files or {max_bytes} MB. Remove some. Packages can be "
                        "named in a package.json at its top, in place of node_modules.",
                        root=root,
                        max_files=MAX_FILES,
                        max_bytes=MAX_BYTES >> 20,
                    )
                )
            yield root, path


def _walk(folder: Path, left_out: list[Path]) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if path.name == ".git" or path in left_out or (path.name != _PACKAGES and is_installed(path)):
            continue
        # A link in someone else's task could carry any file of the host into a container.
        if path.is_symlink() or not (path.is_dir() or path.is_file()):
            raise UsageError(_("{path} is a link or a special file. Replace it with a regular file.", path=path))
        yield from _walk(path, left_out) if path.is_dir() else [path]
