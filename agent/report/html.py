"""Renders a page. Every value is escaped, and the pages allow no script and no request."""

from pathlib import Path

import jinja2

from agent.report.labels import check_label, check_state, proof_steps, tally
from agent.wording import counted, dollars
from sandbox import clip, strip_controls

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    finalize=lambda value: strip_controls(value) if type(value) is str else value,
)
_TEMPLATES.filters |= {"clip": clip, "counted": counted, "dollars": dollars}
_TEMPLATES.filters |= {label.__name__: label for label in (check_label, check_state, proof_steps, tally)}


def render(template: str, **values: object) -> str:
    return _TEMPLATES.get_template(template).render(**values)
