"""What exploring asks of the driver, and what it gets back. That comes from the sandbox, so all of it is bounded."""

from typing import Annotated, Literal

from pydantic import Field

from agent.core.messages import Value
from agent.runtime.browser.report import Text, Visit


class Target(Value):
    """Finds an element again, even one with no role or name. `place` is its kind and the tags above it."""

    place: Text
    name: Text = ""
    index: int = 0


class Control(Value):
    """Something that a visitor could use.

    A `picker` is a select that the page draws itself. A `clickable` has a handler but no role. A `delegated` one is
    text in a list that listens for its rows. Controls with the same `group` make one form. A `shared` one is in a
    header, footer or menu, so probably on every page.
    """

    target: Target
    kind: Literal["button", "link", "field", "select", "picker", "toggle", "clickable", "delegated", "double", "hover"]
    component: int = 0
    """The same for the instances of one component, whatever they are called."""
    disabled: bool = False
    is_option: bool = False
    """It is an entry of a list box or a day of a calendar."""
    opens: Text = ""
    """The role of its popup, if it says that it has one."""
    searches: bool = False
    type: Text = ""
    hint: Text = ""
    placeholder: Text = ""
    row: Text = ""
    shared: bool = False
    group: int | None = None
    in_form: bool = False
    href: Text = ""
    download: bool = False
    value: Text = ""
    min: Text = ""
    max: Text = ""
    min_length: int | None = None
    max_length: int | None = None
    accept: Text = ""
    options: Annotated[tuple[Text, ...], Field(max_length=3)] = ()

    @property
    def role(self) -> str:
        roles = {"field": "textbox", "select": "combobox", "picker": "combobox", "toggle": self.type}
        return self.kind if self.kind in ("link", "button") else roles.get(self.kind, "")

    def __str__(self) -> str:
        name = self.target.name
        called = f'"{name}"' if name else f"({' '.join(self.hint.split()[:3]) or 'no name'})"
        within = f' within "{self.row}"' if self.row and self.row != name else ""
        return f"{self.role or f'<{self.type}>'} {called}{within}"


class Step(Value):
    action: Literal[
        "click",
        "double_click",
        "hover",
        "type",
        "select",
        "choose",
        "upload",
        "press",
        "goto",
        "reload",
        "narrow",
        "translate",
    ]
    control: Control | None = None
    value: str | None = None

    def __str__(self) -> str:
        if self.action == "narrow":
            return "make the window 390 px wide"
        if self.action == "translate":
            return "have the browser translate the page"
        if self.action == "choose":
            return f"choose another entry in {self.control}"
        return " ".join(map(str, filter(None, [self.action, self.control]))) + (f": {self.value}" if self.value else "")


class Survey(Value):
    """The page after some steps. `visit` holds only what went wrong since the last survey."""

    visit: Visit
    controls: Annotated[list[Control], Field(max_length=300)] = []
    titles: Annotated[list[Text], Field(max_length=20)] = []
    is_modal: bool = False
    """A dialog or a menu is open, and the rest of the page can't be used."""
    unrouted: Annotated[list[Text], Field(max_length=5)] = []
    """The addresses that were posted to, and for which the server has no route."""
    held_text: bool = False
    """The last step relied on a text node that a browser's translation would have replaced."""
    missed: bool = False
    """A step's control was not there, or could not be used."""
    unreadable: bool = False
    """The driver failed, which says nothing about the app."""
    effect: bool = False
    moved: bool = False
    """The last step changed the address."""
    posted: bool = False
    """The page answers a POST, so a reload would send that again."""
    takes_keys: bool = False
    overflows: bool = False
    no_route: bool = False
    """The app's router said that it has no such page."""
    server_was_refused: bool = False
    """The proxy refused the server an outside host meanwhile. The host sets this, and `app_ports`."""
    app_ports: tuple[int, ...] = ()
    heading: Text = ""
    text: Text = ""
    unstyled: Annotated[list[Text], Field(max_length=5)] = []
    """Tailwind classes on a page where none has a rule."""
