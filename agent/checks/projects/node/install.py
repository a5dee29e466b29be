"""The `install` check of a package. The image's launchers pick the tools: see docker/bin/lib."""

import secrets

from agent.checks.projects.context import CheckContext
from agent.checks.projects.running import run_check
from agent.core.outcomes import Check

PIN_FILES = (".nvmrc", ".node-version", ".tool-versions", ".bun-version", "bunfig.toml")
# These may name code of the project's own: Yarn itself, or a plugin.
YARN_SETTINGS = (".yarnrc", ".yarnrc.yml")


async def run_install(context: CheckContext, command: str, folder: str) -> Check:
    """An install script that fails only for want of the network fails no install, and is named in a note."""
    listing = f"/tmp/hutch-unfinished-{secrets.token_hex(8)}"
    check = await run_check(context, "install", command, folder, env={"HUTCH_UNFINISHED": listing})
    result = await context.box.run(f"[ -s {listing} ] && sort -u {listing} && rm {listing}", keep=1000, timeout=30)
    if not (names := result.output.split()):
        return check
    note = f"These packages' install scripts need the network, and did not finish: {', '.join(names)}."
    return check.model_copy(update={"notes": [*check.notes, note]})
