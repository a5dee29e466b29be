from pathlib import Path

from agent.core.events import Started
from agent.core.spec import Spec
from agent.core.state import State
from agent.report.result import summarize
from agent.settings import Settings
from agent.store.folder import RunFolder


def test_no_flag_hides_a_setting_of_the_same_name():
    settings = Settings(memory="1g").public()
    started = Started(spec=Spec(prompt="Do it.", memory=False), model="one", settings=settings, request="Do it.")
    shown = summarize(State([started]), RunFolder(Path("run"))).settings
    assert settings.items() <= shown.items() and (shown["memory"], shown["use_memory"]) == (1 << 30, False)
