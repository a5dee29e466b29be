"""The tables, the inbox and a question about data on the page, in real Chromium. The replies are scripted."""

import pytest

from tests.agent.driving import sh, write
from tests.agent.service.paging import service, use
from tests.agent.session.notes_app import COMPOSE, URL, building, psql
from tests.endpoint import ScriptedEndpoint

HOSTILE = """<img src=x onerror=alert(1)>"; drop table notes; --"""
SEED = f"""insert into notes (body) select '笔记 ' || n from generate_series(1, 120) n;
create table "{HOSTILE.replace('"', '""')}" ("<b>" text);
insert into "{HOSTILE.replace('"', '""')}" values ('<script>alert(1)</script>');"""
MAIL = """import smtplib
head = "Subject: Welcome\\r\\nContent-Type: text/html\\r\\n\\r\\n"
smtplib.SMTP("mail", 1025).sendmail("app@example.com", "you@example.com", head + "<h1>Hello</h1>")"""


@pytest.mark.exhaustive
@pytest.mark.parametrize("language", ["en", "zh"])
def test_the_tables_are_paged_as_text_and_the_inbox_has_another_origin(language):
    steps = """
    const side = async (name) => page.viewportSize().width < 800 && await press(name)
    await say('Keep notes')
    await soon(page.getByRole('button', { name: t('Undo'), exact: true })).toBeEnabled()
    await side('Project')
    await openTab('Data')
    const cells = page.locator('.data-rows td')
    await soon(cells.nth(1)).toHaveText('笔记 1')
    await expect(page.locator('.data-rows tbody tr')).toHaveCount(50)
    await press('Next rows')
    await soon(cells.nth(1)).toHaveText('笔记 51')
    await fits()
    await page.getByRole('button', { name: hostile }).click()
    await soon(cells).toHaveText(['<script>alert(1)</script>'])
    await expect(page.locator('.data-rows th')).toHaveText(['<b>'])
    await press('Inbox')
    const inbox = page.locator('.data-content iframe')
    await soon(inbox.contentFrame().getByText('Welcome')).toBeVisible()
    expect(new URL(await inbox.getAttribute('src')).origin).not.toBe(new URL(page.url()).origin)

    await side('Conversation')
    await say('Start again')
    await soon(page.locator('.asking li')).toContainText('app.notes')
    await side('Project')
    await soon(page.locator('.data-list [title=notes]')).toContainText('120')
    await side('Conversation')
    await press('Refuse')
    await soon(page.getByRole('button', { name: t('Undo'), exact: true })).toBeEnabled()
    await press('Download')
    await dialog.getByLabel(t("Include the app's data")).check()
    const [file] = await Promise.all([page.waitForEvent('download'), press('Download', dialog)])
    const zip = Buffer.concat(await (await file.createReadStream()).toArray())
    expect(zip.includes('database-dumps/db-app.sql')).toBe(true)
    """
    compose = f"{COMPOSE}  mail:\n    image: axllent/mailpit\n"
    fill = [write("seed.txt", SEED), write("mail.txt", MAIL), sh(f"psql {URL} -f seed.txt && python3 mail.txt")]

    def reply(request):
        asked = [it["content"] for it in request["messages"] if it["role"] == "user"]
        return replies["Start again" in asked].pop(0) if replies["Start again" in asked] else "Done."

    replies = {False: [building(compose), fill], True: [[psql("drop table notes")]]}
    with ScriptedEndpoint(reply) as endpoint, service(endpoint.env) as url:
        use(url, steps, language, hostile=HOSTILE)
