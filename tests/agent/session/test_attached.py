"""Whole runs with attachments, against a scripted model."""

import re
from pathlib import Path

from agent.core.spec import Spec
from agent.session.api import resume, run
from agent.session.handle import Host
from tests.agent.drivers.test_team import CRITERIA, PLAN
from tests.agent.driving import settings_for, sh, write
from tests.endpoint import ScriptedEndpoint
from tests.pictures import carried, colours, plain

PAGE = (
    '<body style="margin:0"><div style="height:900px;background:lime"></div><div style="height:300px;background:blue">'
)


def results(request):
    return [message["content"] for message in request["messages"] if message["role"] == "tool"]


async def test_the_model_sees_pictures_and_finds_files_in_every_sandbox(tmp_path):
    Path("logo.png").write_bytes(plain("red"))
    Path("价格 list.csv").write_text("name\npear\n")

    def model(request):
        logo, table = re.findall(r"- (/tmp/.*\.(?:png|csv))", request["messages"][1]["content"][-1]["text"])
        phone = [{"action": "viewport", "value": "390x844"}]
        if results(request):
            return [("read_file", {"path": table, "offset": 2}), ("read_file", {"path": logo})]
        return [
            sh(f"cp {logo} . && head -c 60 logo.png >broken.png"),
            ("read_file", {"path": "broken.png"}),
            write("index.html", PAGE),
            ("start_server", {"command": "python3 -m http.server 8000"}),
            ("browse", {"url": "/", "actions": phone, "screenshot": True}),
            ("browse", {}),
        ]

    folder = tmp_path / "run"
    with ScriptedEndpoint(model) as endpoint:
        host = Host(settings_for(endpoint))
        await run(Spec(prompt="Use these.", max_steps=1), folder, host, attachments=["logo.png", "价格 list.csv"])
        Path("more.png").write_bytes(plain("blue"))
        await resume(folder, "And this.", host, attachments=["more.png"], max_steps=2)
    last = endpoint.requests[-1]
    assert colours(last) == [(255, 0, 0), (0, 255, 0), (0, 0, 255), (255, 0, 0)]
    screenshot = carried(last)[1]
    assert screenshot.size == (390, 1200) and screenshot.getpixel((5, 1190)) == (0, 0, 255)
    assert results(last)[1].startswith("broken.png is a broken picture")
    assert results(last)[-2].split() == ["2", "pear"]
    assert {path.name for path in (folder / "workspace").iterdir()} == {"logo.png", "broken.png", "index.html"}
    assert (folder / "workspace/logo.png").read_bytes() == plain("red")
    for name in ("events.jsonl", "log.jsonl", "result.json", "trajectory.json"):
        assert "iVBOR" not in (folder / name).read_text()


async def test_the_next_role_of_a_team_gets_the_picture_too(tmp_path):
    Path("mock-up.png").write_bytes(plain("red"))
    with ScriptedEndpoint([CRITERIA, PLAN, "Built."]) as endpoint:
        spec = Spec(prompt="Build it.", team=True, max_steps=3)
        await run(spec, tmp_path / "run", Host(settings_for(endpoint)), attachments=["mock-up.png"])
    by_role = {request["messages"][0]["content"]: colours(request) for request in endpoint.requests}
    assert list(by_role.values()) == [[(255, 0, 0)]] * 3
