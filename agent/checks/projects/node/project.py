"""A package as its manifest describes it, and the package manager that works on it."""

import posixpath
import re
import secrets
import shlex
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

import yaml

from agent.checks.projects.project import Project
from agent.checks.projects.running import CheckContext, run_check
from agent.core.outcomes import Check
from agent.core.wording import _, listed
from sandbox import WORKSPACE, strip_controls

_MOST_ENTRIES = 500
_LONGEST_PATTERN = 255
_MOST_YAML = 100_000
LOCK_FILES = {"pnpm-lock.yaml": "pnpm", "package-lock.json": "npm", "yarn.lock": "yarn", "bun.lock": "bun"}
LOCK_FILES |= {"npm-shrinkwrap.json": "npm", "bun.lockb": "bun"}
_SETTINGS_FILES = {"pnpm-workspace.yaml": "pnpm", ".yarnrc.yml": "yarn", ".yarnrc": "yarn", "bunfig.toml": "bun"}
_NPM_SETTING = re.compile(r"(?m)^(legacy-peer-deps|package-lock)\b")
PIN_FILES = (".nvmrc", ".node-version", ".tool-versions", ".bun-version", "bunfig.toml")
# These may name code of the project's own: Yarn itself, or a plugin.
YARN_SETTINGS = (".yarnrc", ".yarnrc.yml")


@dataclass
class Package(Project):
    """A folder with a package.json, or with a server.js alone."""

    ecosystem = "node"

    manifest: dict[str, Any] = field(default_factory=dict)
    inside: list["Package"] = field(default_factory=list, compare=False, repr=False)
    """The packages below it."""

    def relative(self, path: str) -> str:
        """A path of the workspace, from the package's folder."""
        return posixpath.relpath(posixpath.join(WORKSPACE, path), posixpath.join(WORKSPACE, self.folder))

    def table(self, key: str) -> dict[str, str]:
        table = self.manifest.get(key)
        pairs = list(table.items())[:_MOST_ENTRIES] if isinstance(table, dict) else []
        return {strip_controls(name): strip_controls(value) for name, value in pairs if isinstance(value, str)}

    @property
    def name(self) -> str:
        return str(self.manifest.get("name") or "")

    @cached_property
    def scripts(self) -> dict[str, str]:
        return self.table("scripts")

    @cached_property
    def packages(self) -> set[str]:
        return {name for kind in ("d", "devD", "optionalD") for name in self.table(f"{kind}ependencies")}

    @cached_property
    def members(self) -> list[str]:
        """The patterns of the workspace that this project is the root of."""
        listed = self.manifest.get("workspaces")
        listed = listed.get("packages") if isinstance(listed, dict) else listed
        patterns = self.pnpm_settings.get("packages", listed)
        patterns = patterns[:_MOST_ENTRIES] if isinstance(patterns, list) else []
        return [posixpath.normpath(pattern[:_LONGEST_PATTERN]) for pattern in patterns if isinstance(pattern, str)]

    @cached_property
    def pnpm_settings(self) -> dict[str, Any]:
        """Empty if the file can't be read: pnpm's install then says what is wrong with it."""
        try:
            # This loader builds only text, lists and maps, and does not expand merge keys.
            settings = yaml.load(self.text("pnpm-workspace.yaml")[:_MOST_YAML], yaml.BaseLoader)
        except (yaml.YAMLError, RecursionError):
            return {}
        return settings if isinstance(settings, dict) else {}

    @cached_property
    def packages_above(self) -> list["Package"]:
        return [above for above in self.ancestors() if isinstance(above, Package)]

    @cached_property
    def root(self) -> "Package":
        for above in self.packages_above:
            inner = posixpath.relpath(self.folder, above.folder)
            matching = [pattern for pattern in above.members if fnmatchcase(inner, pattern.removeprefix("!"))]
            if matching and not any(pattern.startswith("!") for pattern in matching):
                return above
        return self

    @cached_property
    def declared_client(self) -> str | None:
        engines = self.root.manifest.get("devEngines")
        entries = engines.get("packageManager") if isinstance(engines, dict) else None
        names = [str(self.root.manifest.get("packageManager")).partition("@")[0]]
        names += [
            it.get("name", "") for it in (entries if isinstance(entries, list) else [entries]) if isinstance(it, dict)
        ]
        return next((name for name in names if name in LOCK_FILES.values()), None)

    @cached_property
    def locked_by(self) -> str | None:
        owners = [owner for lock, owner in LOCK_FILES.items() if self.root.has(lock)]
        return self.declared_client if self.declared_client in owners else next(iter(owners), None)

    @cached_property
    def client(self) -> str:
        """The package manager. Where nothing points to one, pnpm is the fastest to install with."""
        root = self.root
        hinted = (client for name, client in _SETTINGS_FILES.items() if root.has(name))
        if client := self.declared_client or self.locked_by or next(hinted, None):
            return client
        if root.packages_above and root.packages_above[0].locked_by == "npm":  # Its authors use npm.
            return "npm"
        # pnpm would ignore these, and hide the packages that the project uses without naming them.
        made_for_npm = "overrides" in root.manifest or _NPM_SETTING.search(root.text(".npmrc"))
        return "pnpm" if root.packages and not (root.members or made_for_npm) else "npm"

    @property
    def install(self) -> str | None:
        # Yarn 4 runs no script before an install, even of nothing.
        needed = self.packages or self.members or (self.client == "yarn" and self.scripts)
        return f"{self.client} install" if self.root is self and needed else None

    @property
    def version_commands(self) -> dict[str, str]:
        if self.root is not self:
            return {}
        uses_bun = any("bun" in body.split() for package in (self, *self.inside) for body in package.scripts.values())
        return {name: f"{name} -v" for name in ("node", self.client, *["bun"] * uses_bun)}

    @property
    def lock_files(self) -> list[str]:
        names = [name for name, client in LOCK_FILES.items() if client == self.client]
        return [self.path(next(filter(self.has, names), names[0]))] if self.install else []

    async def check_install(self, context: CheckContext) -> Check | None:
        if self.problem or not self.install:
            return await super().check_install(context)
        return await run_install(context, self.install, self.folder)

    def config(self, tool: str) -> str:
        """The text of a tool's config file, whichever suffix it has."""
        return "".join(self.text(f"{tool}.config.{suffix}") for suffix in ("ts", "js", "mts", "mjs", "cjs"))

    def run(self, script: str) -> str:
        return f"{self.client} run {shlex.quote(script)}"

    def exec(self, command: str) -> str:
        """A shell command, with the project's own programs on its path."""
        quoted = shlex.quote(command)
        if self.client in ("pnpm", "npm"):
            return f"pnpm exec sh -c {quoted}" if self.client == "pnpm" else f"npx -c {quoted}"
        if self.client == "yarn" and "\n__metadata:" in self.root.text("yarn.lock"):  # There may be no node_modules.
            return f"yarn exec {quoted}"
        folders = dict.fromkeys(["", f"{posixpath.relpath(self.root.folder, self.folder)}/".removeprefix("./")])
        path = "".join(f"$PWD/{folder}node_modules/.bin:" for folder in folders)
        return f'PATH="{path}$PATH" sh -c {quoted}'


async def run_install(context: CheckContext, command: str, folder: str) -> Check:
    """An install script that fails only for want of the network fails no install, and is named in a note."""
    listing = f"/tmp/hutch-unfinished-{secrets.token_hex(8)}"
    check = await run_check(context, "install", command, folder, env={"HUTCH_UNFINISHED": listing})
    result = await context.box.run(f"[ -s {listing} ] && sort -u {listing} && rm {listing}", keep=1000, timeout=30)
    if not (names := result.output.split()):
        return check
    note = _("These packages' install scripts need the network, and did not finish: {names}.", names=listed(names))
    return check.with_note(note)
