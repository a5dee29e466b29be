"""Finds the files of a project that can run code on the host by themselves: through git, an editor or an install."""

import hashlib
import json
import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from agent.core.wording import N_, _
from agent.store.tree import Tree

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


def _risks_of_git(text: str) -> list[str]:
    section, risky = "", []
    for line in text.split("\n"):
        at = 0
        while header := _GIT_SECTION.match(line, at):
            section, at = header[1].lower(), header.end()
        key, __, value = (part.strip() for part in line[at:].partition("="))
        if key and key[0] not in "#;":
            name = f"{section}.{key.lower()}"
            # `ext::` addresses run a command, and quotes or a continued line could hide one.
            odd = name.endswith("url") and re.search(r'::|["\\]|^-', value)
            if odd or value.endswith("\\") or not _PLAIN_GIT.fullmatch(name):
                risky.append(f"{name[:100]}={value}")
        section = section[:100]
    return risky


def _risks_of_package(text: str) -> list[str]:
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


def _risks_of_editor(text: str) -> list[str]:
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


def _risks_of_packager(text: str) -> list[str]:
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


def _risks_of_dotenv(text: str) -> list[str]:
    pairs = (line.partition("=") for line in text.splitlines())
    named = ((re.sub(r"^export\s+", "", key.strip()).strip("'"), value) for key, equals, value in pairs if equals)
    return [f"{key}={value}" for key, value in named if _HUTCH.fullmatch(key)]


Reader = Callable[[str], list[str]]

_GIT = r"\.git(/(modules|worktrees)/.{1,255})?"
_SET_UP_HOOK = N_("git runs this hook once it is set up")
# The end of a path, why it matters, and for a file that is often harmless, a reader of its risky settings.
_KINDS: list[tuple[str, str, Reader | None]] = [
    (rf"{_GIT}/hooks/[^/]+(?<!\.sample)", N_("git runs this hook"), None),
    (rf"{_GIT}/config(\.worktree)?", N_("git may run a program through these settings"), _risks_of_git),
    (rf"\.git|{_GIT}/commondir", N_("it points git to another folder's settings and hooks"), None),
    (r"\.(husky|githooks)/(_/)?[^./][^/]*(?<!\.md)", _SET_UP_HOOK, None),
    (r"\.?lefthook(-local)?\.(ya?ml|toml|json)|\.pre-commit-config\.yaml", N_("it defines git hooks"), None),
    (r"\.(vscode|zed)/tasks\.json", N_("an editor can run these tasks when the folder is opened"), None),
    (r"\.(vscode|zed)/settings\.json|[^/]*\.code-workspace", N_("an editor may run what it names"), _risks_of_editor),
    (
        r"\.idea/(workspace\.xml|watchertasks\.xml|startup[^/]*\.xml|externaldependencies\.xml"
        r"|(runconfigurations|tools)/[^/]+)|\.nvim\.lua|\.n?vimrc|\.exrc|\.dir-locals\.el",
        N_("an editor may run what it names"),
        None,
    ),
    (r"\.devcontainer\.json|\.devcontainer/([^/]+/)?devcontainer\.json", N_("it can run commands on the host"), None),
    (
        r"\.mcp\.json|\.(vscode|cursor|roo|windsurf|kiro/settings)/(mcp|hooks)\.json|opencode\.jsonc?"
        r"|\.(claude|gemini)/settings(\.local)?\.json|\.codex/(config\.toml|hooks\.json)|\.aider\.conf\.yml"
        r"|\.(claude|cursor|github|kiro|clinerules)/hooks/[^/]+|\.opencode/plugins?/[^/]+",
        N_("a coding agent runs the hooks or servers that it names"),
        None,
    ),
    (r"package\.json", N_("an install runs these scripts"), _risks_of_package),
    (r"binding\.gyp", N_("an install runs this native build"), None),
    (r"\.pnpmfile\.[cm]?js", N_("pnpm runs it on every install"), None),
    (r"\.npmrc|\.yarnrc(\.yml)?|pnpm-workspace\.yaml", N_("these settings run or download code"), _risks_of_packager),
    (
        r"\.envrc|\.?mise(\.[^/]+)?\.toml|\.?mise/config(\.[^/]+)?\.toml",
        N_("a shell hook runs it on entering the folder"),
        None,
    ),
    (r"\.env", N_("Hutch would load these settings if it were run there"), _risks_of_dotenv),
]
_PATTERNS = [(re.compile(rf"(?:^|/)(?:{end})\Z", re.DOTALL), why, reader) for end, why, reader in _KINDS]
_ANY = re.compile(rf"(?:^|/)(?:{'|'.join(end for end, _why, _reader in _KINDS)})\Z", re.DOTALL)
# If one of these folders is a link, tools read files with harmless-looking names as settings or hooks.
_SETTINGS_FOLDER = re.compile(
    r"(^|/)\.(git|husky|githooks|vscode|zed|idea|devcontainer|claude|cursor|gemini|codex|opencode|kiro|roo|mise)(/|\Z)"
)


@dataclass(frozen=True)
class Hazard:
    """`path` is as the tree has it, so strip its control characters before showing it. `why` is short and printable."""

    path: str
    why: str


def host_hazards(tree: Tree, start: Tree | None = None) -> list[Hazard]:
    """With `start`, only the hazards that are new or have changed since."""
    known = set(_scan(start)) if start else set()
    new = [hazard for hazard, fingerprint in _scan(tree) if (hazard, fingerprint) not in known]
    return sorted(new, key=lambda hazard: hazard.path)


def grouped(hazards: list[Hazard]) -> list[Hazard]:
    """husky writes a file for every hook that git knows. As many findings would bury the others."""
    groups: dict[Hazard, list[Hazard]] = {}
    for hazard in hazards:
        folder = hazard.path.rpartition("/")[0]
        is_generated = hazard.why == _(_SET_UP_HOOK) and f"/{folder}".endswith("/.husky/_")
        groups.setdefault(Hazard(f"{folder}/*", "") if is_generated else hazard, []).append(hazard)
    return [
        Hazard(group.path, _("git runs these {count} files once husky is set up", count=len(members)))
        if members[1:]
        else members[0]
        for group, members in groups.items()
    ]


def _scan(tree: Tree) -> Iterator[tuple[Hazard, object]]:
    """Each hazard, with a value that changes when the hazard does."""
    folded = {path: _fold(path) for path, entry in tree.entries.items() if entry.kind != "folder"}
    repositories = _bare_repositories(set(folded.values()))
    for path, name in folded.items():
        folder, __, base = name.rpartition("/")
        if tree.entries[path].kind == "link":
            target = b"".join(tree.chunks(tree.entries[path]))
            if _may_leave_project(path, target):
                yield Hazard(path, _("this link may lead out of the project")), target
            elif _ANY.search(name) or _SETTINGS_FOLDER.search(name):
                yield Hazard(path, _("this link makes a tool take settings or hooks from another file")), target
        elif folder in repositories and base in ("head", "config", "commondir"):
            why = _("git may take this folder for a repository, and obey its settings and hooks")
            yield Hazard(path, why), _fingerprint(tree, path)
        elif folder.rpartition("/")[2] == "hooks" and folder.rpartition("/")[0] in repositories:
            if not base.endswith(".sample"):
                yield Hazard(path, _("git runs this hook")), _fingerprint(tree, path)
        elif _ANY.search(name):
            yield from _inspect_file(tree, path, name)


def _inspect_file(tree: Tree, path: str, name: str) -> Iterator[tuple[Hazard, object]]:
    why, reader = next((_(why), reader) for pattern, why, reader in _PATTERNS if pattern.search(name))
    if reader is None:
        yield Hazard(path, why), _fingerprint(tree, path)
    elif (data := tree.read(path)) is None:
        yield Hazard(path, _("it can name programs to run, and is too large to check")), _fingerprint(tree, path)
    elif settings := reader(data.decode("utf-8-sig", "replace")):
        # Values stay out of the message, since they may be secrets.
        names = list(dict.fromkeys(setting.partition("=")[0][:40] for setting in settings))
        shown = ascii(", ".join(names[:5]))[1:-1][:200] + (_(" and more") if names[5:] else "")
        yield Hazard(path, f"{why}: {shown}"), tuple(settings)


def _fingerprint(tree: Tree, path: str) -> tuple[bytes, bool]:
    digest, entry = hashlib.sha256(), tree.entries[path]
    for chunk in tree.chunks(entry):
        digest.update(chunk)
    return digest.digest(), bool(entry.mode & 0o100)


def _fold(path: str) -> str:
    """The name as macOS or Windows may read it: without case, invisible letters, or dots and spaces at an end."""
    if not path.isascii():
        path = "".join(c for c in unicodedata.normalize("NFKC", path) if unicodedata.category(c) != "Cf")
    return "/".join(part.rstrip(". ") for part in path.casefold().replace("\\", "/").split("/"))


def _bare_repositories(names: set[str]) -> set[str]:
    folders = {name.rpartition("/")[0] for name in names if name.rpartition("/")[2] == "head"}
    return {
        folder
        for folder in folders
        if ".git" not in folder.split("/")
        and any(f"{folder}/{other}".lstrip("/") in names for other in ("config", "commondir"))
    }


def _may_leave_project(path: str, target: bytes) -> bool:
    if re.match(rb"[/\\]|[A-Za-z]:", target):
        return True
    steps = [step for step in re.split(rb"[/\\]", target) if step not in (b"", b".")]
    climbs = next((at for at, step in enumerate(steps) if step != b".."), len(steps))
    # A `..` after a name can lead anywhere, because that name may be a link too.
    return climbs > path.count("/") or b".." in steps[climbs:]
