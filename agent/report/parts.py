"""The HTML that both the reports and the live page show. It has no script and no style, and `STYLESHEET` styles it.

Each picture is an `<img data-picture="PATH">`, where PATH is its path in the run's folder. `pictures` gives the
addresses of those to show. Without it they have no `src`, and the page that shows them fills it in.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path

from agent.core.outcomes import Check
from agent.core.proofs import Requirement
from agent.report.changes import file_changes
from agent.report.html import render_part
from agent.report.labels import Language
from agent.report.markdown import markdown
from agent.store.tree import Tree

__all__ = ["STYLESHEET", "Language", "checks", "diff", "markdown", "requirements"]

STYLESHEET = Path(__file__).with_name("parts.css")
Pictures = Mapping[str, str] | None


def requirements(parts: Sequence[Requirement], language: Language = "en", pictures: Pictures = None) -> str:
    return render_part("requirements", language, parts, pictures)


def checks(results: Sequence[Check], language: Language = "en", pictures: Pictures = None) -> str:
    return render_part("checks", language, results, pictures)


def diff(before: Tree, after: Tree, language: Language = "en") -> str:
    return render_part("diff", language, *file_changes(before, after))
