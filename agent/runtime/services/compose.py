"""Reads a Compose file, with those that it overrides, includes and extends. Nothing in it is run."""

import posixpath
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import yaml

from agent.core.wording import _
from agent.runtime.services.needs import MOST_BYTES
from agent.runtime.services.variables import Unreadable, Variables, interpolate
from agent.store.tree import Tree
from sandbox import clip, strip_controls

_MOST_NODES = 20_000
_MOST_SERVICES = 100
_MOST_ENV_FILES = 50
_MOST_NESTED = 5
_MOST_IN_RANGE = 16
_NAME = re.compile(r"[A-Za-z0-9_][\w.-]{0,62}", re.ASCII)
_PORT = re.compile(r"(?:(?:.*:)?([\d-]{0,11}):)?(\d{1,5})(?:-(\d{1,5}))?(?:/(\w+))?", re.ASCII)
_LONG_PORT = ("published", "target", "protocol")
_ADDED_UP = ("ports", "volumes", "env_file", "aliases", "links")


@dataclass(frozen=True)
class _Replacement:
    """A value tagged `!override` or `!reset`, which is not merged with the one before it."""

    value: Any


@dataclass(frozen=True)
class ComposeService:
    """One entry of `services`. Each value is read when it is asked for, so a fault in one that isn't costs nothing."""

    name: str
    folder: str
    fields: Mapping[str, Any]
    files: "ComposeFiles"
    values: Mapping[str, str]

    def _text(self, value: object, key: str) -> str:
        if not isinstance(value, str | None):
            raise Unreadable(_("`{key}` of the service {name} has the wrong form.", key=key, name=self.name))
        return interpolate(value or "", self.values)

    def _items(self, key: str) -> list[Any]:
        value = self.fields.get(key)
        return list(value) if isinstance(value, list | dict) else [value] if value else []

    def _texts(self, key: str) -> list[str]:
        return [self._text(item, key) for item in self._items(key)]

    @property
    def is_built(self) -> bool:
        return bool(self.fields.get("build"))

    @property
    def image(self) -> str:
        if not (image := self._text(self.fields.get("image"), "image").strip()):
            raise Unreadable(_("The service {name} has neither `image` nor `build`.", name=self.name))
        return strip_controls(image)[:200]

    @property
    def is_on(self) -> bool:
        """A service with `profiles` starts only if one of them is asked for."""
        profiles, wanted = self._texts("profiles"), self.values.get("COMPOSE_PROFILES", "").split(",")
        return not profiles or not {*profiles, "*"}.isdisjoint(map(str.strip, wanted))

    @property
    def needs(self) -> list[str]:
        return [name.partition(":")[0] for name in (*self._texts("depends_on"), *self._texts("links"))]

    @property
    def aliases(self) -> tuple[str, ...]:
        names = [*self._texts("container_name"), *self._texts("hostname")]
        for network in networks.values() if isinstance(networks := self.fields.get("networks"), dict) else ():
            if isinstance(network, dict) and isinstance(network.get("aliases"), list):
                names += [self._text(alias, "aliases") for alias in network["aliases"]]
        return tuple(dict.fromkeys(name for name in names if name != self.name and _NAME.fullmatch(name)))[:16]

    @property
    def environment(self) -> dict[str, str]:
        found: dict[str, str] = {}
        for item in self._items("env_file"):
            path = self._text(item.get("path") if isinstance(item, dict) else item, "env_file")
            found |= self.files.env_file(posixpath.normpath(posixpath.join(self.folder, path)), self.values)
        if not isinstance(listed := self.fields.get("environment") or {}, dict):
            raise Unreadable(_("`{key}` of the service {name} has the wrong form.", key="environment", name=self.name))
        for name, value in listed.items():
            if value is not None or name in self.values:
                found[name] = self.values[name] if value is None else self._text(value, "environment")
        return {name: value for name, value in found.items() if name.isidentifier() and "\0" not in value}

    def arguments(self, environment: Mapping[str, str]) -> list[str]:
        """The words of `entrypoint` and `command`, and of the script that a shell among them is given."""
        words: list[str] = []
        try:
            for key in ("entrypoint", "command"):
                texts = self._texts(key)
                words += shlex.split(texts[0]) if texts and isinstance(self.fields[key], str) else texts
            if words[2:] and posixpath.basename(words[0]) in ("sh", "bash"):
                return [word if "$(" in word else interpolate(word, environment) for word in shlex.split(words[2])]
        except ValueError:
            raise Unreadable(
                _("`{key}` of the service {name} has the wrong form.", key="command", name=self.name)
            ) from None
        return words

    @property
    def published(self) -> dict[int, int]:
        """The container's TCP ports, by their ports on localhost."""
        found: dict[int, int] = {}
        for item in self._items("ports"):
            if isinstance(item, dict):
                outer, inner, protocol = (self._text(item.get(key), "ports") for key in _LONG_PORT)
                text = f"{outer}:{inner}/{protocol or 'tcp'}"
            else:
                text = self._text(item, "ports")
            port = _PORT.fullmatch(text.strip()[:100])
            if not port or any(int(number) > 65535 for number in re.findall(r"\d+", " ".join(port.groups("")))):
                raise Unreadable(_("{port!r} of the service {name} is no port.", port=text[:100], name=self.name))
            if (first := int((port[1] or "").partition("-")[0] or 0)) and port[4] in (None, "tcp"):
                targets = range(int(port[2]), int(port[3] or port[2]) + 1)[:_MOST_IN_RANGE]
                found |= dict(enumerate(targets, first))
        return found

    @property
    def mounts(self) -> dict[str, str]:
        """What is mounted, by its path in the container: a volume's name, or a path that starts with `.` or `/`."""
        found = {}
        for item in self._items("volumes"):
            if isinstance(item, dict):
                source, target = self._text(item.get("source"), "volumes"), self._text(item.get("target"), "volumes")
                is_path = item.get("type") == "bind"
            else:
                source, target, *__ = [*self._text(item, "volumes").split(":"), ""]
                is_path = "/" in source or source.startswith(".")
            if source and target:
                path = posixpath.normpath(posixpath.join(self.folder, source))
                found[posixpath.normpath(target)] = posixpath.join(".", path) if is_path else source
        return found


class ComposeFiles:
    """The Compose files of one tree. All of them together have one limit, so that no number of them is slow."""

    def __init__(self, tree: Tree, variables: Variables) -> None:
        self._tree, self._variables = tree, variables
        self._documents: dict[str, dict[str, Any]] = {}
        self._bytes = self._env_files = self._steps = 0

    def services(self, paths: Sequence[str]) -> list[ComposeService]:
        """Those of a file and of the files that override it. Raises Unreadable."""
        folder = posixpath.dirname(paths[0])
        values = self._variables.at(folder) | {"PWD": "."}
        merged = self._merged(paths, folder, values, 0)
        services = [ComposeService(name, home, fields, self, values) for name, (home, fields) in merged.items()]
        return [service for service in services if service.is_on]

    def env_file(self, path: str, values: Mapping[str, str]) -> dict[str, str]:
        self._env_files += 1
        if self._env_files > _MOST_ENV_FILES:
            raise Unreadable(_("It has too many services or files."))
        return self._variables.read(path, values)

    def _merged(
        self, paths: Sequence[str], folder: str, values: Mapping[str, str], depth: int
    ) -> dict[str, tuple[str, dict[str, Any]]]:
        """Each service's fields, with the folder that its paths start from."""
        found: dict[str, tuple[str, dict[str, Any]]] = {}
        for path in paths:
            document = self._document(path, depth)
            for item in included if isinstance(included := document.get("include"), list) else ():
                names = item.get("path") if isinstance(item, dict) else item
                others = [_beside(path, name, values) for name in (names if isinstance(names, list) else [names])]
                found |= self._merged(others, posixpath.dirname(others[0]), values, depth + 1) if others else {}
            for name in document["services"]:
                home, earlier = found.get(name, (folder, {}))
                found[name] = home, _merge(earlier, self._fields(path, name, values, depth))
        return found

    def _fields(self, path: str, name: str, values: Mapping[str, str], depth: int) -> dict[str, Any]:
        fields = self._document(path, depth)["services"].get(name)
        if not (isinstance(fields, dict) and _NAME.fullmatch(name)):
            raise Unreadable(_("{name!r} is not a valid service.", name=name[:100]))
        if isinstance(listed := fields.get("environment"), list):
            pairs = (item.partition("=") for item in listed if isinstance(item, str))
            fields = fields | {"environment": {key: value if equals else None for key, equals, value in pairs}}
        if not (base := fields.get("extends")):
            return fields
        base = base if isinstance(base, dict) else {"service": base}
        other = _beside(path, base["file"], values) if base.get("file") else path
        inherited = self._fields(other, str(base.get("service")), values, depth + 1)
        return dict(_merge(_merge({}, inherited), fields))

    def _document(self, path: str, depth: int) -> dict[str, Any]:
        self._steps += 1
        if depth > _MOST_NESTED or self._steps > 4 * _MOST_SERVICES:
            raise Unreadable(_("It has too many services or files."))
        if path not in self._documents:
            if path not in self._tree.entries:
                raise Unreadable(_("It names {path}, which is not in the project.", path=path[:200]))
            if (data := self._tree.read(path, MOST_BYTES)) is None or self._bytes + len(data) > MOST_BYTES:
                raise Unreadable(_("Hutch reads at most {most} KB of Compose files.", most=MOST_BYTES // 1000))
            self._bytes += len(data)
            try:
                self._documents[path] = _parse(data)
            except Unreadable as error:
                raise Unreadable(f"{posixpath.basename(path)}: {error}") from None
        return self._documents[path]


def _beside(path: str, name: object, values: Mapping[str, str]) -> str:
    return posixpath.normpath(posixpath.join(posixpath.dirname(path), interpolate(str(name)[:500], values)))


def _merge(old: Any, new: Any, key: str = "") -> Any:
    if isinstance(new, _Replacement):
        return _merge(None, new.value)
    if isinstance(new, dict):
        old = old if isinstance(old, dict) else {}
        return old | {name: _merge(old.get(name), value, name) for name, value in new.items()}
    return old + new if key in _ADDED_UP and isinstance(old, list) and isinstance(new, list) else new


@lru_cache(maxsize=16)
def _parse(data: bytes) -> dict[str, Any]:
    """Every scalar stays text, so `22:22` is no number. Aliases count each time, so they can't multiply a file."""
    nodes = 0

    def convert(node: yaml.Node) -> Any:
        nonlocal nodes
        if (nodes := nodes + 1) > _MOST_NODES:
            raise Unreadable(_("It has more than {most:,} values.", most=_MOST_NODES))
        value: Any
        if isinstance(node, yaml.ScalarNode):
            value = None if node.tag.endswith(":null") else node.value
        elif isinstance(node, yaml.SequenceNode):
            value = [convert(item) for item in node.value]
        else:
            value = {str(key.value)[:200]: convert(item) for key, item in node.value if isinstance(key.value, str)}
            merged = value.pop("<<", [])
            for other in merged if isinstance(merged, list) else [merged]:
                value = other | value if isinstance(other, dict) else value
        return {"!reset": _Replacement(None), "!override": _Replacement(value)}.get(node.tag, value)

    try:
        root = yaml.compose(data, yaml.SafeLoader)
        document = (convert(root) if root else None) or {}
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise Unreadable(_("Line {line} is not valid YAML: {error}.", line=line, error=error.problem)) from None
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise Unreadable(_("It is not valid YAML: {error}.", error=clip(str(error), 200))) from None
    services = (document.get("services") or {}) if isinstance(document, dict) else None
    if not isinstance(services, dict):
        raise Unreadable(_("`services` must map each service's name to its settings."))
    if len(services) > _MOST_SERVICES:
        raise Unreadable(_("It has too many services or files."))
    return dict(document, services=services)
