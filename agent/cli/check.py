"""The command that gives Hutch's verdict on a project, with no model."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from agent.cli.flags import Include, Json, with_spec_flags
from agent.cli.signals import run_until_signal
from agent.cli.view import View
from agent.core.errors import UsageError
from agent.drivers.check import check_spec
from agent.report.result import EXIT_CODES, RunResult
from agent.session import api
from agent.session.handle import Host
from agent.settings import Settings
from agent.store.folder import escape_controls, new_run_path
from agent.transfer.source import require_folder


def _check(
    folder: Annotated[Path, Argument(metavar="DIR", help="The project. It is copied, and never changed.")],
    out: Annotated[
        Path | None, Option(metavar="RUN", help="The report's folder. [default: runs/<id>, but never inside DIR]")
    ] = None,
    *,
    flags: dict[str, Any],
    include: Include = None,
    as_json: Json = False,
) -> None:
    require_folder(folder, "hutch check")
    spec = check_spec(folder, include=include, **flags)
    # The project may be a stranger's, and must not choose the image, the limits or the registry.
    settings = Settings.load(with_dotenv=not Path.cwd().is_relative_to(folder.resolve()))
    out = out or folder_outside(folder, settings.data_dir)
    view = View(stderr=as_json)
    result: RunResult | None = None

    async def work() -> None:
        nonlocal result
        result = await api.run(spec, out, Host(settings, on_event=view))

    try:
        run_until_signal(work())
    finally:
        view.pause()
    if not result:
        raise Exit(EXIT_CODES["interrupted"])
    view.result(result)
    if as_json:
        print(escape_controls(result.model_dump_json(indent=2)), flush=True)
    raise Exit(result.exit_code)


check = with_spec_flags(_check, only=("checks", "env", "allow_hosts", "offline"))


def folder_outside(project: Path, data_dir: Path) -> Path:
    """A new run's folder: the usual one, or one among Hutch's own data if the usual one is inside the project."""
    usual = new_run_path()
    for path in (usual, data_dir / usual):
        if not path.resolve().is_relative_to(project.resolve()):
            return path
    raise UsageError(f"Both runs/ and {data_dir} are inside {project}. Name the report's folder with --out.")
