"""The tools that open the app in a browser."""

from dataclasses import replace
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import Field

from agent.core.actions import Flow
from agent.core.errors import ToolError
from agent.core.events import Browsed
from agent.runtime.browser.report import Visit
from agent.runtime.tool_context import ToolContext
from agent.store.pictures import keep_screenshot
from agent.tools.argument_repairs import Actions
from agent.tools.tool import Shown, show, tool
from sandbox import clip, is_loopback

_MOST_LINES = 20  # The browser keeps no more of one kind.
_SCREENS = 3

Address = Annotated[str, Field(max_length=2000), "Such as http://localhost:5173/"]
Screenshot = Annotated[bool, f"Also see the page, from where it is scrolled to and up to {_SCREENS} screens down."]


@tool(writes=True)  # A click can make the app's server write to its database.
async def browse(
    context: ToolContext,
    url: Annotated[str | None, Field(max_length=2000), "Such as http://localhost:5173/. Omit it to stay."] = None,
    actions: Annotated[Actions, Field(max_length=30)] = (),
    screenshot: Screenshot = False,
) -> str | Shown:
    """Load a page in a browser, do the actions in order, and get its accessibility tree, errors and failed
    requests. With no url, go on where the last call stopped. Cookies and storage are kept.
    On a target: click (value answers a prompt()), double_click, hover, check, uncheck, wait, type (replaces its
    text), press (a key), select (an option), drag (value: the drop target's text), upload (value: a project
    file, or a name such as a.png, a.txt or a.csv for a sample), download (clicks; value: text in the file or its name).
    On the page: goto (value: a path), reload, viewport (value: 390x844).
    expect: the target is visible; with a value, it has that text or field value, or is checked or unchecked.
    expect_gone: the opposite. expect_style: value is like "color: red", on the target or else the page."""
    url = _inside(context, url) if url else None
    await context.services.sync()  # A dev server takes up new code with no command.
    seen = await context.browser.browse(url, actions, screens=_SCREENS if screenshot else 1)
    if seen.no_page:
        raise ToolError("No page is open in the browser. Give a url.")
    faulty = context.browser.trail if seen.errors or seen.overlay else None
    return await _answer(context, url or seen.url, actions, seen, faulty, screenshot)


@tool(writes=False)
async def view_page(context: ToolContext, url: Address, screenshot: Screenshot = False) -> str | Shown:
    """Load a page in a browser, and get its accessibility tree, errors and failed requests."""
    url = _inside(context, url)
    await context.services.sync()
    seen = await context.browser.view(url, screens=_SCREENS if screenshot else 1)
    return await _answer(context, url, (), seen, Flow(url=url) if seen.errors or seen.overlay else None, screenshot)


async def _answer(
    context: ToolContext, url: str, actions: Actions, seen: Visit, faulty: Flow | None, with_picture: bool
) -> str | Shown:
    screenshot = keep_screenshot(context.run_folder, seen.screenshot)
    if screenshot or faulty:
        context.emit(Browsed(url=seen.url, screenshot=screenshot, faulty=faulty))
    if seen.failure:
        served = ", ".join(service.url for job in context.jobs.running() for service in job.services)
        hint = f"Served now: {served}" if served else "No server is running: start one with start_server."
        raise ToolError("\n".join([f"Could not load {url}: {seen.failure}", *seen.errors[:3], hint]))
    text, ok = _describe(seen), True
    if (failed := seen.failed_action) and failed.index < len(actions):
        action = clip(actions[failed.index].model_dump_json(exclude_none=True), 300)
        head = f"Action {failed.index + 1} of {len(actions)}, {action}, failed, and ended the list: {failed.problem}"
        text, ok = f"{head}\n\n{text}", False
    if with_picture and seen.screenshot:
        shown = await show("The screenshot", seen.screenshot, is_page=True)
        return replace(shown, text=f"{text}\n\n{shown.text}", ok=ok)
    if with_picture:
        text += "\n\nThere is no screenshot: it took too long, or was too large. Try a smaller viewport."
    if not ok:
        raise ToolError(text)
    return text


def _inside(context: ToolContext, url: str) -> str:
    """The address as the sandbox knows it. Next's dev server serves an inert page to any name but localhost."""
    services = [service for job in context.jobs.running() for service in job.services]
    if url.startswith("/") and services:
        url = min(services, key=lambda service: not service.is_page).url + url
    try:
        parts = urlsplit(url if "://" in url else f"http://{url}")
        port = parts.port
    except ValueError as error:
        raise ToolError(f"{url!r} is not an address: {error}.") from None
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ToolError(f"{url!r} is not an http address. Serve the page with start_server, and use its address.")
    if not is_loopback(parts.hostname) or parts.hostname.endswith(".localhost"):  # An app may route by subdomain.
        return parts.geturl()
    if all(service.port != port for service in services):
        mapped = {
            urlsplit(outside).port: inner for job in context.jobs.running() for inner, outside in job.previews.items()
        }
        port = mapped.get(port, port)
    scheme = next((service.scheme for service in services if service.port == port), parts.scheme)
    return parts._replace(scheme=scheme, netloc=f"localhost:{port}" if port else "localhost").geturl()


def _describe(seen: Visit) -> str:
    requests = [str(request) for request in seen.requests if not request.url.endswith("/favicon.ico")]
    sections = {
        "Error overlay": [seen.overlay] if seen.overlay else [],
        "Uncaught errors": seen.errors,
        "Console errors": seen.console,
        "Failed requests": requests,
        "Dialogs, all accepted": seen.dialogs,
    }
    parts = [f"{seen.url} (HTTP {seen.status}) {seen.title}".strip()]
    for title, lines in sections.items():
        if lines:
            cut = " (there may be more)" if len(lines) >= _MOST_LINES else ""
            parts.append(f"{title}{cut}:\n" + clip("\n".join(lines), 2500))
    if len(parts) == 1:
        parts.append("No errors and no failed requests.")
    parts.append("The page is blank." if seen.blank else clip(seen.tree, 12_000) or "Its tree could not be read.")
    return "\n\n".join(parts)
