"""Finds the marked sentences, and brings the catalogue up to date with them: `make catalogue`.

Babel's own extractors miss a call inside an f-string or inside another call, so Python and JavaScript are read here.
"""

import ast
import re
from collections.abc import Iterator
from pathlib import Path

from babel.messages import Catalog
from babel.messages.pofile import read_po, write_po
from jinja2 import Environment
from jinja2.ext import extract_from_ast

from agent.core.language import CATALOGUE

ROOT = Path(__file__).parents[1]
# Each function that marks a sentence, and the number of its forms.
FORMS = {"_": 1, "N_": 1, "t": 1, "ngettext": 2, "tn": 2}
_STRING = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_SCRIPT_CALL = re.compile(rf"(?<![\w$])(t|tn|N_)\(\s*({_STRING})(?:,\s*({_STRING}))?")

Calls = Iterator[tuple[str, list[object]]]


def sources(*suffixes: str) -> list[Path]:
    paths = (path for package in ("agent", "sandbox") for path in (ROOT / package).rglob("*"))
    return sorted(path for path in paths if path.suffix in suffixes)


def _python(text: str) -> Calls:
    for node in ast.walk(ast.parse(text)) if "_(" in text or "ngettext(" in text else ():
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id in FORMS:
            yield node.func.id, [it.value if isinstance(it, ast.Constant) else None for it in node.args]


def _script(text: str) -> Calls:
    for name, *strings in _SCRIPT_CALL.findall(text):
        yield name, [ast.literal_eval(string) for string in strings if string]


def _template(text: str) -> Calls:
    for _line, name, strings in extract_from_ast(Environment(extensions=["jinja2.ext.i18n"]).parse(text)):
        yield name, list(strings) if isinstance(strings, tuple) else [strings]


def marked() -> Catalog:
    readers = {".py": _python, ".js": _script, ".html": _template}
    found = Catalog()
    for path in sources(*readers):
        for name, arguments in readers[path.suffix](path.read_text(encoding="utf-8")):
            forms = arguments[: FORMS[name]]
            if forms and all(isinstance(form, str) for form in forms):
                found.add(tuple(forms) if forms[1:] else forms[0], locations=[(str(path.relative_to(ROOT)), 0)])
    return found


def stored() -> Catalog:
    with CATALOGUE.open("rb") as file:
        return read_po(file, abort_invalid=True)


def update() -> None:
    catalogue = stored()
    catalogue.update(marked(), no_fuzzy_matching=True, update_creation_date=False)
    with CATALOGUE.open("wb") as file:
        write_po(file, catalogue, width=0, ignore_obsolete=True, include_lineno=False, sort_by_file=True)
    missing = sum(not all(entry.string if entry.pluralizable else [entry.string]) for entry in catalogue if entry.id)
    print(f"{CATALOGUE.relative_to(ROOT)}: {len(catalogue)} sentences, {missing} to translate")


if __name__ == "__main__":
    update()
