"""Model-written fonts, and a mock on loopback that plays shadcn's registry and the host of Prisma's engines."""

import gzip
import json
from contextlib import contextmanager

from tests.registry import MockRegistry, Reply

COMMIT = "a" * 40
ENGINE = f"/all_commits/{COMMIT}/debian-openssl-3.0.x/schema-engine"


@contextmanager
def outside_hosts(npm):
    npm.publish("@prisma/engines-version", f"7.0.0-1.{COMMIT}")
    documents = {
        "/r/styles/index.json": [{"name": "new-york"}],
        "/r/config.json": {"presets": [{"name": "base-nova"}]},
        "/r/colors/index.json": {"blue": []},
        "/r/styles/base-nova/registry.json": {"items": [{"name": "button"}, {"name": "font-geist"}]},
        "/r/styles/base-nova/button.json": {"name": "button"},
        "/init": {"name": "base-nova"},
    }
    with MockRegistry() as outside:
        outside.routes |= {path: Reply(body=json.dumps(document).encode()) for path, document in documents.items()}
        outside.routes[f"{ENGINE}.gz"] = Reply(body=gzip.compress(b"engine"))
        yield outside


def publish_fonts(npm):
    def face(file):
        return f"@font-face {{ font-style: normal; src: url(./files/{file}) format('woff2'); unicode-range: U+20; }}"

    files = {f"wide-sans-{subset}-wght-normal.woff2": subset for subset in ("latin-ext", "4")}
    sheets = {"wght.css": "\n".join(map(face, files))}
    npm.publish("@fontsource-variable/wide-sans", files=sheets | {f"files/{name}": files[name] for name in files})
    old = "old-latin-700-normal.woff2"
    npm.publish("@fontsource/old", files={"700.css": face(old), f"files/{old}": "old"})
