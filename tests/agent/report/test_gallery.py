"""What a reader finds in a batch's gallery, and both kinds of report in real Chromium."""

import io
import json
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest
from PIL import Image

from agent.core.audit import AuditFinding
from agent.core.events import Browsed, StepResult
from agent.core.messages import Call
from agent.core.proofs import Requirement
from agent.session.reports import write_reports
from agent.store.pictures import keep_screenshot
from tests.agent.report.pages import ask, new_run, parse, row, texts, write_gallery
from tests.browser import visit

LONG = "accounts_fireworks_models_" * 5
REFUSED = AuditFinding(kind="refused_host", detail="a.test:443")
HOOK = AuditFinding(kind="runs_on_host", detail="<script>")
FAILED = {"graded": True, "verdict": "passed", "reason": "The run was passed.", "headline": "0 of 1."}
FAILED["requirements"] = [Requirement(number=1, text="A list of todos", request=1)]
ROWS = [
    row("todo", "a", graded=True, audit=[REFUSED], findings=1),
    row("todo", LONG, "failed", failures=["deletes a todo"], audit=[REFUSED, HOOK], findings=2, **FAILED),
    row("blog", "a", allowed_hosts=["api.test:443"]),
]


def test_the_table_has_a_column_for_each_model_and_tells_graded_passes_from_others(tmp_path):
    page = parse(write_gallery(tmp_path, ROWS).read_text())
    assert texts(page, "#tasks th") == ["Task", "a", LONG, "todo", "blog"]
    assert texts(page, "#tasks td") == ["✓", "×", "✓", "not begun"]
    assert [link["href"] for link in page.select("#tasks .passed.graded")] == ["runs/todo.a.1/report.html"]
    assert texts(page, ".attempt > p > .badge") == ["passed hidden tests", "failed", "passed own checks"]


def test_a_failed_card_has_one_verdict_the_failing_test_and_a_way_to_the_files(tmp_path):
    card = parse(write_gallery(tmp_path, ROWS).read_text()).select(".attempt")[1]
    assert texts(card, "li") == ["deletes a todo"] and "passed" not in card.text
    assert card.find("a", string="files")["href"] == f"runs/todo.{LONG}.1/report.html#files"


def test_one_audit_list_has_each_finding_with_its_kind_and_attempts(tmp_path):
    page = parse(write_gallery(tmp_path, ROWS).read_text())
    assert texts(page, "#audit-list summary") == [
        "runs on host <script> 1 attempt",
        "refused host a.test:443 2 attempts",
        "allowed host api.test:443 1 attempt",
    ]
    assert page.select("#audit-list a")[-1]["href"] == "runs/blog.a.1/report.html#audit"


def test_a_running_batch_says_so_and_an_attempt_that_awaits_its_tests_is_not_graded(tmp_path):
    rows = [*ROWS, row("shop", "a", "interrupted", ungraded=True, verdict="passed")]
    rows.append(row("shop", LONG, "interrupted", direct_connections=1))
    page = parse(write_gallery(tmp_path, rows, running=True).read_text())
    assert "still running" in texts(page, "#running")[0] and texts(page, "#tasks td")[-2:] == ["○", "…"]
    assert texts(page, ".attempt > p > .badge")[-2:] == ["not graded", "not finished"]
    assert not page.select("[href*=shop]") and "direct connections" in texts(page, "#audit-list .badge")
    assert not parse(write_gallery(tmp_path, rows).read_text()).select("#running")


def test_a_card_has_its_tests_and_each_step_and_a_pass_that_can_be_forged_has_its_own_mark(tmp_path):
    steps = [StepResult(name="<b>", status="passed"), StepResult(name="two", status="failed", reason="No.")]
    rows = [row("a", status="failed", graded=True, credit=0.5, tests_passed=3, tests_total=4, task_steps=steps)]
    page = parse(write_gallery(tmp_path, [*rows, row("b", graded=True, tamper_proof=False)]).read_text())
    assert texts(page, "#tasks small, .credit, .attempt summary") == ["50%", "50% 3 of 4 tests", "1 of 2 steps"]
    assert texts(parse(page.template.decode_contents()), "li") == ["passed <b>", "failed two No."]
    assert page.select("#tasks .passed.exposed") and not page.select("#tasks .passed.graded")


@contextmanager
def served(folder):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


STEPS = """
await page.setViewportSize({ width: 390, height: 800 })
const cards = page.locator('.attempt:visible')
const overflow = () => page.evaluate(() => {
  document.querySelectorAll('details:not(.zoom)').forEach((details) => (details.open = true))
  const all = [document.documentElement, ...document.querySelectorAll('.card, summary, pre, th, td')]
  return all.filter((it) => it.scrollWidth > it.clientWidth + 1).map((it) => it.outerHTML.slice(0, 80))
})
await expect(page.locator('output')).toHaveText('2003 of 2003 attempts')
await expect(cards).toHaveCount(120)
await page.getByRole('button', { name: 'Show more' }).click()
await expect(cards).toHaveCount(600)
for (const [name, value, count] of [['Result', 'passed-graded', 1], ['Audit', 'refused_host', 2], ['Model', 'a', 2]]) {
  await page.getByLabel(name).selectOption(value)
  await expect(cards).toHaveCount(count)
  await page.getByLabel(name).selectOption('')
}
const tasks = page.locator('#tasks tbody th:visible')
await page.locator('#comparisons a').first().click()
await expect(tasks).toHaveText(['todo'])
await expect(cards).toHaveCount(2)
await page.getByLabel('Tasks that differ').selectOption('')
await page.getByLabel('Search').fill('api.test')
await expect(tasks).toHaveText(['blog'])

await page.getByLabel('Search').fill('DELETES')
await expect(cards).toHaveCount(1)
await cards.getByText('Requirements:').click()
await expect(cards.getByText('A list of todos')).toBeVisible()
const cut = await overflow()
await cards.locator('a').first().click()
await page.waitForURL(/runs/)
cut.push(...(await overflow()))

await page.setViewportSize({ width: 1400, height: 900 })
const picture = page.locator('#screenshot img')
const widths = []
for (const _ of [1, 2, 3]) {
  widths.push((await picture.boundingBox()).width)
  await picture.click()
}
console.log(JSON.stringify({ cut, widths }))
"""


def test_in_chromium_2000_attempts_are_filtered_a_phone_shows_everything_and_a_picture_is_enlarged(tmp_path):
    with new_run(tmp_path / "runs" / ROWS[1].run) as store:
        call = Call(id="1", name="execute_command", arguments={"command": "echo " + "long-word" * 40})
        ask(store, f"`{LONG}`\n\n```\n{LONG}\n```", "Done.", calls=[call], model=LONG, task_hash="h")
        Image.new("RGB", (1280, 720)).save(picture := io.BytesIO(), "png")
        store.emit(Browsed(url="/", screenshot=keep_screenshot(store.folder.path, picture.getvalue())))
        write_reports(store)
    write_gallery(tmp_path, ROWS + [row(f"task-{n // 4}", "b", attempt=n % 4 + 1) for n in range(2000)])
    with served(tmp_path) as url:
        seen = json.loads(visit(f"{url}/report.html", STEPS))
    small, large, again = seen["widths"]
    assert seen["cut"] == [] and small == again < 1280 <= large


RELOADS = """
const cards = page.locator('.attempt:visible')
const card = page.locator('[id="run-t250.b.1"]')
const top = async () => Math.abs((await card.boundingBox()).y)
await page.getByRole('link', { name: 'Attempts' }).click()
await page.getByLabel('Model').selectOption('b')
await page.getByRole('button', { name: 'Show more' }).click()
await card.evaluate((it) => it.scrollIntoView())
const { origin } = new URL(page.url())
await page.route(`${origin}/report.html`, (route) => route.continue({ url: `${origin}/later/report.html` }))
await page.reload()
await expect(cards).toHaveCount(300)
await expect(page.getByLabel('Model')).toHaveValue('b')
await expect.poll(top).toBeLessThan(2)

await card.locator('a').first().click()
await page.getByText('All attempts').click()
await page.waitForURL((url) => url.pathname === '/report.html')
await expect(cards).toHaveCount(300)
await expect.poll(top).toBeLessThan(2)
"""


@pytest.mark.exhaustive
def test_in_chromium_the_filter_and_the_place_outlast_new_results_and_a_visit_to_an_attempt(tmp_path):
    rows = [row(f"t{n}", model) for n in range(300) for model in "ab"]
    with new_run(tmp_path / "runs/t250.b.1") as store:
        ask(store, "Do it.", "Done.", task_hash="h")
        write_reports(store)
    (tmp_path / "later").mkdir()
    write_gallery(tmp_path, rows[100:], running=True)
    write_gallery(tmp_path / "later", rows)
    with served(tmp_path) as url:
        assert not visit(f"{url}/report.html", RELOADS)
