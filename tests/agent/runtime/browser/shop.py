"""A small app, and flows on it that use every action. Each holds on the app and fails on its dead copy."""

from pathlib import Path

from agent.core.actions import Action

APP = Path(__file__).with_name("app.html").read_text()
DEAD = APP.replace("ALIVE = true", "ALIVE = false")


def do(action, name=None, value=None, **target):
    return Action(action=action, name=name, value=value, **target)


ADD = [do("type", "New item", "milk"), do("click", "Add")]
FLOWS = {
    "adding and reloading": [*ADD, do("reload"), do("expect", "milk"), do("expect", "3 left")],
    "keys and goto": [
        do("type", "New item", "milk"),
        do("press", value="Enter"),
        do("goto", value="?2"),
        do("wait", "milk"),
        do("expect", "milk"),
    ],
    "a button that hovering reveals": [
        do("click", "Delete", role="button", within="green tea"),
        do("expect_gone", "green tea"),
        do("expect", "1 left"),
    ],
    "a style in a row": [
        do("check", role="checkbox", within="tea"),
        do("expect_style", "tea", "text-decoration: line-through"),
    ],
    "a style of the page": [do("click", "Dark"), do("expect_style", value="background-color: #123")],
    "a styled checkbox": [do("check", "Gift"), do("uncheck", "Gift"), do("expect", "Bare")],
    "select": [do("select", "Size", "L"), do("expect", role="status", value="Size L chosen")],
    "hover and double click": [
        do("hover", "Info"),
        do("expect", "A hint"),
        do("double_click", "Twice"),
        do("expect", "Doubled"),
    ],
    "HTML5 dragging": [
        do("drag", "Paint", "Closed"),
        do("expect", "Paint", within="Closed"),
        do("expect_gone", "Paint", within="Open"),
    ],
    "pointer dragging": [do("drag", "Ball", "Goal"), do("expect", "Scored")],
    "sample uploads": [
        do("upload", "Photo", "a.png"),
        do("expect", "64 wide"),
        do("upload", "Import", "a.csv"),
        do("expect", "Apple"),
    ],
    "an upload from the project": [do("upload", value="data/own.txt"), do("expect", "my own words")],
    "download": [do("download", "Export", "green tea")],
    "viewport": [do("viewport", value="390x844"), do("expect", "390 px")],
    "dialogs": [do("click", "Rename", "Ada"), do("expect", "Named Ada"), do("click", "Warn"), do("expect", "Too many")],
    "a popup that closes": [do("click", "Help"), do("click", "Got it"), do("expect", "Helped")],
    "a new tab": [do("click", "Second"), do("expect", "Page two")],
    "shadow DOM": [do("click", "More"), do("expect", "Count 1")],
    "a late answer": [do("click", "Later"), do("expect", "Arrived")],
    "a field that the app empties": [*ADD, do("expect", "New item", ""), do("expect", "milk")],
}
