"""The commands that put a model to work."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from agent.errors import UsageError

DEMO = Path(__file__).with_name("demo") / "script.json"

Json = Annotated[bool, typer.Option("--json", help="Print result.json alone on stdout.")]
Serve = Annotated[
    bool | None, typer.Option("--serve/--no-serve", help="Keep the app served until Ctrl-C. [default: at a terminal]")
]
MaxSteps = Annotated[int | None, typer.Option(metavar="N", help="Stop after N replies of the model. [default: 30]")]
Offline = Annotated[bool | None, typer.Option("--offline/--online", help="Take packages from the cache alone.")]
Env = Annotated[list[str] | None, typer.Option(metavar="NAME=VALUE", help="A variable for the app. The model sees it.")]
MaxCost = Annotated[float | None, typer.Option(metavar="USD", help="Stop once this much is spent.")]
MaxTime = Annotated[float | None, typer.Option(metavar="SECONDS", help="Stop after this long.")]
Hosts = Annotated[
    list[str] | None, typer.Option("--allow-host", metavar="HOST", help="Let the task reach a host, *.domain or *.")
]
Risky = Annotated[Literal["ask", "allow", "deny"] | None, typer.Option(help="What to do about risky commands.")]
Checks = Annotated[list[str] | None, typer.Option("--check", metavar="CMD", help="A command that must succeed.")]
Docs = Annotated[str | None, typer.Option(metavar="DIR", help="Private documents that the model can search.")]
Team = Annotated[bool | None, typer.Option("--team", help="Work as five roles, with 80 steps by default.")]
Project = Annotated[str | None, typer.Option(metavar="DIR|NAME", help="The project that notes belong to.")]
Run = Annotated[Path, typer.Argument(metavar="RUN", help="A run's folder, or its id under runs/.")]


def run(
    file: Annotated[str | None, typer.Argument(metavar="FILE", help="The task, in plain words; - is stdin.")] = None,
    prompt: Annotated[str | None, typer.Option("-p", "--prompt", metavar="TEXT", help="The task itself.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="RUN", help="The run's folder. [default: runs/<id>]")] = None,
    start: Annotated[str | None, typer.Option("--from", metavar="DIR", help="Start from a copy of a project.")] = None,
    replay: Annotated[
        str | None, typer.Option(metavar="FILE", help="Take the replies from a script or an earlier run, or `demo`.")
    ] = None,
    max_steps: MaxSteps = None,
    max_cost: MaxCost = None,
    max_time: MaxTime = None,
    offline: Offline = None,
    allow_hosts: Hosts = None,
    env: Env = None,
    risky: Risky = None,
    checks: Checks = None,
    docs: Docs = None,
    team: Team = None,
    project: Project = None,
    memory: Annotated[bool, typer.Option("--memory/--no-memory", help="Give the model your notes.")] = True,
    serve: Serve = None,
    as_json: Json = False,
) -> None:
    """Do a task in a new sandbox."""
    from agent.cli.terminal import Terminal
    from agent.session import api
    from agent.spec import Spec
    from agent.store.folder import new_run_path
    from agent.store.textfile import read_task

    if replay == "demo":
        replay = str(DEMO)
        file = file or (None if prompt else str(DEMO.with_name("task.txt")))
    if (file is None) == (prompt is None):
        raise UsageError("Give the task either as FILE or with -p TEXT.")
    if file is not None:
        prompt = read_task(sys.stdin.buffer if file == "-" else Path(file))
    elif not (prompt and prompt.strip()):
        raise UsageError("The task after -p is empty.")
    spec = Spec.of(
        prompt=prompt,
        start=start,
        replay=replay,
        max_steps=max_steps,
        max_cost=max_cost,
        max_time=max_time,
        offline=offline,
        allow_hosts=allow_hosts,
        env=variables(env),
        risky=risky,
        checks=checks,
        docs=docs,
        team=team,
        project=project,
        memory=memory,
    )
    terminal = Terminal(out or new_run_path(), as_json=as_json, serve=serve)
    raise typer.Exit(terminal.attend(api.run(spec, terminal.folder, terminal.host())))


def resume(
    run: Run,
    prompt: Annotated[str | None, typer.Option("-p", "--prompt", metavar="TEXT", help="A follow-up request.")] = None,
    max_steps: MaxSteps = None,
    max_cost: MaxCost = None,
    max_time: MaxTime = None,
    offline: Offline = None,
    allow_hosts: Hosts = None,
    env: Env = None,
    risky: Risky = None,
    checks: Checks = None,
    docs: Docs = None,
    serve: Serve = None,
    as_json: Json = False,
) -> None:
    """Go on with a run after a stop, or give it a follow-up request. It keeps the flags that you don't give."""
    from agent.cli.terminal import Terminal
    from agent.session import api
    from agent.store.folder import find_run

    if prompt is not None and not prompt.strip():
        raise UsageError("The request after -p is empty.")
    terminal = Terminal(find_run(run).path, as_json=as_json, serve=serve)
    work = api.resume(
        run,
        prompt,
        terminal.host(),
        max_steps=max_steps,
        max_cost=max_cost,
        max_time=max_time,
        offline=offline,
        allow_hosts=allow_hosts,
        env=variables(env),
        risky=risky,
        checks=checks,
        docs=docs,
    )
    raise typer.Exit(terminal.attend(work))


def variables(pairs: list[str] | None) -> dict[str, str] | None:
    for pair in pairs or ():
        if "=" not in pair:
            raise UsageError(f"--env needs NAME=VALUE, and {pair!r} has no value.")
    return dict(pair.split("=", 1) for pair in pairs) if pairs else None
