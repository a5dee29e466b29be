"""Recognises the page that a scaffolder makes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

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
_NAMES_A_STARTER = re.compile(
    r"scaffold|starter|boilerplate|skeleton|template|bootstrap a|initiali[sz]e|set ?up"
    r"|\b(empty|blank|bare|default|fresh)\b"
    r"|\b(vite|next|react|vue|svelte|nuxt|astro|angular|express)\S* (\S+ ){0,3}?project"
    r"|\b(a|new) (vite|next|react|vue|svelte|nuxt|astro|angular|express)\S* app\b"
    r"|脚手架|骨架|初始化|模板|(创建|新建|搭建).{0,24}(项目|工程)",
    re.IGNORECASE,
)
_ASKS_FOR_MORE = re.compile(
    r"\b(build an?|implement|should|users?|lets?|shows?|pages?|lists?|forms?|buttons?|games?|to-?dos?|login|dashboard"
    r"|(app|project) (that|which|where|for|to))\b|实现|功能|支持|页面|列表|清单|按钮|显示|可以|管理|游戏",
    re.IGNORECASE,
)
_ASKS_FOR_GREETING = re.compile(r"hello,? world|(starter|default|welcome) page|(默认|欢迎)页", re.IGNORECASE)
_ASKS_FOR_API = re.compile(r"\b(api|endpoints?|back.?end|webhooks?|middleware|routes?)\b|接口|后端|路由", re.IGNORECASE)
_ASKS_FOR_PAGE = re.compile(r"\b(pages?|ui|front.?end|forms?|buttons?)\b|页面|界面|前端|按钮", re.IGNORECASE)


def starter_of(survey: Survey) -> Starter | None:
    if any(control.kind in ("field", "select", "toggle") for control in survey.controls):
        return None
    words = len(re.findall(r"[A-Za-z0-9]+|[^\W_]", survey.text))
    buttons = sum(control.kind == "button" for control in survey.controls)
    for starter in _STARTERS:
        if words <= starter.words and buttons <= starter.buttons and re.search(starter.mark, survey.text):
            return starter
    return None


def is_wanted(starter: Starter, requests: Sequence[str]) -> bool:
    """Whether the requests leave the front page as it is: they ask for a starter, or only for an API."""
    # After a starter was asked for, a follow-up such as "add ESLint" need not change the page.
    asked_for_more = any(_ASKS_FOR_MORE.search(request) for request in requests[1:])
    if not requests or _asks_for_starter(requests[-1]) or (_asks_for_starter(requests[0]) and not asked_for_more):
        return True
    text = "\n".join(requests)
    return starter.has_server and bool(_ASKS_FOR_API.search(text)) and not _ASKS_FOR_PAGE.search(text)


def _asks_for_starter(request: str) -> bool:
    if _ASKS_FOR_GREETING.search(request):
        return True
    return bool(_NAMES_A_STARTER.search(request)) and not _ASKS_FOR_MORE.search(request)
