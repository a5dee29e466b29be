"""The commands that start or continue a run."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from agent.cli.flags import History, Include, Json, Plan, Project, Run, Team, with_spec_flags
from agent.cli.language import follow_run
from agent.cli.signals import run_until_signal
from agent.cli.terminal import Terminal
from agent.cli.view import View
from agent.core.errors import UsageError
from agent.core.language import choose_language
from agent.core.program import HUTCH
from agent.core.spec import Spec
from agent.core.wording import N_, _, set_language
from agent.drivers.agents.launch import load_program
from agent.drivers.check import check_spec
from agent.report.result import EXIT_CODES, RunResult
from agent.session import api
from agent.session.handle import Host
from agent.settings import Settings
from agent.store.folder import RUNS, RunFolder, enclosing_run, find_run, new_run_path
from agent.store.textfile import read_task
from agent.transfer.source import require_folder

DEMO = Path(__file__).with_name("demo") / "script.json"

Serve = Annotated[
    bool | None, Option("--serve/--no-serve", help=N_("Keep the app served until Ctrl-C. [default: at a terminal]"))
]
Attach = Annotated[
    list[Path] | None, Option(metavar="FILE", help=N_("A picture for the model to see, or a file for it to use."))
]


@with_spec_flags
def run(
    file: Annotated[str | None, Argument(metavar="FILE", help=N_("The task, in plain words; - is stdin."))] = None,
    prompt: Annotated[str | None, Option("-p", "--prompt", metavar="TEXT", help=N_("The task itself."))] = None,
    out: Annotated[Path | None, Option(metavar="RUN", help=N_("The run's folder. [default: runs/<id>]"))] = None,
    start: Annotated[str | None, Option("--from", metavar="DIR", help=N_("Start from a copy of a project."))] = None,
    replay: Annotated[
        str | None, Option(metavar="FILE", help=N_("Take the replies from a script or an earlier run, or `demo`."))
    ] = None,
    agent: Annotated[
        str, Option(metavar="NAME", help=N_("Who works: hutch, qwen-code, opencode, codex, or a .toml file."))
    ] = HUTCH,
    attach: Attach = None,
    *,
    flags: dict[str, Any],
    include: Include = None,
    plan: Plan = None,
    history: History = None,
    team: Team = None,
    project: Project = None,
    memory: Annotated[bool, Option("--memory/--no-memory", help=N_("Give the model your notes."))] = True,
    serve: Serve = None,
    as_json: Json = False,
) -> None:
    if replay == "demo":
        replay = str(DEMO)
        file = file or (None if prompt else str(DEMO.with_name("task.txt")))
    if (file is None) == (prompt is None):
        raise UsageError(_("Give the task either as FILE or with -p TEXT."))
    if file is not None:
        prompt = read_task(sys.stdin.buffer if file == "-" else Path(file))
    elif not (prompt and prompt.strip()):
        raise UsageError(_("The task after -p is empty."))
    set_language(choose_language(Settings.load().language, None, prompt))
    flags |= {"agent": load_program(agent), "history": history, "include": include, "plan": plan}
    spec = Spec.of(prompt=prompt, start=start, replay=replay, team=team, project=project, memory=memory, **flags)
    terminal = Terminal(out or new_run_path(), as_json=as_json, serve=serve)
    raise Exit(terminal.run(api.run(spec, terminal.folder, terminal.host, attachments=attach or ())))


@with_spec_flags
def resume(
    run: Run,
    prompt: Annotated[str | None, Option("-p", "--prompt", metavar="TEXT", help=N_("A follow-up request."))] = None,
    attach: Attach = None,
    *,
    flags: dict[str, Any],
    plan: Plan = None,
    history: History = None,
    serve: Serve = None,
    as_json: Json = False,
) -> None:
    if prompt is not None and not prompt.strip():
        raise UsageError(_("The request after -p is empty."))
    flags |= {"history": history, "plan": plan}
    terminal = Terminal(find_run(run).path, as_json=as_json, serve=serve)
    raise Exit(terminal.run(api.resume(run, prompt, terminal.host, attachments=attach or (), **flags)))


def _check(
    folder: Annotated[
        Path, Argument(metavar="RUN|DIR", help=N_("A run, or any project. That is copied, and never changed."))
    ],
    out: Annotated[
        Path | None, Option(metavar="RUN", help=N_("The report's folder. [default: runs/<id>, but never inside DIR]"))
    ] = None,
    prompt: Annotated[
        str | None, Option("-p", "--prompt", metavar="TEXT", help=N_("A request, against which the tester tries DIR."))
    ] = None,
    request: Annotated[Path | None, Option(metavar="FILE", help=N_("That request, from a file."))] = None,
    *,
    flags: dict[str, Any],
    include: Include = None,
    as_json: Json = False,
) -> None:
    if request and prompt is not None:
        raise UsageError(_("Give the request either with -p TEXT or with --request FILE."))
    if prompt is not None and not prompt.strip():
        raise UsageError(_("The request after -p is empty."))
    prompt = read_task(request) if request else prompt
    view = View(stderr=as_json)
    # The project may be a stranger's, and must not choose the image, the limits or the registry.
    host = Host(Settings.load(with_dotenv=not Path.cwd().is_relative_to(folder.resolve())), on_event=view)
    if not enclosing_run(folder) and RunFolder(folder if folder.exists() else RUNS / folder).exists:
        if out or include or prompt:
            raise UsageError(_("--out, --include and a request are for a project, and {run} is a run.", run=folder))
        follow_run(folder)
        call = partial(api.check, folder, host, **flags)
    else:
        require_folder(folder, "hutch check")
        if prompt:
            set_language(choose_language(host.settings.language, None, prompt))
        spec = check_spec(folder, prompt, include=include, **flags)
        call = partial(api.run, spec, out or folder_outside(folder, host.settings.data_dir), host)
    result: RunResult | None = None

    async def work() -> None:
        nonlocal result
        result = await call()

    try:
        run_until_signal(work())
    finally:
        view.pause()
    if not result:
        raise Exit(EXIT_CODES["interrupted"])
    view.result(result)
    if as_json:
        print(result.as_json(), flush=True)
    raise Exit(result.exit_code)


check = with_spec_flags(_check, only=("checks", "env", "allow_hosts", "offline", "max_cost", "max_time"))


def folder_outside(project: Path, data_dir: Path) -> Path:
    """A new run's folder: the usual one, or one among Hutch's own data if the usual one is inside the project."""
    usual = new_run_path()
    for path in (usual, data_dir / usual):
        if not path.resolve().is_relative_to(project.resolve()):
            return path
    raise UsageError(
        _(
            "Both runs/ and {data} are inside {project}. Name the report's folder with --out.",
            data=data_dir,
            project=project,
        )
    )
