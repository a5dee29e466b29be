"""The terminal's language, and the help in it. What `hutch --help` does not need is imported late."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from typer import Typer
from typer.main import get_command

from agent.core.errors import UsageError
from agent.core.language import Translations, choose_language, translations


def run_in_users_language(app: Typer, *, has_command: bool) -> None:
    """Without a command there is only the list of them, which is not worth the time that `.env` takes to load."""
    language = choose_language(_setting() if has_command else os.environ.get("HUTCH_LANGUAGE"))
    if has_command:
        from agent.core.wording import set_language

        set_language(language)
    command = get_command(app)
    _translate_help(command, translations(language))
    command()


def follow_run(run: Path) -> Path:
    """The callback of a RUN argument: the command speaks that run's language, unless a setting names another."""
    from agent.core.events import Started
    from agent.core.wording import set_language
    from agent.store.folder import find_run
    from agent.store.journal import parse_event

    with suppress(UsageError, OSError), find_run(run).journal.open("rb") as journal:  # The command reports these.
        if isinstance(first := parse_event(run, 1, journal.readline()), Started):
            set_language(choose_language(_setting(), first.spec.language))
    return run


def _setting() -> str | None:
    from agent.settings import Settings

    try:
        return Settings.load().language
    except (UsageError, OSError):  # A command that needs the settings reports this.
        return os.environ.get("HUTCH_LANGUAGE")


def _translate_help(item: Any, words: Translations) -> None:
    """Of a command or an option, and of all that it holds."""
    item.help = item.help and words.gettext(item.help)
    for inner in (*getattr(item, "params", ()), *getattr(item, "commands", {}).values()):
        _translate_help(inner, words)
