"""The commands that set up and check an installation."""

import typer


def doctor() -> None:
    """Check the engine, image, mount, isolation, registry and model, and name the fix for each failure."""
    from agent.cli.doctor import examine
    from agent.cli.signals import until_stopped
    from agent.cli.view import View
    from agent.settings import Settings

    view = View()

    async def report() -> int:
        code = 0
        async for diagnosis in examine(Settings.load(), lambda line: view.line(line, "dim")):
            mark, style = ("ok  ", "") if diagnosis.ok else ("FAIL", "red")
            view.line(f"{mark} {diagnosis.subject:<12} {diagnosis.detail}", style)
            code = max(code, 0 if diagnosis.ok else 2 if diagnosis.subject == "settings" else 3)
        return code

    code = until_stopped(report())
    raise typer.Exit(130 if code is None else code)


def build() -> None:
    """Build the sandbox's image now. Otherwise the first run does."""
    from agent.settings import Settings
    from sandbox import connect_engine, ensure_image

    options = Settings.load().sandbox()
    ensure_image(connect_engine().api, options.image, options.registry, lambda line: typer.echo(line, err=True))
