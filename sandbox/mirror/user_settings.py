"""Finds the registries that the user's own npm, uv or pip would use.

A project's files are never read: a task can write them.
"""

import base64
import configparser
import netrc
import os
import re
import sys
import tomllib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from urllib.parse import quote, urlsplit

from sandbox.errors import SettingError
from sandbox.mirror import Index, Registry
from sandbox.wording import _

_LINE = re.compile(r"""\s*([^\s=;#]+)\s*=\s*(?:"(.*)"|'(.*)'|([^;#]*?))\s*(?:[;#].*)?""")
_VARIABLE = re.compile(r"\$\{([^${}?]+)\??\}")


def with_npmrc(registry: Registry) -> Registry:
    """If `registry` has no URL, give it the one in the user's `.npmrc`, and the login that is stored for it there."""
    if registry.url:
        return registry
    own = os.environ.get("npm_config_userconfig") or os.environ.get("NPM_CONFIG_USERCONFIG")  # noqa: SIM112
    path = Path(os.path.expanduser(own or "~/.npmrc"))
    values = _read_npmrc(path)
    if not (url := values.get("registry")):
        return registry
    if not (parts := re.fullmatch(r"(https?:)//([^\s/?#]+[^\s?#]*)", url)):
        raise SettingError(
            _("The registry in {path} is not a plain http(s) URL. Correct it, or set HUTCH_NPM_REGISTRY.", path=path)
        )
    scheme, rest = parts.groups()
    try:
        token, login = _credentials(values, rest.rstrip("/"))
    except ValueError:
        raise SettingError(_("The registry's _auth or _password in {path} is not base64 text.", path=path)) from None
    return replace(registry, url=f"{scheme}//{login}{rest}", token=token, origin=str(path))


def _read_npmrc(path: Path) -> dict[str, str]:
    try:
        text = path.read_text("utf-8-sig", "replace") if path.is_file() else ""
    except OSError as error:
        raise SettingError(f"{path} can't be read ({error.strerror}). Fix that, or set HUTCH_NPM_REGISTRY.") from None
    values = {}
    for line in text.splitlines():
        if line.lstrip().startswith("["):  # npm takes no settings from a section.
            break
        if match := _LINE.fullmatch(line):
            value = match[2] or match[3] or match[4] or ""
            values[match[1]] = _VARIABLE.sub(lambda name: os.environ.get(name[1], ""), value)
    return values


def _credentials(values: dict[str, str], address: str) -> tuple[str | None, str]:
    """A token, or a login to put in the URL. As in npm, the longest path that has one decides."""
    while address:
        for prefix in (f"//{address}/:", f"//{address}:"):
            token, pair, user, password = (
                values.get(prefix + key) for key in ("_authToken", "_auth", "username", "_password")
            )
            if token:
                return token, ""
            if pair or (user and password):
                login = _decode(pair) if pair else f"{user}:{_decode(password or '')}"
                return None, quote(login, safe=":") + "@"
        address = address.rpartition("/")[0]
    return None, ""


def _decode(text: str) -> str:
    return base64.b64decode(text + "==").decode()


_FIX = "Correct it, or set HUTCH_PYPI_INDEX."


def users_index() -> Index:
    """Variables come before files, and uv before pip."""
    for origin, read in _places():
        try:
            if not (value := (read() or "").strip()):
                continue
            # uv lets an index have a name, under which other variables hold its login.
            if match := re.fullmatch(r"(?:([\w.-]+)=)?(https?://[^\s/?#]+[^\s?#]*)", value):
                return Index(_with_login(match[2], match[1] or ""), origin=origin)
            return Index(origin=origin, problem=f"The index in {origin} is not a plain http(s) URL. {_FIX}")
        except (OSError, ValueError, configparser.Error):  # Their messages may quote a password.
            return Index(origin=origin, problem=f"The settings in {origin} can't be read. {_FIX}")
    return Index()


def _places() -> Iterator[tuple[str, Callable[[], str | None]]]:
    for name in ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "PIP_INDEX_URL"):
        yield name, partial(os.environ.get, name)
    home = Path(os.path.expanduser("~"))
    user = Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config")
    system = [Path(folder) for folder in (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")]
    uv = [folder / "uv/uv.toml" for folder in (user, *system, Path("/etc"))]
    if own := os.environ.get("UV_CONFIG_FILE"):
        uv = [Path(own)]
    pip = [user / "pip/pip.conf", home / ".pip/pip.conf"]
    if sys.platform == "darwin":
        pip.insert(0, home / "Library/Application Support/pip/pip.conf")
    if (own := os.environ.get("PIP_CONFIG_FILE")) and os.path.exists(own):
        pip = [Path(own)]
    pip += [Path("/etc/pip.conf"), *(folder / "pip/pip.conf" for folder in system)]
    for paths, read in ((uv, _in_uv_toml), ([] if own == os.devnull else pip, _in_pip_conf)):
        yield from ((str(path), partial(read, path)) for path in paths if os.path.isfile(path))


def _in_uv_toml(path: Path) -> str:
    settings = tomllib.loads(path.read_text("utf-8-sig"))
    for index in indexes if isinstance(indexes := settings.get("index"), list) else ():
        match index:
            case {"default": True, "url": str(url)}:
                return f"{index['name']}={url}" if "name" in index else url
    match settings:
        case {"index-url": str(url)} | {"pip": {"index-url": str(url)}}:
            return url
    return ""


def _in_pip_conf(path: Path) -> str:
    parser = configparser.RawConfigParser()
    parser.read_string(path.read_text("utf-8-sig", "replace"))
    values = (
        parser.get(part, key, fallback="") for part in ("install", "global") for key in ("index-url", "index_url")
    )
    return next(filter(None, values), "")


def _with_login(url: str, name: str) -> str:
    parts = urlsplit(url)
    if "@" in parts.netloc:
        return url
    prefix = f"UV_INDEX_{re.sub(r'[.-]', '_', name).upper()}"
    user, password = (os.environ.get(f"{prefix}_{part}", "") for part in ("USERNAME", "PASSWORD"))
    if not (user or password):
        with suppress(OSError, ValueError, netrc.NetrcParseError):  # pip and uv also go on without it.
            # Only the entry for this host counts. The `default` entry was not written with the index in mind.
            user, __, password = netrc.netrc(os.environ.get("NETRC")).hosts.get(parts.hostname or "", ("", "", ""))
    login = f"{quote(user, safe='')}:{quote(password, safe='')}@" if user or password else ""
    return url.replace("://", f"://{login}", 1)
