"""Gives the same proofs a verdict many times, today and a year on, and counts how often it is the right one.

The app has a sign-in and dates. Its six proofs use a named start, a second visitor, requests, the clock and a restart.
Five must hold and one must fail. A year on, the browser's date is moved too.
"""

import argparse
import asyncio
import io
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import aclosing, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

from agent.checks.app.validation import validated
from agent.checks.checker import Checker
from agent.checks.verdict import Submission
from agent.core.actions import Action, Flow
from agent.core.proofs import Proof
from agent.runtime.audit import NetworkAudit
from agent.store.tree import Tree
from sandbox import Options
from sandbox.engine import connect_engine
from sandbox.image import ensure_image

# Model-written, as are its proofs.
_SERVER = """const { createServer } = require('node:http')
const { existsSync, readFileSync, writeFileSync } = require('node:fs')
const data = existsSync('data.json') ? JSON.parse(readFileSync('data.json')) : { sessions: {}, bookings: [] }
const today = () => new Date().toLocaleDateString('sv')
const SIGN_IN = `<form method=post action=/session><input aria-label=Name name=user required>
<input aria-label=Password name=password type=password><button>Sign in</button></form>`
const row = (it) => `<li>${it.title.replace(/[<&]/g, '')} on ${it.day}${it.day < today() ? ' is over' : ''}</li>`
const desk = (user) => `<p>Hello ${user}</p><form id=form><input aria-label=Title name=title required>
<input aria-label=Day name=day type=date required><button>Book</button></form><p role=alert id=said></p>
<ul>${data.bookings.filter((it) => it.user === user).sort((a, b) => a.day.localeCompare(b.day)).map(row).join('')}</ul>
<script>form.onsubmit = async (event) => {
  event.preventDefault()
  const answer = await fetch('/bookings', { method: 'POST', body: new URLSearchParams(new FormData(form)) })
  if (answer.ok) location.reload()
  else said.textContent = await answer.text()
}</script>`

function answer(route, user, sent) {
  if (route === 'GET /') {
    const years = `Server in ${today().slice(0, 4)}, page in <script>document.write(new Date().getFullYear())</script>`
    return [200, `<!doctype html><h1>The room</h1>${user ? desk(user) : SIGN_IN}<p>${years}</p>`]
  }
  if (route === 'POST /session') {
    if (sent.password !== 'open sesame') return [401, `<p>Wrong password</p>${SIGN_IN}`]
    const token = crypto.randomUUID()
    data.sessions[token] = sent.user.replace(/[<&]/g, '')
    return [303, '', { location: '/', 'set-cookie': `token=${token}; HttpOnly; Max-Age=31536000` }]
  }
  if (!user) return [401, 'Sign in first']
  if (route === 'POST /bookings') {
    if (sent.day < today()) return [400, 'That day has passed']
    if (data.bookings.some((it) => it.day === sent.day)) return [409, 'That day is taken']
    return [201, String(data.bookings.push({ ...sent, user }))]
  }
  const booking = data.bookings.find((_, at) => route === `GET /bookings/${at + 1}`)
  if (!booking) return [404, 'Not found']
  return booking.user === user ? [200, row(booking)] : [403, 'Not yours']
}

createServer(async (request, response) => {
  const sent = Object.fromEntries(new URLSearchParams(Buffer.concat(await request.toArray()).toString()))
  const user = data.sessions[request.headers.cookie?.match(/token=([\\w-]+)/)?.[1]]
  const [status, body, headers] = answer(`${request.method} ${request.url}`, user, sent)
  if (request.method === 'POST') writeFileSync('data.json', JSON.stringify(data))
  response.writeHead(status, { 'content-type': 'text/html', ...headers }).end(body)
}).listen(3000)
"""
_BROKEN_SERVER = _SERVER.replace("booking.user === user ?", "user ?")


def _sign_in(name: str) -> list[str]:
    return [f"type Name: {name}", "type Password: open sesame", "click button 'Sign in'", f"expect Hello {name}"]


def _book(title: str, day: str, result: str = "") -> list[str]:
    return [f"type Title: {title}", f"type Day: {day}", "click Book", "expect " + (result or f"{title} on {day}")]


_REVIEW = ["from ann", *_book("Review", "{today+3}")]
_AS_BOB = ["as Bob", *_sign_in("Bob")]
_PROOFS = {
    "signs in": [*_sign_in("Ann"), "remember ann"],
    "in order, after a restart": [*_REVIEW, *_book("Lunch", "{today+2}"), "restart", "expect_order Lunch | Review"],
    "not in the past": ["from ann", *_book("Late", "{today-1}", "has passed"), "reload", "expect_count listitem: 0"],
    "not twice": [*_REVIEW, *_AS_BOB, *_book("Party", "{today+3}", "is taken"), "request again -> 409"],
    "over in time": [*_REVIEW, "expect_gone is over", "clock {today+5} 09:00", "reload", "expect is over"],
    "private": [*_REVIEW, *_AS_BOB, "request GET /bookings/1 -> 403"],
}
_RIGHT = "private: Step 15,"
"""How the only failure begins: Bob reads Ann's booking."""
_YEAR = timedelta(days=366)
# A second copy of the library behind the `clock` step, with a fixed offset, for every process of the sandbox.
_DOCKERFILE = """FROM {image}
RUN apt-get update && apt-get install -y --no-install-recommends gcc
RUN sed -e 's/int64_t none;/int64_t none = {offset};/' -e 's/"HUTCH_CLOCK"/""/' /opt/hutch/clock.c \\
    | gcc -O2 -shared -fPIC -o /opt/hutch/later.so -x c - && echo /opt/hutch/later.so > /etc/ld.so.preload
"""


def _work(server: str, number: int = 0, proofs: tuple[Proof, ...] = ()) -> Submission:
    """Each `number` gives other files, and so other typed texts."""
    files = {"package.json": '{"scripts": {"start": "node server.js"}}', "server.js": server, "round.txt": str(number)}
    return Submission(Tree.of({path: text.encode() for path, text in files.items()}), proofs=proofs)


def _checker(image: str | None, scratch: Path) -> aclosing[Checker]:
    return aclosing(Checker(Options(image=image), 300, scratch, NetworkAudit(lambda _: None), lambda _: None))


@contextmanager
def _image_a_year_on() -> Iterator[str]:
    api, tag = connect_engine().api, f"hutch-a-year-on:{os.getpid()}"
    image = ensure_image(api, None, Options().registry)
    recipe = _DOCKERFILE.format(image=image, offset=_YEAR // timedelta(milliseconds=1)).encode()
    for line in api.build(fileobj=io.BytesIO(recipe), tag=tag, network_mode="host", rm=True, forcerm=True, decode=True):
        if "error" in line:
            sys.exit(f"The image with the later date could not be built. {line['error']}")
    try:
        yield tag
    finally:
        api.remove_image(tag)


async def _prove(checker: Checker, flows: dict[str, list[str]]) -> tuple[Proof, ...]:
    """The proofs as `prove` stores them, from the working app."""
    held: list[Proof] = []
    for id, (name, lines) in enumerate(flows.items(), 1):
        flow = validated(Flow(actions=tuple(map(Action.read, lines))), held)
        result, _ = await checker.try_proof(Proof(id=id, requirement=id, flow=flow), _work(_SERVER))
        if result.state != "held":
            sys.exit(f"The proof {name!r} does not hold on the working app. {result.evidence}")
        held.append(result)
    return tuple(held)


async def _measure(checker: Checker, proofs: tuple[Proof, ...], times: int, ahead: timedelta) -> str:
    """A row of the table."""
    day = (datetime.now(UTC) + ahead).date()
    await _prove(checker, {"the year": [f"expect Server in {day.year}, page in {day.year}"]})
    right, seconds, loads = 0, [], []
    for number in range(1, times + 1):
        began = time.monotonic()
        verdict = await checker.check(_work(_BROKEN_SERVER, number, proofs))
        seconds.append(time.monotonic() - began)
        loads.append(os.getloadavg()[0])
        found = [f"{check.name}: {check.evidence}" for check in verdict.checks if not check.held]
        found += [f"{list(_PROOFS)[it.id - 1]}: {it.evidence}" for it in verdict.proofs if it.state != "held"]
        is_right = len(found) == 1 and found[0].startswith(_RIGHT)
        right += is_right
        outcome = "right" if is_right else f"WRONG {found}"
        print(f"{day}, {number}: {outcome}, {seconds[-1]:.0f} s, load {loads[-1]:.1f}", flush=True)
    load = f"{statistics.median(loads):.1f} ({min(loads):.1f} to {max(loads):.1f})"
    return f"| {day} | {right} of {times} | {statistics.median(seconds):.0f} s | {load} |"


async def _run(times: int, later_image: str, scratch: Path) -> list[str]:
    async with _checker(None, scratch) as checker:
        proofs = await _prove(checker, _PROOFS)
        rows = [await _measure(checker, proofs, times, timedelta())]
    async with _checker(later_image, scratch) as checker:
        return [*rows, await _measure(checker, proofs, times, _YEAR)]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.steadiness", description=__doc__)
    parser.add_argument("--times", type=int, default=20, help="how many verdicts on each date")
    times = parser.parse_args().times
    if times < 1:
        parser.error("--times must be 1 or more")
    with tempfile.TemporaryDirectory() as scratch, _image_a_year_on() as image:
        rows = asyncio.run(_run(times, image, Path(scratch)))
    heads = f"| Date in the sandbox | Right verdicts | Median time | Load average on {os.cpu_count()} cores |"
    print("", heads, "|---" * 4 + "|", *rows, sep="\n")


if __name__ == "__main__":
    main()
