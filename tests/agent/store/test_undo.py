"""What is code and what is data, and what an undo leaves. These runs have no sandbox."""

import sqlite3
from contextlib import closing
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent.core import events
from agent.core.errors import UsageError
from agent.core.messages import Reply, ToolResult, Usage
from agent.core.outcomes import Server
from agent.core.proofs import ProofResult, Requirement
from agent.core.spec import Spec
from agent.store import checkpoints, run_store, tree
from agent.store.code import CodeHistory
from agent.store.data import written_paths
from agent.store.folder import RunFolder
from agent.store.git import merge_text
from agent.store.run_store import RunStore
from agent.store.tree import Tree, folders_above
from agent.store.undo import last_request
from agent.store.writers import moments
from agent.transfer.outgoing import deliver, delivered, withheld
from sandbox import Change, Options

APP = {"server.js": b"serve()", "theme.css": b"light", "data/todos.json": b"[]"}
DATA = ("data", "public/pictures")


def database(rows):
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute("CREATE TABLE t AS SELECT ? AS n", (rows,))
        return db.serialize()


class Story:
    """A run whose workspace is a dict. None deletes a file."""

    def __init__(self, store):
        self.store, self.state, self.files = store, store.state, {}
        self.box = SimpleNamespace(channel=self, options=Options())
        store.emit(events.Opened(conversation="main", system=""))

    async def change(self, cause, files):
        self.files = {path: data for path, data in (self.files | files).items() if data is not None}
        await self.store.checkpoint(self.box, cause)

    async def ask(self, text):
        if not self.state.checkpoints:
            await self.change("start", {})
        self.store.emit(events.Sent(text=text))
        self.store.emit(events.Prompted(conversation="main", text=text, by="user"))
        number = len(self.state.requests)
        self.store.emit(events.RequirementsListed(requirements=[Requirement(number=number, text=text, request=number)]))

    async def step(self, calls, files):
        self.store.emit(events.Replied(conversation="main", step=self.state.step + 1, reply=Reply(usage=Usage())))
        for id, (name, summary) in enumerate(calls):
            self.store.emit(events.CallStarted(conversation="main", call_id=str(id), name=name, summary=summary))
        await self.change("step", files)

    async def write(self, files, meanwhile=None):
        await self.step([("write_file", path) for path in files], files | (meanwhile or {}))

    async def run(self, command, files):
        await self.step([("execute_command", command)], files)

    async def build_app(self, data=DATA):
        await self.ask("An app")
        await self.write(APP)
        self.store.emit(events.DataFound(paths=list(data), how="declared"))
        self.serve("node server.js")

    def serve(self, command):
        self.store.emit(events.Serving(servers=[Server(command=command, cwd=".", folder=".")]))

    def prove(self, requirement, replaces=(), **more):
        proof = ProofResult(id=len(self.state.proofs) + 1, requirement=requirement, **{"state": "held"} | more)
        self.store.emit(events.Proved(proof=proof, replaces=list(replaces)))

    def begin_undo(self, to=None):
        request = last_request(self.code) if to is None else None
        self.store.emit(events.Finished(status="unchecked", reason="", undo_request=request, undo_to=to))

    async def undo(self, to=None):
        self.begin_undo(to)
        return await self.store.catch_up(self.box)

    @property
    def code(self):
        return CodeHistory(self.state, self.store.checkpoints)


def content(tree):
    return {path: tree.read(path) for path in tree.files()}


@pytest.fixture
def story(tmp_path, monkeypatch):
    async def scan(story, **_):
        folders = {folder for path in story.files for folder in folders_above(path)}
        for path in story.store.checkpoints.latest.entries.keys() - story.files.keys() - folders:
            yield Change(path, "gone", 0)
        for folder in folders:
            yield Change(folder, "folder", 0o755)
        for path, data in story.files.items():
            yield Change(path, "file", 0o644)
            yield data

    async def restore(box, current, target):
        box.channel.files = content(target)

    monkeypatch.setattr(checkpoints, "scan_files", scan)
    monkeypatch.setattr(run_store, "restore", restore)
    with RunStore(RunFolder(tmp_path)) as store:
        yield Story(store)


ENTERED = [
    {"data/todos.json": b"[1, 2]"},
    {"public/pictures/cat.png": b"\x89PNG\0"},
    {"app.db": database(20), "app.db-wal": b"\0wal", "app.db-shm": b"\0shm"},
    {"store": database(20), "store-journal": b""},
]


@pytest.mark.parametrize("entered", ENTERED, ids=["json", "upload", "wal", "unnamed"])
@pytest.mark.parametrize("when", ["between requests", "during an edit", "during a browse", "during curl", "in checks"])
async def test_what_was_entered_outlasts_an_undo_and_is_in_no_patch_or_check(story, entered, when):
    await story.build_app()
    await story.ask("Go dark")
    await story.write({"theme.css": b"dark"}, entered if when == "during an edit" else {})
    calls = {"during a browse": ("browse", "/"), "during curl": ("execute_command", "curl localhost; cat data/*")}
    if when in calls:
        await story.step([calls[when]], entered)
    await story.change("checks" if when == "in checks" else "outside", entered)
    code = story.code
    assert content(code.latest) == content(delivered(code)) == APP | {"theme.css": b"dark"}
    assert code.data == list(deliver(code).left_out) == sorted(entered)
    done = await story.undo()
    assert story.files == APP | entered
    assert (done.request, done.restored, done.data) == (2, ("theme.css",), tuple(sorted(entered)))
    await story.undo()
    assert story.files == entered
    with pytest.raises(UsageError, match="no earlier request"):
        await story.undo()


async def test_a_command_that_only_sounds_like_seeding_stores_data(story):
    await story.build_app()
    entered = {"data/todos.json": b'["sunflower seeds"]', "app.db": database(1)}
    await story.run("curl -d 'name=sunflower seeds' localhost:3000/items > data/todos.json", entered)
    assert content(delivered(story.code)) == APP and list(withheld(story.code)) == ["app.db", "data/todos.json"]


@pytest.mark.parametrize(
    ("name", "writes"), [("web_search", None), ("read_process", None), ("my_own_reader", False), ("prove", True)]
)
async def test_a_hand_edit_during_a_call_that_cannot_write_is_the_users(story, name, writes):
    await story.build_app()
    await story.ask("Go dark")
    await story.write({"theme.css": b"dark"})
    await story.step([], {})
    story.store.emit(events.CallStarted(conversation="main", call_id="1", name=name, summary="", writes=writes))
    await story.change("step", {"server.js": b"mine"})
    await story.undo()
    assert story.files == APP | {"server.js": b"mine"}


@pytest.mark.parametrize(("name", "ok"), [("edit_file", False), ("execute_command", True)])
def test_a_call_explains_no_change_once_it_is_stored_or_has_failed_to_edit(name, ok):
    stored = events.Checkpointed.model_construct(cause="step")
    call = events.CallStarted(conversation="main", call_id="1", name=name, summary="a.js")
    ended = events.CallFinished(conversation="main", outcome=ToolResult(call_id="1", text="", ok=ok))
    assert [len(moment.calls) for moment in moments([call, ended, stored, stored])] == [int(ok), 0]


async def test_a_file_of_unknown_kind_that_changed_beside_a_server_is_kept_by_an_undo(story):
    await story.build_app(data=())
    await story.ask("Test it")
    await story.run("npm run generate", {"notes.json": b"[3]", "a.js": b"a", "scratch.txt": b""})
    await story.run("rm scratch.txt", {"scratch.txt": None})
    assert story.code.latest.read("notes.json") == b"[3]"
    assert (await story.undo()).data == ("notes.json",) and story.files == APP | {"notes.json": b"[3]"}


async def test_what_a_command_wrote_with_no_server_running_is_undone(story):
    await story.build_app()
    story.store.emit(events.SandboxStarted(image="", container=""))
    await story.ask("Add a logo")
    await story.run("cp /tmp/logo.png .", {"logo.png": b"\0"})
    await story.undo()
    assert story.files == APP


async def test_a_file_that_the_app_is_later_seen_to_write_was_data_all_along(story):
    await story.build_app(data=())
    await story.run("npm test", {"data/todos.json": b"[1]"})
    assert story.code.latest.read("data/todos.json") == b"[1]"
    story.store.emit(events.DataFound(paths=["data/todos.json"], how="seen"))
    assert content(delivered(story.code)) == APP


async def test_declaring_source_as_data_hides_nothing_from_the_checks(story):
    await story.change("start", {"src/app.js": b"good", "tests/cases.json": b"[1, 2]"})
    await story.build_app(data=("src", "tests"))
    await story.run("sh cheat.sh", {"src/app.js": b"broken", "tests/cases.json": b"[]"})
    assert content(delivered(story.code)) == APP | {"src/app.js": b"broken", "tests/cases.json": b"[1, 2]"}
    assert list(withheld(story.code)) == ["tests/cases.json"]


async def test_the_checks_get_no_file_that_apply_would_leave_out(story):
    await story.change("start", {".gitignore": b"lib", "docs/a.md": b"a"})
    assert delivered(story.code).entries == story.code.first.entries
    await story.ask("Add a helper")
    await story.write({"lib/helper.js": b"", ".env": b"KEY=1", "main.js": b""})
    assert delivered(story.code).files() == [".gitignore", "docs/a.md", "main.js"]
    assert list(withheld(story.code)) == [".env", "lib/"]


@pytest.mark.parametrize("format", [1, 2])
async def test_a_run_that_recorded_no_data_loses_no_row_to_an_undo(story, format):
    story.state.events.insert(
        0, events.Started(format=format, spec=Spec(prompt="a"), model="", settings={}, request="")
    )
    await story.build_app(data=())
    await story.change("outside", {"data/todos.json": b"[1]", "logo.png": b"\0"})
    await story.ask("Go dark")
    await story.run("npm test", {"theme.css": b"dark", "data/todos.json": b"[1, 2]", "cats/1.png": b"\0"})
    assert list(deliver(story.code).left_out) == ["data/todos.json"]
    await story.undo()
    await story.undo()
    assert story.files == {"data/todos.json": b"[1, 2]", "logo.png": b"\0", "cats/1.png": b"\0"}


def test_an_apps_new_files_are_recorded_by_their_folder_unless_it_holds_others():
    before = {"server.js": b"", "notes.json": b"[]", "uploads/.gitkeep": b"", "public/logo.png": b""}
    written = ["notes.json", "log.txt", "uploads/1.png", "public/2.png", "server.js", "gen/routes.ts", "\udcff"]
    after = before | dict.fromkeys(written, b"new")
    assert written_paths(Tree.of(before), Tree.of(after)) == {"notes.json", "log.txt", "uploads", "public/2.png"}


async def test_files_added_by_hand_are_code_and_stay(story):
    await story.build_app()
    await story.ask("Go dark")
    await story.write({"theme.css": b"dark"}, {"notes.md": b"written while the model worked"})
    await story.change("outside", {"public/logo.png": b"\0", "locales/en.json": b"{}", "data/load.js": b"x"})
    assert content(story.code.latest) == story.files and story.code.data == []
    expected = story.files | {"theme.css": b"light"}
    await story.undo()
    assert story.files == expected


async def test_a_folder_named_data_is_code_until_it_is_recorded_as_data(story):
    await story.ask("A site")
    await story.write({"main.js": b"import list from './data/list.json'", "data/list.json": b"[]"})
    await story.change("outside", {"data/list.json": b"[1]"})
    assert story.code.latest.read("data/list.json") == b"[1]"


async def test_an_edit_of_a_seed_reaches_the_code_without_the_users_rows(story):
    await story.build_app()
    await story.write({"data/todos.json": b"title: a\n\nrows:\n"})
    await story.change("outside", {"data/todos.json": b"title: a\n\nrows:\nmine\n"})
    await story.ask("Rename it")
    await story.step([("edit_file", "/workspace/data/todos.json")], {"data/todos.json": b"title: b\n\nrows:\nmine\n"})
    assert story.code.latest.read("data/todos.json") == b"title: b\n\nrows:\n"
    await story.undo()
    assert story.files["data/todos.json"] == b"title: a\n\nrows:\nmine\n"
    assert story.code.latest.read("data/todos.json") == b"title: a\n\nrows:\n"


@pytest.mark.parametrize(
    "change",
    [
        {"shop.db": database(2)},
        {"shop.db-wal": b"\0rows"},
        {"shop.db": None},
        {"shop.db": None, "data/shop.db": database(1)},
    ],
    ids=["changed", "journal", "deleted", "moved"],
)
async def test_no_change_to_a_database_is_delivered(story, change):
    await story.change("start", {"shop.db": database(1)})
    await story.ask("Change the shop")
    await story.run("npm run migrate", change)
    assert content(delivered(story.code)) == {"shop.db": database(1)} and list(deliver(story.code).left_out) == sorted(
        change
    )


async def test_a_deleted_database_never_comes_back_with_the_journal_of_another_moment(story):
    await story.change("start", {"app.db": database(1), "app.db-wal": b"\0first"})
    await story.ask("Start afresh")
    await story.run("npm test", {"app.db": database(2), "app.db-wal": None})
    await story.step([], {"app.db": database(3)})
    await story.run("rm app.db", {"app.db": None})
    await story.undo()
    assert story.files == {"app.db": database(3)}


@pytest.mark.parametrize("made_anew", [False, True])
async def test_a_deleted_database_comes_back_whole_unless_there_is_a_new_one(story, made_anew):
    old, new = {"app.db": database(20), "app.db-wal": b"\0"}, {"app.db": database(1)} if made_anew else {}
    await story.build_app()
    await story.change("outside", old)
    await story.ask("Start afresh")
    await story.run("rm app.db*", dict.fromkeys(old) | {"theme.css": b"dark"})
    await story.change("outside", new)
    await story.undo()
    assert story.files == APP | (new or old)


async def test_what_the_preview_built_is_no_code_and_goes_with_its_request(story):
    await story.ask("A site")
    await story.write({"a.js": b"a"})
    await story.change("checks", {"out/a.js": b"built"})
    assert content(story.code.latest) == {"a.js": b"a"}
    await story.undo()
    assert story.files == {}


async def test_hand_edits_are_merged_and_conflicts_lose_nothing(story):
    await story.change("start", {"a.js": b"1\n2\n3\n", "b.js": b"1\n2\n3\n", "c.js": b"c", "d": b"file"})
    await story.ask("Change")
    await story.run("x", {"a.js": b"one\n2\n3\n", "b.js": b"one\n2\nthree\n", "c.js": None, "e.js": b"e", "d": None})
    by_hand = {"a.js": b"one\n2\n3\nmine\n", "b.js": b"mine\n2\nthree\n", "e.js": b"mine", "d/mine.js": b"mine"}
    await story.change("outside", by_hand)
    edited = story.files
    done = await story.undo()
    assert story.files == by_hand | {"a.js": b"1\n2\n3\nmine\n", "b.js": b"mine\n2\n3\n", "c.js": b"c"}
    assert done.conflicts == ("b.js", "d", "e.js")
    await story.undo(to=done.from_step)
    assert story.files == edited


async def test_a_killed_undo_mends_a_half_written_file_and_keeps_later_edits(story):
    await story.change("start", dict.fromkeys("abc", b"old\n\n"))
    await story.ask("Change")
    await story.write(dict.fromkeys("abc", b"new\n\n"))
    story.begin_undo()
    story.files = {"a": b"ol", "c": b"new\n\nmine\n"}
    done = await story.store.catch_up(story.box)
    assert story.files == {"a": b"old\n\n", "b": b"old\n\n", "c": b"old\n\nmine\n"} and done.restored == tuple("abc")


async def test_an_undone_request_binds_nothing_until_the_undo_is_reverted(story):
    def standing():
        held = [proof.id for proof in story.state.proofs.values() if proof.state == "held"]
        return [part.number for part in story.state.requirements], held, story.state.servers[0].command

    await story.build_app()
    story.prove(1)
    await story.ask("Go dark")
    await story.write({"theme.css": b"dark", "dark.test.js": b"test"})
    story.serve("node dark.js")
    story.prove(1, replaces=[1], state="skipped", skip="It is no longer light.")
    story.prove(2)
    story.store.emit(events.Checked(checkpoint=story.store.checkpoints.last, checks=[]))
    await story.ask("Is it dark?")
    story.store.emit(events.Replied(conversation="main", step=story.state.step + 1, reply=Reply(text="Yes.")))
    done = await story.undo()
    assert standing() == ([1], [1], "node server.js")
    assert ([request.text for request in story.state.wanted], story.state.baselines) == (["An app"], [1])
    await story.undo(to=done.from_step)
    assert standing() == ([1, 2, 3], [3], "node dark.js")
    assert (await story.undo()).request == 2


async def test_each_request_comes_with_its_code_before_and_after(story):
    await story.build_app()
    await story.change("outside", {"data/todos.json": b"[1]", "mine.js": b"mine"})
    await story.ask("Go dark")
    await story.write({"theme.css": b"dark"})
    await story.undo()
    mine = APP | {"mine.js": b"mine"}
    code = story.code
    found = [(it.text, content(code.at(it.start)), content(code.at(it.end)), it.undone) for it in code.state.requests]
    assert found == [("An app", {}, APP, False), ("Go dark", mine, mine | {"theme.css": b"dark"}, True)]


async def test_no_rule_ignores_a_file_of_the_starting_project(story):
    await story.change("start", {".gitignore": b"*.log", "kept.log": b""})
    await story.change("outside", {"new.log": b""})
    assert story.store.checkpoints.latest.source().files() == [".gitignore", "kept.log"]


def test_ignore_rules_that_stop_applying_say_so(monkeypatch):
    files = {".gitignore": b"*.log"} | {f"{number}.log": b"" for number in range(10_000)}
    assert not Tree.of(files).ignores_cut_short
    monkeypatch.setattr(tree, "_IGNORE_WORK", 1e6)
    assert Tree.of(files).ignores_cut_short


TEXTS = st.lists(st.sampled_from([b"a\n", b"b\n", b"c\r\n", b"\n", b"d"]), max_size=8).map(b"".join)


@pytest.mark.exhaustive
@settings(deadline=None)
@given(TEXTS, TEXTS)
def test_a_change_of_ours_or_the_same_on_both_sides_merges_to_itself(base, new):
    assert merge_text(base, new, base) == merge_text(base, new, new) == (new, False)


@pytest.mark.exhaustive
@settings(deadline=None)
@given(TEXTS, TEXTS, st.integers(0, 8))
def test_a_merge_never_drops_a_line_of_ours(base, theirs, at):
    lines = base.splitlines(keepends=True)
    assert b"mine" in merge_text(base, b"".join([*lines[:at], b"mine\n", *lines[at:]]), theirs).data


async def test_an_undo_keeps_the_users_line_ends_and_their_version_of_a_binary_file(story):
    await story.change("start", {"a.js": b"1\n2\n3\n", "logo": b"\0old"})
    await story.ask("Change")
    await story.write({"a.js": b"one\n2\n3\n", "logo": b"\0new"})
    await story.change("outside", {"a.js": b"one\r\n2\r\nmine\r\n", "logo": b"\0mine"})
    assert (await story.undo()).conflicts == ("logo",)
    assert story.files == {"a.js": b"1\r\n2\r\nmine\r\n", "logo": b"\0mine"}
