"""Finds secrets: by a file's name, by Kingfisher's rules for each provider's keys, and by the run's own variables."""

import os
import re
import threading
from base64 import urlsafe_b64decode
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING

from agent.store.data import is_source
from sandbox import is_loopback

if TYPE_CHECKING:
    from kingfisher_sdk import Scanner

SEARCHED = 20 << 20
"""The bytes of a file that are searched."""
MASK = "HUTCH_MASKED_"
"""The start of a placeholder."""
FOR_THE_PAGE = re.compile(r"(VITE|REACT_APP|VUE_APP|GATSBY|(\w+_)?PUBLIC)_")
"""The bundlers put a variable with such a prefix into the page."""

_NAMES = re.compile(
    r"(.*/)?("
    r"\.env([._-][^/]*)?|\.envrc(\.[^/]*)?|[^/]+\.env(\.local)?|\.dev\.vars(\.[^/]*)?|\.secrets?"
    r"|[._]netrc|\.(git-credentials|pypirc|pgpass|htpasswd|my\.cnf|s3cfg|boto|vault-token|dockercfg|terraformrc)"
    r"|\.(bash|zsh|psql|mysql|python|node_repl)_history|\.docker/config\.json|\.kube/config|kubeconfig"
    r"|id_(rsa|dsa|ecdsa|ed25519)(_sk)?|[^/]*\.(key|p12|pfx|jks|keystore|ppk|kdbx|tfstate|tfvars(\.json)?)"
    r"|\.?credentials|([^/]*[._-])?(secrets?|credentials)\.(json|ya?ml|toml|ini|csv|properties|txt)"
    r"|client_secret[^/]*\.json|[^/]*accesskeys?\.csv)",
    re.DOTALL,
)
_COPY = re.compile(r"(~|#|\.(bak|backup|old|orig|save|sw[op])| copy)$")
_HARMLESS = re.compile(
    r"(?<![a-z])(example|sample|template|dist|schema)(?![a-z])[^/]*$|\.d\.ts$|(?<![a-z])pub(lic)?\.key$"
    r"|(^|/)(\.github/workflows|locales?|i18n|lang|translations)/.*\.(json|ya?ml|properties)$"
)
# Kingfisher has no rule for a key of no known form. These run on lowercase text, and each starts with fixed text, so
# that a large file is searched quickly.
_NAMED_VALUES = [
    *(
        re.compile(word + rb"""[\w-]{0,20}+["']? {0,9}(?:=>|:=|[=:]) {0,9}["'`]?([\w+/.-]{16,300}+=*+)(?![(\[])""")
        for word in (b"secret", b"token", b"passw", b"api_key", b"apikey", b"api-key", b"access_key", b"accesskey")
    ),
    re.compile(rb"bearer ([\w+/.-]{16,2000}+=*+)"),
]
_ADDRESS = re.compile(rb"://([^\s/@:]{0,200}+:([^\s/'\"]{1,300}))@([\w.-]+)")
# In a long stretch of base64, such as an inlined picture, any key's form turns up by chance.
_BLOB_BYTES = 200
_BLOB = re.compile(rb"[A-Za-z0-9+/]{%d}" % _BLOB_BYTES)
_SECRET_VARIABLE = re.compile(r"KEY|TOKEN|SECRET|PASS|PWD|CREDENTIAL|AUTH", re.IGNORECASE)
# A package manager's settings are often shared, so they count only if they hold a login.
_PACKAGER = re.compile(r"\.?(npmrc|yarnrc(\.yml)?|bunfig\.toml|pip\.(conf|ini)|gemrc|auth\.json|pnpm-workspace\.yaml)")
_LOGINS = [
    re.compile(
        rb"""(?:_auth|_authToken|npmAuthToken|npmAuthIdent|(?<![a-z-])(?:token|password))"""
        rb"""(?:["']? {0,9}[=:] {0,9}["']?|["']? {1,9}["'])([^\s"']{1,999})""",
        re.IGNORECASE,
    ),
    re.compile(rb"(?m)^[^\s#;]{0,300}_(?:auth|authToken|password) {1,9}([^\s\"'=:]{1,999})"),
    re.compile(rb"https?://(?:[^\s/@:]{0,200}+:)?([^\s/@]{1,999}+)@"),
]
_PLACEHOLDER = re.compile(rb"^[$<{%]|example|xxxx|your|abcdefg|1234567|(.)\1{7}", re.IGNORECASE)
# The rules for keys that their providers mean for a page. Google's key for Maps and Firebase has only one form.
_PUBLIC_RULE = re.compile(
    r"client-id|-pub(lic)?-|browser|sdk-key|delivery|gcp-api-key|mapbox|algolia|posthog-project|jwt"
)
_PRIVATE_NAME = re.compile(r"SECRET|PASSW|PRIVATE_KEY|SERVICE_ROLE")
_STAND_IN = re.compile(rf"{MASK}|\.\.\.|…".encode())
_loading = threading.Lock()


def is_secret_name(path: str) -> bool:
    """Whether a path, written with `/`, is that of a file for secrets, or of an editor's copy of one."""
    path = _original(path)
    return bool(_NAMES.fullmatch(path)) and not _HARMLESS.search(path)


def is_secret_file(path: str, data: bytes) -> bool:
    """Whether a file is there for its secret, so that nothing of use would be left without it."""
    has_key = b"PRIVATE KEY" in data and any(b"PRIVATE KEY" in secret for secret in _keys(path, data))
    return is_secret_name(path) or any(_logins(path, data)) or (has_key and not is_source(path))


def find_secrets(path: str, data: bytes) -> set[bytes]:
    """What no model should see of a user's file: keys of a known form, and random text that is named as a secret."""
    if not is_text(data):
        return set()
    lower = data[:SEARCHED].lower()
    named = {data[slice(*found.span(1))] for pattern in _NAMED_VALUES for found in pattern.finditer(lower)}
    return _keys(path, data) | set(_logins(path, data)) | set(filter(_looks_random, named))


def holds_secret(path: str, text: str) -> bool:
    return bool(find_secrets(path, text.encode(errors="replace")))


def gained_secret(path: str, before: bytes, after: bytes, variables: Collection[bytes]) -> bool:
    """Whether the run has put a key of a known form, or one of the `secret_variables`, into a file.

    Random text that is only named as a secret does not count here: the model makes that up for its tests.
    """
    found = {value for value in variables if value in after} | _keys(path, after) | set(_logins(path, after))
    return any(secret not in before for secret in found)


def private_keys(path: str, data: bytes) -> set[bytes]:
    """Keys of a known form that no browser should get."""
    return {key for key, rule in _found(path, data) if not _PUBLIC_RULE.search(rule) or _is_service_role(key)}


def names_private_key(variable: str) -> bool:
    """Whether a variable's name says so, or is that of a rule for a private key, as `OPENAI_API_KEY` is."""
    rule = variable.lower().replace("_", "-")
    is_known = any(it["id"].split(".")[1:2] == [rule] for it in _load_rules().rules.metadata())
    return bool(_PRIVATE_NAME.search(variable)) or (is_known and not _PUBLIC_RULE.search(rule))


def secret_variables(env: Mapping[str, str], *, random: bool = True) -> set[bytes]:
    """The values that must stay out of the project. One such as `production` is in many files for other reasons.

    With `random`, one that looks like a key counts under any name.
    """
    values: set[bytes] = set()
    for name, value in env.items():
        text = os.fsencode(value)
        is_named = _SECRET_VARIABLE.search(name) and "://" not in value and not _is_word(text)
        values |= {text} if is_named or (random and _looks_random(text)) else set()
        values |= {password for _login, password, _host in _ADDRESS.findall(text) if not _is_word(password)}
    return values


def _load_rules() -> "Scanner":
    """It takes a moment, and some seconds the first time on a machine. So it waits until it is needed."""
    with _loading:
        return _scanner()


@cache
def preload_rules() -> None:
    """Load them beside other work, for a search that is to come."""
    threading.Thread(target=_load_rules).start()


@cache
def _scanner() -> "Scanner":
    from kingfisher_sdk import Scanner

    return Scanner()


def _keys(path: str, data: bytes) -> set[bytes]:
    return {key for key, _rule in _found(path, data)}


def _found(path: str, data: bytes) -> set[tuple[bytes, str]]:
    """Each key with its rule. Scanning is offline: Hutch never has Kingfisher try a key on its provider."""
    if not is_text(data):
        return set()
    scanner, keys = _load_rules(), set()
    from kingfisher_sdk import ScanInput

    for found in scanner.scan_input(ScanInput(path.encode(errors="replace").decode(), data[:SEARCHED])):
        start, end = found.location["start_offset"], found.location["end_offset"]
        is_part = not (found.visible or "secret" in found.rule_id.rpartition("/")[2])  # Such as an account's name.
        if not is_part and not _BLOB.fullmatch(data, max(0, start - _BLOB_BYTES), start):
            key = data[start:end] if found.is_base64_encoded else found.secret.encode()
            keys.add((_secret_of(key, data[max(0, start - 300) : end + 300]), found.rule_id))
    return {(key, rule) for key, rule in keys if len(key) >= 8 and key in data and not _STAND_IN.search(key)}


def _is_service_role(token: bytes) -> bool:
    """Supabase's public key and its master key are both JSON web tokens."""
    with suppress(ValueError, IndexError):
        return b'"service_role"' in urlsafe_b64decode(token.split(b".")[1] + b"==")
    return False


def _secret_of(key: bytes, around: bytes) -> bytes:
    """Of an address, only the login is secret. A plain one for a service on the same machine is not."""
    for login, password, host in _ADDRESS.findall(around):
        if key in password or login in key:
            is_real = b"." in host and not is_loopback(host.decode()) and not _PLACEHOLDER.search(host)
            return bytes(login) if _looks_random(password) or (is_real and not _is_word(password)) else b""
    return key


def _logins(path: str, data: bytes) -> Iterator[bytes]:
    patterns = _LOGINS if _PACKAGER.fullmatch(_original(path).rpartition("/")[2]) else []
    return (found[1] for pattern in patterns for found in pattern.finditer(data) if not _PLACEHOLDER.search(found[1]))


def is_text(data: bytes) -> bool:
    return bool(data) and b"\0" not in data[:8000]


def _is_word(value: bytes) -> bool:
    return len(value) < 8 or (len(value) < 16 and value.isalpha())


def _looks_random(value: bytes) -> bool:
    """Unlike words and names, a key keeps changing between digits, capitals and small letters."""
    for part in re.findall(rb"[A-Za-z0-9+/]{16,}", value):
        runs = re.findall(rb"[0-9]+|[A-Z]?[a-z]+|[A-Z]+|[+/]", part)
        if len(part) < 3 * len(runs) and not _PLACEHOLDER.search(value):
            return True
    return False


def _original(path: str) -> str:
    folder, slash, name = path.lower().rpartition("/")
    return folder + slash + _COPY.sub("", name.removeprefix("#"))
