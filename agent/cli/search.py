"""`hutch search`: finds requests, answers and decisions in stored runs."""

import asyncio
import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from agent.cli.view import COLOURS, View
from agent.core.errors import UsageError
from agent.knowledge.past_runs import search_runs
from agent.settings import Settings
from agent.store.folder import RUNS, RunFolder, escape_controls


def search(
    query: Annotated[str, Argument(metavar="QUERY", help="A few words, in quotes.")],
    folder: Annotated[Path, Argument(metavar="DIR", help="A folder of runs.")] = RUNS,
    limit: Annotated[int, Option(min=1, max=1000, metavar="N", help="The most hits to show.")] = 10,
    as_json: Annotated[bool, Option("--json", help="Print the hits as a JSON list.")] = False,
) -> None:
    if folder != RUNS and not folder.is_dir():
        raise UsageError(f"{folder} is not a folder of runs. Put a query of several words in quotes.")
    if RunFolder(folder).exists:
        raise UsageError(f"{folder} is one run. Give the folder that holds it.")
    view, errors = View(), View(stderr=True)
    cache_dir = Settings.load().cache_dir
    hits = asyncio.run(search_runs(folder, query, limit, cache_dir, lambda text: errors.line(text, "yellow")))
    if as_json:
        print(escape_controls(json.dumps([asdict(hit) for hit in hits], ensure_ascii=False, indent=2)))
        return
    for hit in hits:
        view.line(f"{hit.run}  {hit.date[:16].replace('T', ' ')}  {hit.status}", COLOURS.get(hit.status, "yellow"))
        view.line(f"  {hit.kind}: {hit.excerpt}")
    if not hits:
        view.line(f"Nothing matches in {folder}.")
