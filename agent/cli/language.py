"""The terminal's language, and the help in it."""

import os
from contextlib import suppress
from typing import Any

from typer import Typer
from typer.main import get_command

from agent.core.errors import UsageError
from agent.core.language import Translations, choose_language, translations


def run_in_users_language(app: Typer, *, has_command: bool) -> None:
    """Without a command there is only the list of them, which is not worth the time that the settings take to load."""
    setting = os.environ.get("HUTCH_LANGUAGE")
    if has_command:
        from agent.core.wording import set_language
        from agent.settings import Settings

        with suppress(UsageError, OSError):  # The command reports bad settings, if it needs them.
            setting = setting or Settings.load().language
        set_language(choose_language(setting))
    command = get_command(app)
    _translate_help(command, translations(choose_language(setting)))
    command()


def _translate_help(item: Any, words: Translations) -> None:
    """Of a command or an option, and of all that it holds."""
    item.help = item.help and words.gettext(item.help)
    for inner in (*getattr(item, "params", ()), *getattr(item, "commands", {}).values()):
        _translate_help(inner, words)
