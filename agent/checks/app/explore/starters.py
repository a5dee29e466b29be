"""Recognises the page that a scaffolder makes."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from agent.core.plan import Kind
from agent.runtime.browser.survey import Survey


@dataclass(frozen=True)
class Starter:
    """A page is this starter if it has the `mark`, and no more words or buttons than the starter has.

    So an app that keeps a starter's title, logo or even its whole text is not taken for one.
    """

    name: str
    mark: str
    words: int
    buttons: int = 0
    has_server: bool = False


_STARTERS = (
    Starter("Vite", r"^Get started Edit src/\S+ and save to test HMR", 35, 1),
    Starter("Vite", r"^Vite \+ Vue .*Edit components/HelloWorld.vue", 47, 1),
    Starter("Vite", r"^(Hello Vite!|Vite \+ \w+) count is 0 .*(Click on the Vite|to test HMR)", 36, 1),
    Starter("Next.js", r"^To get started, edit the \S+ file", 28, has_server=True),
    Starter("Next.js", r"^Get started by editing \S+ ?\. Save and see", 28, has_server=True),
    Starter("Next.js", r"^Hello world!$", 2, has_server=True),
    Starter("SvelteKit", r"^Welcome to SvelteKit Visit", 12, has_server=True),
    Starter("Vue", r"^You did it! Visit vuejs.org", 10),
    Starter("Vue", r"^You did it! You.ve successfully created a project", 165),
    Starter("Nuxt", r"Get started Remove this welcome page by replacing", 80, has_server=True),
    Starter("Astro", r"^To get started, open the src/pages directory", 45),
    Starter("Astro", r"^Astro$", 1),
    Starter("Angular", r"^Hello, \S+ Congratulations! Your app is running", 32),
    Starter("Create React App", r"^Edit src/App.\w+ and save to reload", 11),
    Starter("express-generator", r"^Express Welcome to Express$", 4, has_server=True),
)


def starter_of(survey: Survey) -> Starter | None:
    if any(control.kind in ("field", "select", "toggle") for control in survey.controls):
        return None
    words = len(re.findall(r"[A-Za-z0-9]+|[^\W_]", survey.text))
    buttons = sum(control.kind == "button" for control in survey.controls)
    for starter in _STARTERS:
        if words <= starter.words and buttons <= starter.buttons and re.search(starter.mark, survey.text):
            return starter
    return None


def is_wanted(starter: Starter, kinds: Collection[Kind | None]) -> bool:
    """Whether criteria of these kinds leave the front page as it is: they ask for a starter, or only for an API."""
    if any(kind in ("interaction", "appearance", None) for kind in kinds):
        return False
    return not kinds or "starter" in kinds or (starter.has_server and "program" in kinds)
