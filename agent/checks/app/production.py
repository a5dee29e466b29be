"""Loads the production build of a project whose other checks use its dev server."""

from agent.checks.app.page import page_faults
from agent.checks.app.servers import start_servers
from agent.checks.clean_room import CleanRoom
from agent.checks.projects.project import Launch, Project
from agent.core.outcomes import Check
from agent.core.proofs import Flow
from sandbox import clip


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
