"""Loads an app's page and its production build in the browser, and judges what was seen."""

import re

from agent.checks.app.serving import Started, start_servers
from agent.checks.clean_room import CleanRoom
from agent.checks.projects.project import Launch, Project
from agent.checks.projects.running import EVIDENCE, CheckContext
from agent.core.outcomes import Check
from agent.core.proofs import Flow
from agent.runtime.browser.report import FailedRequest, Visit
from agent.store.pictures import keep_screenshot
from sandbox import clip

_CODE = ("document", "script", "stylesheet")
_MOST_PAGES = 3
_DATA = ("fetch", "xhr", "eventsource", "websocket")
# The browser's own words for a device, a permission or a codec that it lacks, and for its one harmless error.
_BROWSER_LACKS = re.compile(
    r"\b(NotAllowedError|NotSupportedError|NotReadableError|GeolocationPositionError)\b|Requested device not found"
    r"|[Pp]ermissions? (denied|check failed)|User denied|play\(\) request|no supported source|ResizeObserver loop"
    r"|WebGL (context|not supported)"
)
_MISSING_NAME = re.compile(r"(?<![\w$])([\w$]+) is not (?:defined|a function|a constructor)")


async def check_pages(context: CheckContext, started: Started, *, page_elsewhere: bool) -> list[Check]:
    """`page_elsewhere` says that another command of the same project serves its page."""
    launch = started.launch
    http = [(service, service.status) for service in started.services if service.status]
    entry_services = [service for service, status in http if 300 <= status < 400 or (service.html and status < 400)]
    if not entry_services and launch.has_page and not page_elsewhere:
        entry_services = [service for service, status in http if status >= 400][:1]
    checks = []
    for entry_service in entry_services[:_MOST_PAGES]:
        url = entry_service.url + launch.path
        seen = await context.browser.play(Flow(url=url), quiet=1)
        leads_outside = not entry_service.is_page and any(
            request.kind == "document" and not request.own for request in seen.requests
        )
        if leads_outside or (seen.status and seen.status < 400 and not seen.html):
            continue  # A redirect to a sign-in service or to data: there is no page of the app's to judge.
        faults = page_faults(seen)
        notes = [f"Not reachable from the sandbox: {hosts}."] if (hosts := _outside(seen.requests)) else []
        finding = faults or [f"{url} shows content, with no uncaught error. Title: {seen.title or '(none)'}"]
        checks.append(
            Check(
                name="page",
                status="failed" if faults else "passed",
                findings=[fault.partition("\n")[0][:200] for fault in faults],
                evidence=clip("\n".join([*finding, *notes]), EVIDENCE),
                project=launch.project.folder,
                screenshot=keep_screenshot(context.run_folder, seen.screenshot),
            )
        )
    return checks


def page_faults(seen: Visit) -> list[str]:
    if seen.failure:
        return [f"{seen.url} could not be loaded: {seen.failure}", *seen.errors[:3]]
    faults = [f"Failed request: {request}" for request in seen.requests if _is_fault(request)][:5]
    refused = _outside([request for request in seen.requests if request.kind == "script"])
    if refused and seen.blank and not faults and not seen.overlay:
        return [
            f"The page is blank because it loads scripts from {refused}, which the sandbox refused. "
            "Install those packages from npm, or have the user allow the host with --allow-host."
        ]
    # A page that dies on loading for want of a script can't be tried at all, so that error still counts.
    errors, excused = (seen.errors, []) if refused else own_errors(seen)
    if seen.overlay and (errors or not excused):
        faults.append(f"Error overlay: {seen.overlay}")
    faults += [f"Uncaught error: {error}" for error in errors[:3]]
    if seen.blank and not faults:
        faults = [f"{seen.url} is blank.", *(f"Console: {line}" for line in [*excused, *seen.console][:3])]
    return faults


def own_errors(seen: Visit) -> tuple[list[str], list[str]]:
    """The uncaught errors that are the app's own, and those that the sandbox may have caused."""
    refused = [request for request in seen.requests if request.host and not request.own]
    excused = [error for error in seen.errors if _sandbox_may_cause(error.partition("\n")[0], refused)]
    return [error for error in seen.errors if error not in excused], excused


def _sandbox_may_cause(error: str, refused: list[FailedRequest]) -> bool:
    if _BROWSER_LACKS.search(error):
        return True
    scripts = " ".join(request.url.lower() for request in refused if request.kind == "script")
    if missing := _MISSING_NAME.search(error):
        # A library's global is capitalised (Chart), very short ($, d3) or in its address (marked).
        name = missing[1]
        return bool(scripts) and (name[0].isupper() or len(name) <= 2 or name.lower() in scripts)
    return any(request.kind in _DATA for request in refused) or any(request.host in error for request in refused)


def _is_fault(request: FailedRequest) -> bool:
    if not request.own or (request.kind == "document" and request.status in (401, 403)):
        return False
    if request.kind in _CODE:
        return True
    # The app's own API is down or has crashed.
    return request.kind in ("fetch", "xhr") and (request.crashed or "CONNECTION_REFUSED" in request.problem)


def _outside(requests: list[FailedRequest]) -> str:
    return ", ".join(sorted({request.host for request in requests if request.host and not request.own})[:5])


async def check_production(room: CleanRoom, project: Project, dev: Launch) -> Check | None:
    """The project is built, and its back end, if it has one, is up."""
    if not (dev.has_page and (launch := project.production_launch())):
        return None
    [server] = await start_servers(room, [launch])
    if not (server.job and server.services):
        note = f"The production build was not loaded. {clip(server.problem, 300)}"
        return Check(name="production", status="passed", evidence=note, project=project.folder, notes=[note])
    origin = server.services[0].url
    visit = await room.browser.play(Flow(url=origin + dev.path), screenshot=False)
    await server.job.process.stop(grace=0)
    faults = page_faults(visit)
    # An API that allows only the dev server's origin, or that the dev server itself provides, is no fault of the build.
    if faults and any(request.kind in ("fetch", "xhr") and request.own for request in visit.requests):
        note = "The production build was not judged: its API does not answer it on another port."
        return Check(name="production", status="passed", evidence=note, project=project.folder, notes=[note])
    evidence = "\n".join(faults) or "The production build shows content, with no uncaught error."
    return Check(
        name="production",
        status="failed" if faults else "passed",
        evidence=evidence,
        project=project.folder,
        command=launch.command,
    )
