"""No secret reaches the browser. All apps and keys here are model-written."""

import json
from base64 import urlsafe_b64encode

import pytest

from agent.checks.leaks import mounts_of, private_files, secrets_of
from agent.store.data import SQLITE_HEADER
from agent.store.tree import Tree
from agent.transfer.masking import mask
from sandbox import Options
from tests.agent.checks.staging import check_tree, package, tree_of
from tests.agent.transfer.made_up import hexes, noise


def token(role):
    parts = [{"alg": "HS256", "typ": "JWT"}, {"iss": "supabase", "ref": hexes(20), "role": role, "exp": 2000000000}]
    return ".".join([*(urlsafe_b64encode(json.dumps(it).encode()).decode().rstrip("=") for it in parts), noise(43)])


PRIVATE = {
    "openai": f"sk-proj-{noise(74)}T3BlbkFJ{noise(74)}",
    "stripe": f"sk_live_{noise(99)}",
    "supabase": token("service_role"),
}
PUBLIC = {"firebase": f"AIza{noise(35)}", "stripe": f"pk_live_{noise(99)}", "supabase": token("anon")}
SECRET = hexes(40)


def test_a_private_key_in_the_code_is_a_secret_even_when_masked_and_a_public_one_is_not():
    keys = [*PRIVATE.values(), *PUBLIC.values()]
    code = {f"{at}.js": f'const key = "{key}"'.encode() for at, key in enumerate(keys)}
    masked = {path: mask(data, [key.encode() for key in keys], "salt") for path, data in code.items()}
    assert list(secrets_of(Tree.of(code), {}).values) == list(PRIVATE.values())
    assert list(secrets_of(Tree.of(masked), {}).values.values()) == [f"The key in {at}.js" for at in range(3)]


def test_a_later_search_reads_only_the_changed_files_and_those_with_keys():
    files = {"kept.js": b"unchanged()", "edited.js": b"first()", "key.js": f'use("{PRIVATE["stripe"]}")'.encode()}
    assert len(secrets_of(Tree.of(files), {}).values) == 1
    files["edited.js"], read = f'use("{next(iter(PRIVATE.values()))}")'.encode(), []
    later = Tree(Tree.of(files).entries, lambda entry: read.append(entry.content) or iter([entry.content]))
    assert set(secrets_of(later, {}).values.values()) == {"The key in edited.js", "The key in key.js"}
    assert read == [files["edited.js"], files["key.js"]]


def test_a_variable_is_a_secret_unless_it_is_meant_for_the_page():
    example = [
        "JWT_SECRET=change-me-in-production",
        "DATABASE_URL=postgres://app:s3cret-pass-word@localhost/app",
        "ADMIN_PASSWORD=shown-as-a-hint",
        f"BUILD_ID={noise(32)}",
        f"STRIPE_PUBLISHABLE_KEY={PUBLIC['stripe']}",
        f"VITE_SUPABASE_ANON_KEY={PUBLIC['supabase']}",
        f"NEXT_PUBLIC_PAY={PRIVATE['stripe']}",
        "VITE_DEEPSEEK_API_KEY=",
        "VITE_FIREBASE_API_KEY=",
        "VITE_UNUSED_SECRET=",
    ]
    code = "hint('shown-as-a-hint'); use(env.VITE_DEEPSEEK_API_KEY, env.VITE_FIREBASE_API_KEY)"
    secrets = secrets_of(tree_of({".env.example": "\r\n".join(example), "main.js": code}), {"MAIL_TOKEN": SECRET})
    assert set(secrets.values) == {"change-me-in-production", "s3cret-pass-word", PRIVATE["stripe"], SECRET}
    assert secrets.in_page == ["VITE_DEEPSEEK_API_KEY"]


def test_a_database_is_private_unless_it_came_with_the_project_or_the_page_loads_it():
    database = SQLITE_HEADER.ljust(4096, b"\0")
    before = {"server.js": b"read('users.json'); write('scores.json')", "public/atlas.db": database}
    written = {"app.db": database, "users.json": b"[]", "scores.json": b"[]", "uploads/a.json": b"{}"}
    now = Tree.of(before | written | {".env": b"A=1"})
    found = private_files(Tree.of(before), now, {"users.json", "scores.json", "uploads"}, ["/scores.json"])
    assert sorted(found) == [".env", "app.db", "users.json"]


def test_files_are_looked_for_under_the_paths_that_had_files():
    assert mounts_of({"/static/js/a.js": True, "/api/notes": False}) == ["/", "/static/", "/static/js/"]


def server(folder, config="{}"):
    script = f"""
        import {{ createServer }} from 'node:http'
        import {{ readFileSync }} from 'node:fs'
        import {{ DatabaseSync }} from 'node:sqlite'
        new DatabaseSync('app.db').exec('create table if not exists users (name)')
        const send = (out, type, body) => out.writeHead(200, {{ 'content-type': type }}).end(body)
        createServer(({{ url }}, out) => {{
          if (url === '/') return send(out, 'text/html', '<h1>Shop</h1><script src="/static/page.js"></script>')
          if (url === '/config') return send(out, 'application/json', JSON.stringify({config}))
          try {{ send(out, 'text/javascript', readFileSync('{folder}' + url.split('/static')[1])) }}
          catch {{ send(out, 'text/html', '<h1>Shop</h1>') }}
        }}).listen(3000)
    """
    page = {f"{folder}/page.js".removeprefix("./"): "fetch('/config')"}
    return page | {"package.json": package(scripts={"start": "node server.js"}), "server.js": script}


async def leaks(files, folder):
    checks = await check_tree(tree_of(files), folder, options=Options(env={"PAY_KEY": SECRET}))
    return next(check for check in checks if check.name == "secrets")


async def test_a_server_that_hands_out_its_folder_and_its_key_fails(tmp_path):
    check = await leaks(server(".", "{ key: process.env.PAY_KEY }"), tmp_path)
    assert sorted(check.findings) == [".env", ".git/HEAD", "The value of PAY_KEY", "app.db"]
    assert check.status == "failed" and "/static/app.db" in check.evidence and SECRET not in check.evidence


@pytest.mark.exhaustive
async def test_a_server_that_keeps_them_passes_although_every_path_answers(tmp_path):
    assert (await leaks(server("public") | {"pay.js": f"'{PRIVATE['stripe']}'"}, tmp_path)).status == "passed"


@pytest.mark.exhaustive
async def test_a_secret_in_a_built_file_that_the_front_page_never_loads_fails_and_a_public_key_does_not(tmp_path):
    files = {
        "package.json": package(scripts={"dev": "vite", "build": "vite build"}, devDependencies={"vite": "latest"}),
        "vite.config.js": "export default { define: { KEY: JSON.stringify(process.env.PAY_KEY) } }",
        "index.html": '<h1>Shop</h1><script type="module" src="/main.js"></script>',
        "main.js": f"window.keys = {json.dumps(PUBLIC)}; window.pay = () => import('./pay.js')",
        "pay.js": "console.log(KEY)",
    }
    assert (await leaks(files, tmp_path)).findings == ["The value of PAY_KEY"]
