"""Renders a page. Every value is escaped, and the pages allow no script and no request."""

import functools
from pathlib import Path

import jinja2

from agent.wording import counted, dollars
from sandbox import clip, strip_controls


@functools.cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: strip_controls(value) if type(value) is str else value,
    )
    templates.filters |= {"clip": clip, "counted": counted, "dollars": dollars}
    return templates


def render(template: str, **values: object) -> str:
    return _templates().get_template(template).render(**values)
