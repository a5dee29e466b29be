"""Which of the user's files may hold secrets. `--from` and `--docs` leave those out."""

import re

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
# Each pattern starts with fixed text, so that a large file is searched quickly.
_KEYS = [
    re.compile(pattern)
    for pattern in (
        r"""PRIVATE KEY(?: BLOCK)?-----(?:[\s"'+,]|\\[nr]){1,99}+"""
        r"(?:[\w+/]{60,}+(?!\s{0,9}(?:\.\.\.|…))|Proc-Type:|Version:|Comment:)",
        r"client-key-data: {0,9}LS0t",
        r"Private-Lines: \d",
        r"AGE-SECRET-KEY-1[A-Z0-9]{58}",
    )
]
_TOKENS = [
    re.compile(rf"{start}(?<![A-Za-z0-9_-]{start}){rest}(?![\w-])")
    for start, rest in (
        ("gh", r"[pousr]_([A-Za-z0-9]{36})"),
        ("github_pat_", r"(\w{82})"),
        ("glpat-", r"([\w-]{20,300}+)"),
        ("npm_", r"([A-Za-z0-9]{36})"),
        ("pypi-AgE", r"([\w-]{50,999}+)"),
        ("hf_", r"([A-Za-z]{34})"),
        ("xox", r"[abprs]-(\d{8}[\w-]{20,200}+)"),
        ("sk-", r"((?:proj|ant|svcacct|admin|or-v1)-[\w-]{40,300}+|[A-Za-z0-9]{32,64}+)"),
        ("sk_live_", r"([A-Za-z0-9]{24,200}+)"),
        ("rk_live_", r"([A-Za-z0-9]{24,200}+)"),
    )
] + [
    re.compile(rf"""{name}["']? {{0,9}}[=:] {{0,9}}["']?([A-Za-z0-9+/]{{40}})(?![\w+/])""")
    for name in ("secret_access_key", "SECRET_ACCESS_KEY", "ecretAccessKey")
]
# A package manager's settings are often shared, so they count only if they hold a login.
_PACKAGER = re.compile(r"\.?(npmrc|yarnrc(\.yml)?|bunfig\.toml|pip\.(conf|ini)|gemrc|auth\.json|pnpm-workspace\.yaml)")
_LOGINS = [
    re.compile(
        r"""(?:_auth|_authToken|npmAuthToken|npmAuthIdent|(?<![a-z-])(?:token|password))"""
        r"""(?:["']? {0,9}[=:] {0,9}["']?|["']? {1,9}["'])([^\s"']{1,999})""",
        re.IGNORECASE,
    ),
    re.compile(r"(?m)^[^\s#;]{0,300}_(?:auth|authToken|password) {1,9}([^\s\"'=:]{1,999})"),
    re.compile(r"https?://(?:[^\s/@:]{0,200}+:)?([^\s/@]{1,999}+)@"),
]
_PLACEHOLDER = re.compile(r"^[$<{%]|example|xxxx|your|abcdefg|1234567|(.)\1{7}", re.IGNORECASE)


def is_secret_name(path: str) -> bool:
    """Whether a path, written with `/`, is that of a file for secrets, or of an editor's copy of one."""
    path = _original(path)
    return bool(_NAMES.fullmatch(path)) and not _HARMLESS.search(path)


def holds_secret(path: str, text: str) -> bool:
    """Whether a file's text holds a private key, a token of a known form, or a package registry's login."""
    patterns = _TOKENS + _LOGINS if _PACKAGER.fullmatch(_original(path).rpartition("/")[2]) else _TOKENS
    values = (found[1] for pattern in patterns for found in pattern.finditer(text))
    return any(key.search(text) for key in _KEYS) or not all(map(_PLACEHOLDER.search, values))


def _original(path: str) -> str:
    folder, slash, name = path.lower().rpartition("/")
    return folder + slash + _COPY.sub("", name.removeprefix("#"))
