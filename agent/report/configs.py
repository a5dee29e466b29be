"""Finds the entries of untrusted settings files that can run a program, each as `name=value`."""

import json
import re

_INSTALL_SCRIPTS = (
    *("preinstall", "install", "postinstall", "preprepare", "prepare", "postprepare"),
    *("prepublish", "dependencies", "pnpm:devPreinstall"),
)
# Git has too many settings that name programs to list, so this lists those that can't.
_PLAIN_GIT = re.compile(
    r"core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode|symlinks|autocrlf"
    r"|eol|safecrlf|quotepath|sparsecheckout)|user\.(name|email)|init\.defaultbranch|remote\.(url|pushurl|fetch|tagopt)"
    r"|branch\.(remote|merge|rebase|vscode-merge-base)|pull\.(rebase|ff)|push\.(default|autosetupremote)|fetch\.prune"
    r"|extensions\.(objectformat|refstorage)|submodule\.(url|active)|gc\.auto|color\.ui|lfs\.repositoryformatversion"
)
_GIT_SECTION = re.compile(r'\s*\[([\w.-]+)(?:\s+"(?:[^"\\]|\\.)*")?\]')
_EDITOR = re.compile(
    r"path|executable|command|binary|runtime|tsdk|shell|terminal\.|task|args|argv|interpreter|server|plugin|runonsave"
    r"|\.home|autoapprove|mcp|\\u",
    re.IGNORECASE,
)
_JSON_TOKEN = re.compile(r'//[^\n]*|/\*.*?(?:\*/|\Z)|"(?:[^"\\\n]|\\.)*"?|[^\s"/]', re.DOTALL)
_PACKAGER = re.compile(
    r"(.*:)?(npm)?registry(server)?|git|shell|scriptshell|nodeoptions|onloadscript|initmodule|nodegyp|editor|browser"
    r"|(user|global)config|(global)?pnpmfile|yarnpath|plugins|configdependencies|dangerouslyallowallbuilds"
)
_HUTCH = re.compile(r"OPENAI_BASE_URL|MODEL_NAME|NPM_CONFIG_REGISTRY|HUTCH_.*", re.IGNORECASE)


def git(text: str) -> list[str]:
    section, risky = "", []
    for line in text.split("\n"):
        at = 0
        while header := _GIT_SECTION.match(line, at):
            section, at = header[1].lower(), header.end()
        key, _, value = (part.strip() for part in line[at:].partition("="))
        if key and key[0] not in "#;":
            name = f"{section}.{key.lower()}"
            # `ext::` addresses run a command, and quotes or a continued line could hide one.
            odd = name.endswith("url") and re.search(r'::|["\\]|^-', value)
            if odd or value.endswith("\\") or not _PLAIN_GIT.fullmatch(name):
                risky.append(f"{name[:100]}={value}")
        section = section[:100]
    return risky


def package(text: str) -> list[str]:
    try:
        manifest = json.loads(text)
    except json.JSONDecodeError:
        return []  # No package manager can read it either.
    except (ValueError, RecursionError):
        return [f"any, as the file can't be checked={text}"]
    scripts = manifest.get("scripts") if isinstance(manifest, dict) else None
    if not isinstance(scripts, dict):
        return []
    return [f"{name}={scripts[name]}" for name in _INSTALL_SCRIPTS if isinstance(scripts.get(name), str)]


def editor(text: str) -> list[str]:
    """These files are JSON with comments, and editors tolerate syntax errors, so this reads tokens."""
    tokens = [token for token in _JSON_TOKEN.findall(text) if not token.startswith("/")]
    risky = []
    end = 0
    for at, token in enumerate(tokens[:-1]):
        if at >= end and tokens[at + 1] == ":" and _EDITOR.search(token):
            end, depth = at + 2, 0
            while end < len(tokens) and (depth or tokens[end] not in (",", "}")):
                depth += (tokens[end] in ("{", "[")) - (tokens[end] in ("}", "]"))
                end += 1
            risky.append(token.strip('"') + "=" + "".join(tokens[at + 2 : end]))
    return risky


def packager(text: str) -> list[str]:
    risky: list[list[str]] = []
    inside = False
    for line in text.splitlines():
        key = re.split(r"[=\s]", line.strip(), maxsplit=1)[0].removesuffix(":").strip("\"'[]")
        if not key.startswith(("#", ";")) and _PACKAGER.fullmatch(re.sub("[-_]", "", key.lower())):
            risky.append([f"{key}={line}"])
            inside = True
        elif inside := inside and line.startswith((" ", "-")):
            risky[-1].append(line)
    return ["\n".join(lines) for lines in risky]


def dotenv(text: str) -> list[str]:
    pairs = (line.partition("=") for line in text.splitlines())
    named = ((re.sub(r"^export\s+", "", key.strip()).strip("'"), value) for key, equals, value in pairs if equals)
    return [f"{key}={value}" for key, value in named if _HUTCH.fullmatch(key)]
