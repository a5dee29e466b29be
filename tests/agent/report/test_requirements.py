"""How requirements, proofs and skipped checks are shown. The journals are written by hand."""

import json
import os

import pytest

from agent.cli.history import show
from agent.core.actions import Action, Flow
from agent.core.events import Browsed, Checked, Finished, Opened, Prompted, Proved, RequirementsListed, Started
from agent.core.outcomes import Check
from agent.core.proofs import ProofResult, Requirement
from agent.core.spec import Spec
from agent.session.reports import write_reports
from agent.store.folder import RunFolder
from agent.store.pictures import keep_screenshot
from agent.store.run_store import RunStore

CLICK = Action(action="click", role="button", name="Add")
HOSTILE = "<script>\x1b[2J"


@pytest.fixture
def store(tmp_path):
    folder = RunFolder(tmp_path / "run")
    folder.workspace.mkdir(parents=True)
    with RunStore(folder) as store:
        store.emit(Started(spec=Spec(prompt="Do it."), model="m", settings={}, request="Do it."))
        store.emit(Opened(conversation="main", system=""))
        store.emit(Prompted(conversation="main", text="Do it.", by="user"))
        store.emit(
            RequirementsListed(requirements=[Requirement(number=n, text=f"Wish {n}", request=1) for n in range(1, 5)])
        )
        yield store


def picture(store, number, size=0):
    name = keep_screenshot(store.folder.path, b"\xff\xd8\xff" + str(number).encode() + bytes(size))
    os.utime(store.folder.path / name, (number, number))
    return name


def flow(id, requirement, state="held", clicks=1, **fields):
    return ProofResult(id=id, requirement=requirement, state=state, flow=Flow(actions=[CLICK] * clicks), **fields)


@pytest.fixture
def finished(store):
    store.emit(Proved(proof=flow(1, 1)))
    store.emit(Proved(proof=flow(2, 1, screenshot=picture(store, 1)), replaces=[1]))
    store.emit(Proved(proof=flow(3, 2)))
    store.emit(Proved(proof=ProofResult(id=4, requirement=3, state="skipped", skip=f"Only background {HOSTILE}")))
    store.emit(Proved(proof=flow(5, 4, "refused", evidence="It held before the click.")))
    checks = [
        Check(name="test", status="skipped", evidence="No runner."),
        Check(name="explore", status="passed", evidence="", notes=[f"A button does nothing {HOSTILE}"]),
    ]
    failed = flow(3, 2, "failed", evidence=f"Not visible {HOSTILE}", screenshot=picture(store, 2))
    store.emit(Checked(checkpoint=0, checks=checks, proofs=[failed]))
    store.emit(Finished(status="failed", reason="A proof failed.", best_step=3))
    write_reports(store)
    return store.folder


def test_the_result_has_each_requirement_with_its_proofs(finished):
    result = json.loads(finished.result.read_text())
    assert [(part["state"], [proof["state"] for proof in part["proofs"]]) for part in result["requirements"]] == [
        ("proven", ["replaced", "held"]),
        ("failed", ["failed"]),
        ("skipped", ["skipped"]),
        ("unproven", ["refused"]),
    ]
    assert result["best_step"] == 3


def test_the_terminal_shows_states_reasons_and_the_steps_that_failed(finished, capsys):
    show(finished.path)
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert {"proven 1. Wish 1", "failed 2. Wish 2", "skipped 3. Wish 3", "unproven 4. Wish 4"} < set(lines)
    assert {"proof 1 replaced", "proof 5 refused: It held before the click.", "skip test: No runner."} < set(lines)
    assert {"Only background <script>", "note: A button does nothing <script>"} < set(lines)
    assert lines.count('click button "Add"') == 1 and "ok test" not in lines
    assert lines[-1] == "pictures: run/screenshots"


def test_the_report_shows_pictures_and_skips_and_keeps_text_as_text(finished):
    page = finished.report.read_text()
    assert page.count("data:image/jpeg") == 3
    assert "○ test (skipped)" in page and '<span class="badge skipped">skipped</span> <b>test</b>' in page
    assert all(text in page for text in ("Only background", "A button does nothing", "Proof 1: replaced"))
    assert "<script" not in page and "\x1b" not in page


def test_pictures_past_the_reports_limit_load_from_the_folder(store):
    for id in range(1, 9):
        store.emit(Proved(proof=flow(id, 1, screenshot=picture(store, id, size=1 << 20))))
    write_reports(store)
    page = store.folder.report.read_text()
    assert len(page) < 6 << 20 and page.count("<img") == 9 and 'src="screenshots/' in page


def test_the_main_picture_is_of_the_busiest_flow_unless_the_page_is_broken(store):
    busy, idle, front = (picture(store, number) for number in range(3))
    proofs = [flow(1, 1, clicks=3, screenshot=busy), flow(2, 2, screenshot=idle)]
    for ok, expected in ((True, busy), (False, front)):
        page = Check(name="page", status="passed" if ok else "failed", evidence="", screenshot=front)
        store.emit(Checked(checkpoint=0, checks=[page], proofs=proofs))
        assert write_reports(store).screenshot == expected


def test_old_pictures_go_unless_a_current_proof_or_check_names_them(store):
    replaced, proof, check = (picture(store, number) for number in range(3))
    store.emit(Proved(proof=flow(1, 1, screenshot=replaced)))
    store.emit(Proved(proof=flow(2, 1, screenshot=proof), replaces=[1]))
    store.emit(Checked(checkpoint=0, checks=[Check(name="page", status="passed", evidence="", screenshot=check)]))
    later = [picture(store, number) for number in range(3, 110)]
    store.emit(Browsed(url="/", screenshot=later[-1]))
    kept = {f"screenshots/{path.name}" for path in store.folder.path.glob("screenshots/*")}
    assert kept == {proof, check, *later[-100:]}
