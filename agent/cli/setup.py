"""The commands that build the image and free disk space."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from agent.cli.history import delete
from agent.core.wording import N_, _
from agent.settings import Settings
from sandbox import connect_engine, ensure_image, remove_outdated, remove_programs, remove_tree, sweep


def build() -> None:
    options = Settings.load().sandbox()
    ensure_image(connect_engine().api, options.image, options.registry, lambda line: echo(line, err=True))


def clean(
    runs: Annotated[list[Path] | None, Argument(metavar="[RUN]...", help=N_("Runs to delete for good."))] = None,
    cache: Annotated[bool, Option("--cache", help=N_("Empty the cache of packages and services too."))] = False,
) -> None:
    if runs:
        delete(runs)
    if cache and (packages := Settings.load().sandbox().registry.cache).exists():
        remove_tree(packages)
        print(_("Emptied {packages}.", packages=packages))
    if cache and not remove_programs(connect_engine(), Settings.load().sandbox()):
        print(_("The services' programs were kept, as a sandbox is using them."))
    if not runs:
        engine = connect_engine()
        containers, images = len(sweep(engine)), len(remove_outdated(engine.api))
        print(_("Removed {containers} containers and {images} images.", containers=containers, images=images))
