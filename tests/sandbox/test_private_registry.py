"""A private registry in a side container."""

import base64
import json

from sandbox import Registry
from sandbox.engine import connect_engine
from tests.agent.driving import ROOT, until
from tests.browser import side_container

TOKEN = "npm-token-that-stays-on-the-host"
SERVE = f"""
import time
from registry import MockRegistry
with MockRegistry(token={TOKEN!r}) as registry:
    registry.publish("@corp/greeting", "1.0.0", files={{"index.js": "module.exports = 'from the private registry'"}})
    print(registry.url, flush=True)
    time.sleep(300)
"""


async def test_its_packages_install_and_its_token_stays_on_the_host(open_box, tmp_path):
    registry = side_container(network_mode="host", working_dir="/code", init=True)
    registry.with_volume_mapping(ROOT / "tests/registry.py", "/code/registry.py").with_command(["python3", "-c", SERVE])
    with registry:
        url = until(lambda: registry.get_logs()[0].decode().strip())
        box = await open_box(registry=Registry(url, TOKEN, cache=tmp_path / "cache"))
        result = await box.run("pnpm init && pnpm add @corp/greeting && node -p 'require(`@corp/greeting`)'")
    assert "from the private registry" in result.output
    inside = await box.run("env; pnpm config list; grep -rah '' /scratch /workspace", keep=50_000_000)
    seen = inside.output + json.dumps(connect_engine().api.inspect_container(box.container_id))
    assert "@corp/greeting" in seen
    assert TOKEN not in seen and base64.b64encode(TOKEN.encode()).decode() not in seen
