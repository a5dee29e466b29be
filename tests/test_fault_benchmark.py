"""The benchmark's cases stay usable. `make bench BENCH=faults` runs them."""

import pytest

from agent.context.requirements import split_request
from benchmarks.faults.cases import KINDS, load_apps

APPS = load_apps()
each_app = pytest.mark.parametrize("app", APPS, ids=lambda app: app.name)


@each_app
def test_each_requirement_has_a_proof(app):
    assert {proof.requirement for proof in app.proofs} == set(range(1, len(split_request(app.request)) + 1))


@each_app
def test_each_fault_changes_the_app(app):
    assert all(app.tree(fault).entries != app.tree().entries for fault in app.faults)


def test_the_kinds_are_those_that_are_planted():
    assert {fault.kind for app in APPS for fault in app.faults} == set(KINDS)
