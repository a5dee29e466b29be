"""Seeded sequences of requests, stops, edits by hand, entered data, undos and applies.

The run, its store, its tools, the worker and `apply` are the real ones. To make a thousand sequences affordable, they
share one container, the scripted model is called without HTTP, and the checks read the files without a clean room.
"""

import asyncio
import json
import os
import random
import shutil
import sqlite3
from collections import Counter
from contextlib import closing, nullcontext
from dataclasses import dataclass
from pathlib import Path

import pytest

from agent import Host, RunHandle, Settings, Spec, UsageError, apply, models, open_run, run
from agent.checks.app.replay import result_of
from agent.checks.verdict import Verdict
from agent.core.events import DataFound, Previewed
from agent.core.messages import Call, Reply
from agent.core.outcomes import Check
from agent.runtime import supervisor
from agent.session import run as session
from sandbox import Options, Sandbox
from tests.agent.driving import plan, prove, sh, write

START = {name: "".join(f"{name} {line}\n" for line in range(8)) for name in ("a.js", "lib/b.js")}
NOTES, DATABASE, UPLOADS = "data/notes.jsonl", "shop.db", "uploads"
BUG = "BUG"


def code_in(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*.js")}


def lines_in(folder):
    return {line for text in code_in(folder).values() for line in text.splitlines()}


def add_row(folder, row):
    with closing(sqlite3.connect(folder / DATABASE)) as database, database:
        database.execute("PRAGMA synchronous = OFF")
        database.execute("CREATE TABLE IF NOT EXISTS rows (row)")
        database.execute("INSERT INTO rows VALUES (?)", (row,))


def rows_in(folder):
    rows = {path.name for path in folder.glob(f"{UPLOADS}/*")}
    rows |= {line for path in folder.glob(NOTES) for line in path.read_text().splitlines()}
    for path in folder.glob(DATABASE):
        with closing(sqlite3.connect(path)) as database:
            rows |= {row for (row,) in database.execute("SELECT row FROM rows")}
    return rows


def works(code):
    return not any(BUG in text for text in code.values())


def has(code, word):
    return any(word in text for text in code.values())


class QuickChecker:
    """Its check fails on the word BUG, and a proof is a `grep` for a word. As the real one does, it learns of data."""

    def __init__(self, user, emit):
        self.user, user.emit = user, emit

    async def check(self, work):
        code = self._code(work.tree)
        self.user.checked.append(code)
        if len(self.user.checked) == 1:
            self.user.emit(DataFound(paths=[NOTES, UPLOADS], how="seen"))
        if self.user.chance(0.1):
            self.user.act_meanwhile()
        check = Check(name="build", status="passed" if works(code) else "failed", evidence="")
        return Verdict([check], [self._replay(proof, code) for proof in work.proofs])

    async def try_proof(self, proof, work, before):
        return self._replay(proof, self._code(work.tree)), None

    def _code(self, tree):
        return {path: tree.text(path) for path in tree.files() if path.endswith(".js")}

    def _replay(self, proof, code):
        return result_of(proof, "held" if has(code, proof.command.split()[2]) else "failed")

    def prepare(self, tree=None):
        """There is no room to get ready or to remove."""

    release = prepare

    async def aclose(self):
        self.release()


@dataclass(frozen=True)
class Moment:
    """What the user saw after a step."""

    code: dict
    requests: tuple
    rows: set


class User:
    """Acts at random, and keeps records of their own to hold the run to."""

    name = "scripted"

    def __init__(self, seed, workspace, home, tally):
        self.random, self.workspace, self.tally = random.Random(seed), workspace, tally
        self.project, self.folder = home / "project", home / "run"
        self.settings = Settings(model_name="scripted", openai_api_key="none", context_window=1_000_000)
        self.log, self.checked, self.replies, self.thinking = [], [], [], asyncio.Event()
        self.requests, self.asked, self.count = [], 0, 0
        self.rows, self.project_rows, self.project_lines = set(), {"first"}, set()
        self.lines = set()
        """Those that were typed into the workspace, and must be there now."""
        self.set_aside = {}
        """Each of the others, with the step that the run said it is kept in."""
        self.moments, self.passed = {}, []

    def chance(self, share):
        return self.random.random() < share

    def word(self, kind):
        self.count += 1
        return f"{kind}-{self.count}-"

    # The model

    async def ask(self, request, progress):
        if self.chance(0.15) and self.checked:
            self.act_meanwhile()
        if self.replies[:1] == [None]:
            self.thinking.set()
            await asyncio.Future()
        calls = self.replies.pop(0) if self.replies else ()
        calls = tuple(Call(id=self.word("call"), name=name, arguments=arguments) for name, arguments in calls)
        return Reply(text="" if calls else "Done.", calls=calls)

    async def aclose(self):
        """There is no connection."""

    def work_on(self, word, *, breaks):
        number = 1 + sum(len(request.requirements or ()) for request in self.handle.state.requests) if self.asked else 1
        text, path = word + BUG * breaks, self.random.choice(list(START))
        anchor = f"{path} {self.random.randrange(8)}\n"
        change = self.random.choice(
            [
                [write(f"{word}/new.js", f"{text}\n")],
                [("edit_file", {"path": path, "old_text": anchor, "new_text": f"{anchor}{text}\n"})],
                [sh(f"echo {text} >> {path}")],
                [sh(f"echo {text} > {word}.js; [ ! -e spare.js ] || [ -e lib/spare.js ] || mv spare.js lib/")],
            ]
        )
        self.asked += 1
        return [plan((number, "program", word)), *change, prove(number, command=f"grep -r {word} .")]

    # What the user does

    async def start(self):
        for path, text in (START | {"spare.js": "spare\n"}).items():
            self.save(self.project / path, text)
        add_row(self.project, "first")
        for entry in self.workspace.iterdir():
            shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
        shutil.copytree(self.project, self.workspace, dirs_exist_ok=True)
        self.hand_over()
        self.rows, word = {"first"}, self.word("feature")
        self.moments[0] = Moment(code_in(self.workspace), (), set(self.rows))
        self.replies, self.requests = [self.work_on(word, breaks=False)], [word]
        spec = Spec(prompt=word, start=str(self.project), max_steps=3, previews=False, memory=False, risky="allow")
        await self.open(lambda host: run(spec, self.folder, host))

    async def open(self, call):
        self.handle = RunHandle(asks=False)
        self.running = asyncio.create_task(call(Host(self.settings, handle=self.handle)))
        if not await self.handle.opened():
            await self.running
        await self.handle.idle()

    async def close(self):
        self.handle.stop()
        self.handle.close()
        await self.running

    async def request(self):
        word = self.word("feature")
        self.replies = [self.work_on(word, breaks=self.chance(0.2))]
        self.requests.append(word)
        self.handle.send(word)
        await self.handle.idle()

    async def stopped_request(self):
        word, moment = self.word("feature"), self.random.choice(["at once", "before it writes", "after it wrote"])
        self.replies = [*([self.work_on(word, breaks=False)] if moment == "after it wrote" else []), None]
        self.requests.append(word)
        self.thinking.clear()
        self.handle.send(word)
        if moment != "at once":
            await self.thinking.wait()
        self.handle.stop()
        assert (await self.handle.idle()).status == "interrupted"
        self.replies = []
        if moment == "at once" or self.chance(0.5):
            await self.undo()

    async def edit(self):
        self.type_line(self.word("mine") + BUG * self.chance(0.3))

    async def enter_data(self):
        self.enter_row()

    async def check(self):
        self.handle.check()
        assert (await self.handle.idle()).status in ("passed", "unchecked", "failed")

    async def undo(self):
        before = code_in(self.workspace)
        if not self.requests:
            with pytest.raises(UsageError, match="no earlier request"):
                await self.handle.undo()
            return
        promised = await self.handle.preview_undo()
        assert code_in(self.workspace) == before
        done, word = await self.handle.undo(), self.requests.pop()
        after = code_in(self.workspace)
        changed = {path for path in {*before, *after} if before.get(path) != after.get(path)}
        assert promised.text == done.text == word
        assert {*promised.restored, *promised.removed} == {*done.restored, *done.removed} == changed
        assert done.conflicts or not has(after, word)
        assert all(has(after, other) for other in self.requests if has(before, other))
        self.expect_known_verdict()

    async def go_back(self):
        step = self.random.choice(list(self.moments))
        done = await self.handle.undo(step)
        assert code_in(self.workspace) == self.moments[step].code
        assert not set(done.data) & {*done.restored, *done.removed}
        present = lines_in(self.workspace)
        self.set_aside |= dict.fromkeys(self.lines - present, done.from_step)
        self.lines = {line for line in present if line.startswith("mine")}
        self.requests = list(self.moments[step].requests)
        self.expect_known_verdict()

    async def visit_old_data(self):
        await self.look()
        step, code = self.random.choice(list(self.moments)), code_in(self.workspace)
        done = await self.handle.undo(step, data=True)
        assert (code_in(self.workspace), rows_in(self.workspace)) == (self.moments[step].code, self.moments[step].rows)
        await self.handle.undo(done.from_step, data=True)
        assert code_in(self.workspace) == code
        self.requests = list(self.moments[done.from_step].requests)

    async def work_in_project(self):
        add_row(self.project, row := self.word("row"))
        self.project_rows.add(row)
        self.project_lines.add(line := self.word("theirs"))
        self.insert(self.project, line)

    async def apply(self):
        await self.close()
        before = code_in(self.project)
        applied = await apply(self.folder, settings=self.settings)
        self.tally["conflicts" if applied.conflicts else "applied"] += 1
        if applied.conflicts:
            assert code_in(self.project) == before
        else:
            assert lines_in(self.project) == lines_in(self.workspace) | self.project_lines
        await self.open(lambda host: open_run(self.folder, host))

    def act_meanwhile(self):
        self.tally["meanwhile"] += 1
        if len(self.checked) > 1 or self.asked > 1:
            self.enter_row()
        if self.chance(0.5):
            self.type_line(self.word("mine"))

    def type_line(self, line):
        self.insert(self.workspace, line)
        self.lines.add(line)
        self.hand_over()

    def insert(self, folder, line):
        code = code_in(folder)
        path = self.random.choice([*sorted(code), f"{line}.js"])
        lines = code.get(path, "").splitlines(keepends=True)
        lines.insert(self.random.randint(0, len(lines)), f"{line}\n")
        self.save(folder / path, "".join(lines))

    def enter_row(self):
        row, place = self.word("row"), self.random.choice([DATABASE, NOTES, UPLOADS])
        self.emit(Previewed(urls=["http://localhost:3000/"]))
        if place == DATABASE:
            add_row(self.workspace, row)
        elif place == NOTES:
            notes = self.workspace / NOTES
            self.save(notes, f"{notes.read_text() if notes.exists() else ''}{row}\n")
        else:
            self.save(self.workspace / UPLOADS / row, "a picture")
        self.rows.add(row)
        self.hand_over()

    def save(self, path, text):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    def hand_over(self):
        """Under root, the container's user is another, and a shared container is not started anew to fix that."""
        owner = self.workspace.stat()
        for path in self.workspace.rglob("*") if owner.st_uid != os.geteuid() else ():
            os.chown(path, owner.st_uid, owner.st_gid)

    # What must hold

    def expect_known_verdict(self):
        if (code_in(self.workspace), self.requests) in self.passed:
            self.tally["passed again"] += 1
            assert self.handle.result.status == "passed", self.handle.result.reason

    async def look(self):
        await self.handle.refresh()
        result, state, code = self.handle.result, self.handle.state, code_in(self.workspace)
        assert rows_in(self.workspace) == self.rows and rows_in(self.project) == self.project_rows
        assert self.lines <= lines_in(self.workspace) and self.project_lines <= lines_in(self.project)

        assert [part.text for part in result.requirements] == self.requests, result.reason
        stored = json.loads((self.folder / "result.json").read_text())
        assert (stored["status"], stored["changed_since"]) == (result.status, result.changed_since)
        self.tally["changed since" if result.changed_since else result.status] += 1
        is_right = works(code) and all(has(code, word) for word in self.requests)
        if result.status == "passed":
            assert code in self.checked and is_right and all(part.state == "proven" for part in result.requirements)
            assert self.handle.versions[-1].status == "passed"
            self.passed.append((code, list(self.requests)))
        elif result.status == "failed":
            assert code in self.checked and not is_right, result.reason
        elif result.changed_since:
            assert (code, self.requests) not in self.passed
            assert not result.checks and all(part.state == "unproven" for part in result.requirements)
        else:
            assert result.status in ("unchecked", "interrupted"), result.reason
        stepless = {request.text for request in state.requests if request.step == state.step}  # Stopped before a reply.
        begun = tuple(word for word in self.requests if word not in stepless)
        self.moments.setdefault(state.step, Moment(code, begun, set(self.rows)))

    async def live(self):
        actions = {
            self.request: 4,
            self.stopped_request: 2,
            self.edit: 3,
            self.enter_data: 3,
            self.check: 1,
            self.undo: 3,
            self.go_back: 3,
            self.visit_old_data: 1,
            self.work_in_project: 1,
            self.apply: 2,
        }
        await self.start()
        try:
            await self.look()
            for action in self.random.choices(list(actions), list(actions.values()), k=self.random.randint(3, 7)):
                self.log.append(action.__name__)
                await action()
                if action not in (self.edit, self.enter_data) or self.chance(0.5):  # Or Hutch meets it unprepared.
                    await self.look()
            await self.look()
            for line, step in self.set_aside.items():
                if line not in lines_in(self.workspace):
                    self.tally["got back"] += 1
                    await self.handle.undo(step)
                    assert line in lines_in(self.workspace) and rows_in(self.workspace) == self.rows
        finally:
            await self.close()


class Borrowed(nullcontext):
    """A sandbox that is running already, and goes on when the run has ended."""

    def __getattr__(self, name):
        return getattr(self.enter_result, name)


@pytest.fixture(scope="module")
async def shared_box(tmp_path_factory):
    async with Sandbox(tmp_path_factory.mktemp("workspace"), Options()) as box:
        yield box


@pytest.fixture
def play(shared_box, tmp_path, monkeypatch):
    async def sequences(seeds):
        tally = Counter()
        for seed in seeds:
            user = User(seed, shared_box.workspace, home := Path(tmp_path, str(seed)), tally)

            async def connect(*_, user=user):
                return user

            monkeypatch.setattr(models, "connect", connect)
            monkeypatch.setattr(session, "Checker", lambda *given, user=user: QuickChecker(user, given[4]))
            try:
                await user.live()
            except BaseException as error:
                error.add_note(f"Seed {seed}: {', '.join(user.log)}")
                raise
            shutil.rmtree(home)
        return tally

    monkeypatch.setattr(supervisor, "Sandbox", lambda *_, **__: Borrowed(shared_box))
    return sequences


async def test_no_row_or_line_is_lost_and_the_status_is_of_the_present_files(play):
    tally = await play(range(12))
    assert all(tally[seen] for seen in ("passed", "changed since", "passed again", "applied"))


@pytest.mark.exhaustive
@pytest.mark.parametrize("first", range(1000, 2000, 100))
async def test_a_hundred_more_sequences(play, first):
    tally = await play(range(first, first + 100))
    assert all(tally[seen] for seen in ("failed", "interrupted", "applied", "got back", "meanwhile")), tally
