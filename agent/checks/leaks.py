"""Checks that no secret, database or repository of the server's reaches a visitor of the running app.

A value is found only as it is written, not encoded. Google's keys for Gemini and for Maps look alike, so one counts
only in a server's variable.
"""

import json
import posixpath
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import Field, ValidationError

from agent.checks.app.running_app import RunningApp
from agent.checks.projects.ecosystems import find_projects
from agent.checks.projects.running import EVIDENCE, NotRun
from agent.core.messages import Value
from agent.core.outcomes import Check
from agent.core.wording import _
from agent.runtime import sandboxed
from agent.runtime.browser import BrowserFailed
from agent.runtime.browser.report import Text
from agent.runtime.services.variables import Variables
from agent.store.data import DataFiles
from agent.store.tree import Tree, TreeEntry, folders_above
from agent.transfer.masking import private_placeholders
from agent.transfer.secrets import (
    FOR_THE_PAGE,
    SEARCHED,
    is_secret_name,
    names_private_key,
    private_keys,
    secret_variables,
)
from sandbox import clip

_SECONDS = 30
_MOST_VALUES = 100
_MOST_MOUNTS = 12
_MOST_REMEMBERED = 50_000
_SAYS_PUBLIC = re.compile(r"(^|_)(PUBLIC|PUBLISHABLE|ANON|SITE_KEY|CLIENT_ID)(_|$)")
_CODE = (".js", ".mjs", ".cjs", ".jsx", ".ts", ".tsx", ".vue", ".svelte", ".astro", ".html", ".py")

_without_keys: set[tuple[str, TreeEntry]] = set()

Index = Annotated[int, Field(ge=0)]


class _Received(Value):
    paths: Annotated[dict[Text, bool], Field(max_length=500)]
    hits: Annotated[list[tuple[Index, Text]], Field(max_length=20)]


class _Served(Value):
    found: Annotated[list[tuple[Text, Text, Index | None]], Field(max_length=20)]
    is_whole: bool


@dataclass(frozen=True)
class Secrets:
    values: dict[str, str]
    """What each value that must stay on the server is called."""
    in_page: list[str]
    """The variables that are for a private key, and that the bundler puts into the page whatever their value."""


def secrets_of(tree: Tree, given: Mapping[str, str]) -> Secrets:
    """`given` are the user's own variables."""
    source = tree.source()
    code = [path for path in source.files() if path.endswith(_CODE)]

    @cache
    def texts() -> list[bytes]:
        return [source.read(path, SEARCHED) or b"" for path in code]

    values = {
        key.decode(errors="replace"): _("The key in {file}", file=path)
        for path in code
        for key in _keys_in(source, path)
    }
    variables, in_page = Variables(tree, given), set()
    for name, value in sorted({pair for folder in ("", *variables.folders) for pair in variables.at(folder).items()}):
        prefix = FOR_THE_PAGE.match(name)
        if prefix and names_private_key(name[prefix.end() :]) and any(name.encode() in it for it in texts()):
            in_page.add(name)
        line = f"{name}={value}".encode(errors="replace")
        found = private_keys(".env", line) | private_placeholders(line)
        if not prefix and not _SAYS_PUBLIC.search(name):
            named = secret_variables({name: value}, random=False)
            # An example's value that the code spells too is a default or a hint, and did not come from the variable.
            found |= {it for it in named if name in given or not any(it in data for data in texts())}
        values |= {it.decode(errors="replace"): _("The value of {name}", name=name) for it in sorted(found)}
    return Secrets(dict(list(values.items())[:_MOST_VALUES]), sorted(in_page))


def _keys_in(tree: Tree, path: str) -> list[bytes]:
    """A later verdict reads and searches only the files that have changed."""
    if (file := (path, tree.entries[path])) in _without_keys:
        return []
    data = tree.read(path, SEARCHED) or b""
    if not (keys := private_keys(path, data) | private_placeholders(data)):
        if len(_without_keys) >= _MOST_REMEMBERED:
            _without_keys.clear()
        _without_keys.add(file)
    return sorted(keys)


def private_files(tree: Tree, now: Tree, app_wrote: set[str], loaded: Iterable[str]) -> list[str]:
    """The files of secrets, and the databases that the app made or changed. One that its page loads is meant for it."""
    data, public = DataFiles([]), set(map(posixpath.basename, loaded))

    def is_store(path: str) -> bool:
        if now.entries[path] == tree.entries.get(path) or (name := posixpath.basename(path)) in public:
            return False
        if path.endswith((".json", ".jsonl")) and app_wrote & {path, *folders_above(path)}:
            # An upload may be JSON too, but the code does not name it.
            return any(name in tree.text(it) for it in tree.source().files() if it.endswith(_CODE))
        data.add_if_database(path, now.entries[path], now)
        return data.is_database(path)

    return [path for path in now.files() if is_secret_name(path) or is_store(path)]


def mounts_of(paths: Mapping[str, bool]) -> list[str]:
    """The paths under which the app is known to serve files."""
    above = {f"/{folder}/" for path, is_file in paths.items() if is_file for folder in folders_above(path.lstrip("/"))}
    return sorted({"/", *above}, key=lambda mount: (mount.count("/"), mount))[:_MOST_MOUNTS]


async def check_leaks(app: RunningApp, tree: Tree) -> Check:
    """Call it once the app has been used, while its recipe runs."""
    room, secrets = app.room, secrets_of(tree, app.room.box.options.env)
    values, labels = list(secrets.values), dict(enumerate(secrets.values.values()))
    try:
        received = _Received(paths={}, hits=[])
        if room.browser.is_open:
            received = await room.browser.call("received", _Received, seconds=_SECONDS, values=[*values])
        folders = {".", *(project.folder for project in find_projects(tree))}
        request = {
            "origin": "{0.scheme}://{0.netloc}".format(urlsplit(app.url)),
            "mounts": mounts_of(received.paths),
            "files": private_files(tree, await room.snapshot(), room.app_wrote, received.paths),
            "planted": [".git/HEAD", *(posixpath.normpath(f"{folder}/.env") for folder in sorted(folders))],
            "values": values,
            "seconds": _SECONDS,
        }
        result = await room.box.run(
            sandboxed.command("served"), stdin=json.dumps(request).encode(), timeout=2 * _SECONDS
        )
        served = _Served.model_validate_json(result.output)
    except (BrowserFailed, ValidationError):
        received, served = _Received(paths={}, hits=[]), _Served(found=[], is_whole=False)
    # A finding names no built file, as its name changes with every build.
    faults = {
        name: _("{name} is for a private key, and the build puts it into the page.", name=name)
        for name in secrets.in_page
    }
    for path, address, index in [*served.found, *(("", address, index) for index, address in received.hits)]:
        what = path if index is None else labels.get(index, "")
        faults.setdefault(what, _("{what} reaches the browser, at {address}", what=what, address=address))
    if faults:
        advice = _("Serve only the folder of public files, and use secrets only in the server's code.")
        return Check(
            name="secrets",
            status="failed",
            evidence=clip("\n".join([*faults.values(), advice]), EVIDENCE),
            project=app.project,
            findings=list(faults),
            report="whole" if served.is_whole else "partial",
        )
    if not served.is_whole:
        return NotRun("secrets", app.project, _("The search for secrets in what is served did not finish.")).as_check()
    evidence = _("No secret, database or repository is served.")
    return Check(name="secrets", status="passed", evidence=evidence, project=app.project)
