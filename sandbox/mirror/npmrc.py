"""Finds the registry that the user's own npm would use. A project's `.npmrc` is never read: a task can write it."""

import base64
import os
import re
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

from sandbox.errors import SettingError
from sandbox.mirror import Registry

_LINE = re.compile(r"""\s*([^\s=;#]+)\s*=\s*(?:"(.*)"|'(.*)'|([^;#]*?))\s*(?:[;#].*)?""")
_VARIABLE = re.compile(r"\$\{([^${}?]+)\??\}")


def with_npmrc(registry: Registry) -> Registry:
    """If `registry` has no URL, give it the one in the user's `.npmrc`, and the login that is stored for it there."""
    if registry.url:
        return registry
    own = os.environ.get("npm_config_userconfig") or os.environ.get("NPM_CONFIG_USERCONFIG")  # noqa: SIM112
    path = Path(os.path.expanduser(own or "~/.npmrc"))
    values = _read(path)
    if not (url := values.get("registry")):
        return registry
    if not (parts := re.fullmatch(r"(https?:)//([^\s/?#]+[^\s?#]*)", url)):
        raise SettingError(f"The registry in {path} is not a plain http(s) URL. Correct it, or set HUTCH_NPM_REGISTRY.")
    scheme, rest = parts.groups()
    try:
        token, login = _credentials(values, rest.rstrip("/"))
    except ValueError:
        raise SettingError(f"The registry's _auth or _password in {path} is not base64 text.") from None
    return replace(registry, url=f"{scheme}//{login}{rest}", token=token, origin=str(path))


def _read(path: Path) -> dict[str, str]:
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
