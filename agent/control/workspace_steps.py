"""What Hutch itself runs in the workspace, where the user's data is. The checks run elsewhere, on empty data."""

from agent.checks.projects.data import set_up_data
from agent.checks.projects.ecosystems import LOCK_FILES, find_projects
from agent.control.data_guard import DataGuard
from agent.core.outcomes import Check
from agent.core.wording import _
from agent.runtime.services.variables import example_environment
from agent.runtime.tool_context import ToolContext
from agent.store.checkpoints import restore
from agent.store.run_store import RunStore
from agent.store.tree import Tree
from sandbox import Sandbox

DATA_CHECK = "data"


async def migrate_user_data(store: RunStore, context: ToolContext, guard: DataGuard) -> Check:
    """A migration that passes on empty data can still fail on the user's rows, or lose them."""
    tree = store.checkpoints.latest
    projects, checks = find_projects(tree), list[Check]()
    await context.services.sync()
    for project in projects:
        project.env = example_environment(tree, project.folder, context.box.options.env)
        if project.data_command("migrate") and (install := await project.root.check_install(context)):
            checks.append(install)
    if all(check.ok for check in checks):
        checks += await set_up_data(context, projects, ["migrate"])
    await store_build(store, context.box, tree)
    await guard.look()
    if losses := await guard.decide():
        evidence = _("The migration would lose data of the user's, so it was taken back.")
        return Check(name=DATA_CHECK, status="failed", evidence=" ".join([evidence, *losses]))
    if failed := next((check for check in checks if not check.ok), None):
        evidence = _("The migration passes on empty data, but not on the user's. {output}", output=failed.evidence)
        return failed.model_copy(update={"name": DATA_CHECK, "evidence": evidence})
    return Check(name=DATA_CHECK, status="passed", evidence=_("The migration ran on the user's data."))


async def store_build(store: RunStore, box: Sandbox, before: Tree) -> None:
    """Store what an install or a build wrote as Hutch's own, so that it is no edit and voids no verdict."""
    # An install rewrites a lock file that is out of date, and that change would not be the model's.
    await restore(box, _rewritten(before), _lock_files(before))
    await store.checkpoint(box, "checks")


def _lock_files(tree: Tree) -> Tree:
    return Tree({path: entry for path, entry in tree.entries.items() if path.endswith(LOCK_FILES)}, tree.chunks)


def _rewritten(tree: Tree) -> Tree:
    """Each lock file that an install may have written, as an entry that differs from any stored one."""
    paths = [project.path(name) for project in find_projects(tree) if project.install for name in LOCK_FILES]
    untouched = {path: entry for path, entry in _lock_files(tree).entries.items() if path not in paths}
    return Tree(untouched | dict(Tree.of(dict.fromkeys(paths, b"")).entries), tree.chunks)
