"""Finds the commands in a bash script, with their words and the folder that each would run in."""

import posixpath
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import dropwhile

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from sandbox import HOME

# No real word can hold a NUL, so it marks text that is known only at run time.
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


MAX_BYTES = 256 << 10
MAX_NESTING = 16
MAX_PIPES = 2000
PARSE_SECONDS = 1.0

_BASH = Language(tree_sitter_bash.language())
_SHELLS = {"bash", "sh", "dash", "zsh"}
_SUBSHELLS = {"subshell", "command_substitution", "process_substitution"}


class TooComplex(Exception):
    """The script is past a limit."""


@dataclass(frozen=True)
class Call:
    """`piped_from` is the command whose output is piped into this one."""

    words: list[str]
    cwd: str
    piped_from: list[str]


@dataclass
class _Scope:
    cwd: str
    previous: str = UNKNOWN
    pushed: list[str] = field(default_factory=list)


def calls(script: str, cwd: str) -> Iterator[Call]:
    return _Reader().read(script, _Scope(cwd), 0)


class _Reader:
    def __init__(self) -> None:
        self._budget = MAX_BYTES
        self._deadline = time.thread_time() + PARSE_SECONDS
        self._variables = {"HOME": HOME, "TMPDIR": "/tmp"}

    def read(self, script: str, scope: _Scope, nesting: int) -> Iterator[Call]:
        source = script[: MAX_BYTES + 1].encode(errors="replace")
        self._budget -= len(source)
        if self._budget < 0 or nesting > MAX_NESTING:
            raise TooComplex
        # A stack, as scripts nest deeper than Python may. Each node comes with its redirects, and whether it is piped.
        stack: list[tuple[Node, _Scope, list[Node], bool]] = [(self._parse(source), scope, [], False)]
        last: list[str] = []
        while stack:
            node, scope, redirects, piped = stack.pop()
            kind, children = node.type, node.named_children
            if kind == "command":
                words = self._words(node, redirects)
                piped_from = last if piped else []
                yield from self._run(Call(words, scope.cwd, piped_from), scope, [*children, *redirects], nesting)
                last, redirects = words, []
                children = [child for child in children if child.type != "variable_assignment"] + [
                    part for child in children if child.type == "variable_assignment" for part in child.named_children
                ]
            elif kind in ("variable_assignment", "for_statement") and children:
                value = self._value(children[1]) if kind == "variable_assignment" and children[1:] else UNKNOWN
                # Which of two assignments holds depends on the branches taken.
                if len(value) > 200 or self._variables.setdefault(_text(children[0]), value) != value:
                    self._variables[_text(children[0])] = UNKNOWN
            elif kind in _SUBSHELLS or kind == "function_definition":
                scope, redirects = _Scope(scope.cwd), []
            elif kind == "redirected_statement" and children:
                stack.extend((child, scope, [], False) for child in reversed(children[1:]))
                children, redirects = children[:1], children[1:]
            for at in reversed(range(len(children))):
                fed = piped if at == 0 else kind == "pipeline"
                stack.append((children[at], scope, redirects if at == len(children) - 1 else [], fed))

    def _parse(self, source: bytes) -> Node:
        """Recovery from syntax errors takes quadratic time, and in a long pipeline quadratic memory too."""

        def feed(at: int, _: object) -> bytes:
            return source[at : at + 256] if time.thread_time() < self._deadline else b""

        parser = Parser(_BASH)
        if source.replace(b"||", b"").count(b"|") > MAX_PIPES:
            raise TooComplex
        if len(source) > 2048:
            parser.parse(feed)  # Only to time it: the nodes of this tree would call `feed` for their text.
        if time.thread_time() >= self._deadline:
            raise TooComplex
        return parser.parse(source).root_node

    def _run(self, call: Call, scope: _Scope, parts: list[Node], nesting: int) -> Iterator[Call]:
        words, cwd = unwrap(call.words, call.cwd, call.piped_from)
        if not words:
            return
        name, arguments = words[0], words[1:]
        if name in ("cd", "pushd"):
            folder = next(iter(flags(arguments).operands), HOME)
            if name == "pushd":
                scope.pushed.append(cwd)
            scope.cwd, scope.previous = scope.previous if folder == "-" else resolve_path(cwd, folder), cwd
        elif name == "popd":
            scope.cwd = scope.pushed.pop() if scope.pushed else UNKNOWN
        elif name == "eval":
            yield from self.read(" ".join(arguments).replace(UNKNOWN, "${_}"), scope, nesting + 1)
        elif name in _SHELLS:
            given = flags(arguments, "-o -O")
            scripts = given.operands[:1] if given.has("-c") else []
            if not given.operands:
                scripts = [*self._input(parts)]
                if call.piped_from[:1] in (["echo"], ["printf"]):
                    scripts.append(" ".join(dropwhile(lambda word: word.startswith("-"), call.piped_from[1:])))
            for script in scripts:
                yield from self.read(script.replace(UNKNOWN, "${_}"), _Scope(cwd), nesting + 1)
        else:
            yield Call(words, cwd, call.piped_from)

    def _input(self, parts: list[Node]) -> Iterator[str]:
        for part in parts:
            if part.type == "herestring_redirect":
                yield from map(self._value, part.named_children)
            elif part.type == "heredoc_redirect":
                yield from (_text(child) for child in part.named_children if child.type == "heredoc_body")

    def _words(self, command: Node, redirects: list[Node]) -> list[str]:
        nodes = command.children_by_field_name("name") + command.children_by_field_name("argument")
        for redirect in redirects:  # The grammar hands a redirect the arguments that follow it.
            nodes += redirect.children_by_field_name("destination")[1:] + redirect.children_by_field_name("argument")
        return [self._value(node) for node in nodes]

    def _value(self, node: Node) -> str:
        """A word without its quotes, with UNKNOWN for each part that is known only at run time."""
        match node.type:
            case "command_name" | "concatenation":
                return "".join(map(self._value, node.children))
            case "string":
                return self._quoted(node)
            case "raw_string":
                return _text(node)[1:-1]
            case "ansi_c_string":
                return _text(node)[2:-1].replace("\\n", "\n")
            case "word" | "number":
                return re.sub(r"\\(.)", r"\1", re.sub(r"^~(?=/|$)", HOME, _text(node)))
            case "simple_expansion" | "expansion" if node.end_byte - node.start_byte < 100:
                return self._variables.get(_text(node).strip(" ${}"), UNKNOWN)
            case "command_substitution" if node.end_byte - node.start_byte < 100:
                made = re.fullmatch(r"(\$\(|`)mktemp( -[dqt]+)*[)`]", _text(node))
                return "/tmp/made" if made else UNKNOWN
        return UNKNOWN

    def _quoted(self, string: Node) -> str:
        pieces, row = [], string.start_point[0]
        for part in string.children[1:-1]:
            pieces.append("\n" * (part.start_point[0] - row))  # Line breaks belong to no node.
            pieces.append(_unescape(_text(part)) if part.type in ("string_content", "$") else self._value(part))
            row = part.end_point[0]
        return "".join(pieces)


def _text(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


def _unescape(text: str) -> str:
    return re.sub(r'\\([$`"\\])', r"\1", text)
