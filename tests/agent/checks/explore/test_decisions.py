"""Exploring's decisions, as pure functions."""

from datetime import date

import pytest

from agent.checks.app.explore.faults import Kind, faults_of, is_wanted, starter_of
from agent.checks.app.explore.inventory import Inventory
from agent.checks.app.explore.moves import Rank, kind_of, moves_of, route_of, value_for
from agent.checks.app.page import page_faults, sort_errors
from agent.core.actions import Action
from agent.runtime.browser.report import FailedRequest, Visit
from agent.runtime.browser.survey import Control, Survey, Target

TODAY = date(2030, 1, 1)
URL = "http://localhost:3000/"
NEXT = "Hello world!"
VITE = "Get started Edit src/App.tsx and save to test HMR Count is 0 Documentation"


def control(kind, name="", **fields):
    return Control(target=Target(place=kind, name=name), kind=kind, **fields)


def page(*controls, text=""):
    return Survey(visit=Visit(url=URL), controls=list(controls), text=text)


def refused(kind, url="https://cdn.example.com/marked.js"):
    return FailedRequest(url=url, kind=kind, status=None, problem="net::ERR_TUNNEL_CONNECTION_FAILED")


@pytest.mark.parametrize(
    ("field", "value"),
    [
        (control("field", "邮箱", type="text"), "sam.lee@example.com"),
        (control("field", type="number", min="10", max="20"), "10"),
        (control("field", type="number", max="0.5"), "0.5"),
        (control("field", type="number", min="any"), "3"),
        (control("field", type="range", min="5", value="5"), "100"),
        (control("field", "Check in", type="date"), "2030-01-08"),
        (control("field", type="date", max="2020-02-02"), "2020-02-02"),
        (control("field", type="text", max_length=3), "Sam"),
        (control("field", type="file", accept=".csv"), "sample.csv"),
    ],
)
def test_a_value_suits_its_field(field, value):
    assert value_for(field, TODAY) == value


def test_each_date_in_a_form_is_later_than_the_one_before():
    fields = [control("field", name, type="date") for name in ("Anreise", "Abreise")]
    assert [value_for(field, TODAY, fields) for field in fields] == ["2030-01-08", "2030-01-10"]


@pytest.mark.parametrize(
    ("one", "other", "is_same"),
    [
        ((control("button", "All"), "/"), (control("button", "Done"), "/"), True),
        ((control("button", "Edit", component=1), "/"), (control("button", "Copy", component=2), "/"), False),
        ((control("button", "Cook"), "/recipes/soup"), (control("button", "Cook"), "/recipes/cake"), True),
        ((control("button", "Save"), "/profile"), (control("button", "Save"), "/settings"), False),
        ((control("button", "Info", type="tab"), "/"), (control("button", "Reviews", type="tab"), "/"), False),
        ((control("link", href=f"{URL}recipes/soup"), "/"), (control("link", href=f"{URL}recipes/cake"), "/"), True),
        ((control("link", href=f"{URL}about"), "/"), (control("link", href=f"{URL}prices"), "/"), False),
    ],
)
def test_a_kind_is_one_component_in_one_place(one, other, is_same):
    assert (kind_of(*one) == kind_of(*other)) == is_same


def test_the_inventory_names_what_no_flow_used():
    filters = [control("button", name) for name in ("All", "Open (3)", "Done", "Late")]
    links = [control("link", name, href=URL + name.lower()) for name in ("Help", "Archive")]
    kinds = [filters, [control("button", "Edit"), control("button", "Delete")], links[:1], links[1:]]
    inventory = Inventory.of(["/", "/help", "/archive"], [("/", kind) for kind in kinds])
    actions = [Action(action="click", name=name) for name in ("open (12)", "Edit", "Help")]
    unused = inventory.unused([*actions, Action(action="expect", name="Delete")], [URL])
    assert (unused.routes, list(map(str, unused.controls))) == (("/archive",), ['button "Delete"', 'link "Archive"'])


def test_items_of_one_kind_share_a_route():
    assert route_of(f"{URL}posts/12/edit?a=1") == route_of(f"{URL}posts/9f3c/edit") != route_of(f"{URL}posts/new")


@pytest.mark.parametrize(
    ("button", "rank"),
    [
        (control("button", "退出登录"), Rank.LOG_OUT),
        (control("link", "Bye", href=f"{URL}signout"), Rank.LOG_OUT),
        (control("button", hint="destroy"), Rank.REMOVE),
        (control("button", "Save", hint="clear-both"), Rank.USE),
    ],
)
def test_what_takes_things_away_comes_last(button, rank):
    [move] = [move for move in moves_of(page(button), "/", TODAY, links_only=False).values() if move.control]
    assert move.rank == rank


@pytest.mark.parametrize(
    ("survey", "name"),
    [
        (page(control("button"), text=VITE), "Vite"),
        (page(text=NEXT), "Next.js"),
        (page(control("button"), control("button"), text=VITE), None),
        (page(control("field"), text=VITE), None),
        (page(text=f"{VITE} 本店每天早上七点开门供应新鲜的面包蛋糕和咖啡欢迎光临"), None),
        (page(control("button"), text="Vite + React Todos Add"), None),
    ],
)
def test_only_an_untouched_starter_is_taken_for_one(survey, name):
    assert getattr(starter_of(survey), "name", None) == name


@pytest.mark.parametrize(
    ("text", "kinds", "wanted"),
    [
        (VITE, set(), True),
        (VITE, {"starter"}, True),
        (VITE, {"starter", "program", "none"}, True),
        (NEXT, {"program"}, True),
        (VITE, {"program"}, False),
        (NEXT, {"none"}, False),
        (VITE, {None}, False),  # "Create a React app with a Pomodoro timer", and no plan.
        (VITE, {"starter", None}, False),
        (VITE, {"starter", "interaction"}, False),
        (NEXT, {"program", "appearance"}, False),
    ],
)
def test_a_starter_is_right_only_if_the_criteria_ask_for_no_page(text, kinds, wanted):
    assert is_wanted(starter_of(page(text=text)), kinds) == wanted


CAMERA = "NotFoundError: Requested device not found"


@pytest.mark.parametrize(
    ("error", "refusals", "cause"),
    [
        ("Error: Permission denied: admin role required", {}, "own"),
        ("NotAllowedError: Write permission denied.", {}, "own"),
        ("TypeError: Failed to fetch", {}, "own"),
        ("TypeError: Failed to fetch", {"requests": [refused("fetch")]}, "refusals"),
        (CAMERA, {"refusals": [CAMERA]}, "refusals"),
        ("Error: No camera", {"refusals": [CAMERA]}, "doubtful"),
        ("AxiosError: Network Error", {"requests": [refused("xhr")]}, "doubtful"),
        ("ReferenceError: marked is not defined", {"requests": [refused("script")]}, "doubtful"),
        ("ReferenceError: addTodo is not defined", {"requests": [refused("fetch")], "refusals": [CAMERA]}, "own"),
        ("TypeError: Cannot read properties of null", {"requests": [refused("font"), refused("script")]}, "doubtful"),
    ],
)
def test_the_sandbox_is_blamed_only_for_what_it_refused(error, refusals, cause):
    assert getattr(sort_errors(Visit(url=URL, errors=[error], **refusals)), cause) == [error]


def test_a_page_that_loads_without_its_outside_data_has_no_fault():
    assert page_faults(Visit(url=URL, errors=["TypeError: Failed to fetch"], requests=[refused("fetch")])) == []


@pytest.mark.parametrize(
    ("port", "error", "is_fault"),
    [
        (3000, "CONNECTION_RESET", True),
        (3000, "SOCKET_NOT_CONNECTED", True),
        (8000, "CONNECTION_REFUSED", True),
        (11434, "CONNECTION_REFUSED", False),
        (8000, "FAILED", False),
    ],
)
def test_a_server_of_the_apps_that_gives_no_answer_is_a_fault_whatever_the_error(port, error, is_fault):
    request = FailedRequest(url=f"http://localhost:{port}/", kind="fetch", status=None, problem=f"net::ERR_{error}")
    survey = Survey(visit=Visit(url=URL, requests=[request]), app_ports=(3000, 8000))
    assert [fault.kind for fault in faults_of(survey, None, URL)] == [Kind.NO_ANSWER] * is_fault
