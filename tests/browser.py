"""The user's own browser: real Chromium in a side container that shares the host's loopback."""

import json

from testcontainers.core.container import DockerContainer

from sandbox import Registry
from sandbox.engine import connect_engine
from sandbox.image import ensure_image

_FRAME = """
import {{ chromium, expect }} from '/opt/hutch/node_modules/@playwright/test/index.mjs'
const browser = await chromium.launch({{ executablePath: '/usr/bin/chromium-headless-shell' }})
const page = await browser.newPage()
await page.goto({url})
{steps}
await browser.close()
"""


def side_container(**options):
    return DockerContainer(ensure_image(connect_engine().api, None, Registry()), command="sleep 600").with_kwargs(
        **options
    )


def visit(url, steps):
    """Open a URL and run Playwright statements on `page`. Returns what they print."""
    with side_container(network_mode="host") as container:
        script = _FRAME.format(url=json.dumps(url), steps=steps)
        code, output = container.exec(["node", "--input-type=module", "-e", script])
    assert code == 0, output.decode()
    return output.decode()
