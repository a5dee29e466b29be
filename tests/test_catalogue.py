"""The catalogue holds every marked sentence, and nothing else. `make catalogue` adds and removes entries."""

import ast
from string import Formatter
from typing import get_args

import pytest

from agent.core.events import Flagged, Status
from agent.core.language import translations
from agent.core.outcomes import CheckStatus
from agent.core.proofs import CriterionState, ProofResult
from tests import catalogue


@pytest.fixture(scope="module")
def entries():
    return [entry for entry in catalogue.stored() if entry.id]


def forms(text):
    return [text] if isinstance(text, str) else list(text)


def placeholders(text):
    return {field[1:] for field in Formatter().parse(text) if field[1] is not None}


def test_the_entries_are_the_marked_sentences(entries):
    assert {entry.id for entry in entries} == {entry.id for entry in catalogue.marked() if entry.id}


def test_every_entry_is_translated(entries):
    assert [entry.id for entry in entries if forms(entry.id)[0] not in translations("zh").sentences] == []


def test_a_translation_has_the_placeholders_of_its_sentence(entries):
    pairs = [(forms(entry.id)[-1], forms(entry.string)[0]) for entry in entries]
    assert [pair for pair in pairs if placeholders(pair[0]) != placeholders(pair[1])] == []


def test_stored_values_can_be_shown_in_chinese():
    fields = (Flagged.model_fields["kind"].annotation, ProofResult.model_fields["state"].annotation)
    values = {
        value.replace("_", " ") for kind in (Status, CheckStatus, CriterionState, *fields) for value in get_args(kind)
    }
    assert values - translations("zh").sentences.keys() == set()


def test_every_call_fills_its_placeholders_and_no_variable_hides_the_function():
    """Most sentences are those of rare errors, which no other test may reach."""
    faults = []
    for path in catalogue.sources(".py"):
        if "wording import" not in (text := path.read_text(encoding="utf-8")):
            continue
        nodes = list(ast.walk(ast.parse(text)))
        translates = any(isinstance(node, ast.alias) and node.name == "_" for node in nodes)
        fields = {node.target for node in nodes if isinstance(node, ast.AnnAssign)}  # As in `_: KW_ONLY`.
        for node in nodes:
            match node:
                case ast.Name("_", ast.Store()) if translates and node not in fields:
                    faults.append(f"{path}:{node.lineno}")
                case ast.Call(ast.Name("_" | "ngettext" as name), [ast.Constant(sentence), *_], keywords):
                    given = {keyword.arg for keyword in keywords} | ({"count"} if name == "ngettext" else set())
                    if None not in given and not {field[0] for field in placeholders(sentence)} <= given:
                        faults.append(f"{path}:{node.lineno}")
    assert faults == []
