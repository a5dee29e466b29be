"""Reads a command's words: its options, its paths, and the command that a wrapper would run."""

import posixpath
import re
from dataclasses import dataclass

# No real word can hold a NUL, so it markers text that is known only at run time.
UNKNOWN = "\0"
MAX_WRAPPERS = 16

# Programs that run the rest of their words, with those of their options that take a value.
_WRAPPERS = {
    **dict.fromkeys(("command", "builtin", "nohup", "setsid", "time", "busybox", "corepack", "cross-env", "shx"), ""),
    **dict.fromkeys(("npx", "pnpx", "bunx"), "-p --package"),
    "env": "-u --unset -C --chdir",
    "exec": "-a",
    "nice": "-n",
    "stdbuf": "-i -o -e",
    "sudo": "-u --user -g --group -D --chdir",
    "timeout": "-s --signal -k --kill-after",
    "xargs": "-I -n -P -L -d -a -s -E",
}
PACKAGE_MANAGERS = ("npm", "pnpm", "yarn", "bun")
PACKAGE_MANAGER_OPTIONS = "-C --dir --prefix --cwd -F --filter --workspace --package --registry --loglevel --tag"


@dataclass(frozen=True)
class Flags:
    options: list[tuple[str, str]]
    operands: list[str]

    def has(self, names: str) -> bool:
        return bool(self.values(names))

    def values(self, names: str) -> list[str]:
        wanted = names.split()
        return [value for name, value in self.options if name in wanted]


def flags(words: list[str], valued: str = "", *, leading: bool = False) -> Flags:
    """Split words as getopt does. `valued` lists options that take a value; `leading` stops at the first operand."""
    takes, rest = valued.split(), iter(words)
    options: list[tuple[str, str]] = []
    operands: list[str] = []
    for word in rest:
        if word == "--":
            options.append((word, ""))
            operands += rest
        elif word.startswith("--"):
            name, equals, value = word.partition("=")
            options.append((name, next(rest, "") if name in takes and not equals else value))
        elif word.startswith("-") and word != "-":
            for at, letter in enumerate(word[1:], 2):
                if f"-{letter}" in takes:
                    options.append((f"-{letter}", word[at:] or next(rest, "")))
                    break
                options.append((f"-{letter}", ""))
        else:
            operands.append(word)
            if leading:
                operands += rest
    return Flags(options, operands)


def resolve_path(cwd: str, path: str) -> str:
    """An absolute path, or one that starts with UNKNOWN."""
    joined = path if path.startswith(UNKNOWN) else posixpath.join(cwd, path)
    if len(joined) > 1024 or (UNKNOWN in joined and ".." in joined.split("/")):
        return UNKNOWN
    return posixpath.normpath(re.sub("^/+", "/", joined))


def unwrap(words: list[str], cwd: str, piped_from: list[str]) -> tuple[list[str], str]:
    """The innermost command, under its bare name, and its folder."""
    for _ in range(MAX_WRAPPERS):
        if not words:
            break
        name = words[0].rpartition("/")[2].partition("@")[0]
        if name in PACKAGE_MANAGERS:
            given = flags(words[1:], PACKAGE_MANAGER_OPTIONS, leading=True)
            if given.operands[:1] in (["exec"], ["dlx"], ["x"]):
                words = ["npx", *given.operands[1:]]
            elif given.operands[:1] == ["rimraf"]:
                words = given.operands
            else:
                return [name, *words[1:]], cwd
            folders = given.values("-C --dir --cwd")
        elif name in _WRAPPERS:
            given = flags(words[1:], _WRAPPERS[name], leading=True)
            if name == "command" and given.has("-v -V"):
                return [], cwd
            words = given.operands[name == "timeout" :]
            words = words[next((at for at, word in enumerate(words) if not re.match(r"\w+=", word)), len(words)) :]
            if name == "npx" and given.has("-c"):
                words = ["sh", "-c", *words]
            elif name == "xargs" and words:
                markers = [marker for marker in given.values("-I") if marker]
                if markers:
                    words = [word.replace(markers[0], UNKNOWN) for word in words]
                else:
                    words = [*words, *find_results(piped_from)]
            folders = given.values("-C -D --chdir")
        else:
            return [name, *words[1:]], cwd
        cwd = resolve_path(cwd, folders[-1]) if folders else cwd
    return words, cwd


def find_results(words: list[str]) -> list[str]:
    """Paths that stand for what a `find` would print. Any other command's output is unknown."""
    if words[:1] != ["find"]:
        return [UNKNOWN]
    rest = words[2:] if words[1:2] in (["-L"], ["-H"], ["-P"]) else words[1:]
    end = next((at for at, word in enumerate(rest) if word.startswith(("-", "(", "!"))), len(rest))
    tests = rest[end:]
    narrow = "-name" in tests[:-1] and not {"-o", "-or", "-not", "!", ","} & set(tests)
    name = tests[tests.index("-name") + 1][:255] if narrow else "*"
    return [posixpath.join(root, name) for root in rest[:end] or ["."]]
