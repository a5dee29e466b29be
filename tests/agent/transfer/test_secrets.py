"""One rule for secrets serves --from and --docs."""

import json
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from agent.core.errors import UsageError
from agent.core.events import Copied
from agent.core.spec import Spec
from agent.knowledge.docs import Docs
from agent.transfer.secrets import secret_variables
from agent.transfer.source import mask_secrets, require_included, source_files
from tests.agent.driving import sh
from tests.agent.transfer.made_up import FILES, SECRETS, noise, pem
from tests.agent.transfer.test_source import lay_out

NOISE = noise(200)
NAMES = """.env .env-local .env~ .env.production.bak .env.distributor #.env# prod.env .dev.vars.staging id_rsa
.ssh/id_ed25519 tls.key store.p12 .pypirc .netrc .pgpass .aws/credentials .docker/config.json .kube/config
terraform.tfstate terraform.tfstate.backup prod.tfvars config/secrets.yaml db-credentials.json examples/.env"""
SECRET = dict.fromkeys(NAMES.split(), "walrus") | {
    "server.pem": pem("RSA PRIVATE KEY"),
    "deploy": pem("OPENSSH PRIVATE KEY").replace("\n", "\r\n"),
    "shop-4f2a.json": json.dumps({"type": "service_account", "private_key": pem("PRIVATE KEY")}),
    ".yarnrc": '"//npm.test/:_authToken" "hunter2"',
    ".yarnrc.yml": "npmAuthToken: hunter2",
    "bunfig.toml": '[install.scopes]\nshop = { token = "hunter2", url = "https://npm.test" }',
    ".npmrc": "registry=https://ann:hunter2@npm.test/",
    "old/.npmrc": "# //npm.test/:_password=hunter2",
}
ORDINARY = {
    "src/secrets.ts": "export const secret = process.env.SECRET",
    "src/credentials.js": "const header = '-----BEGIN PRIVATE KEY-----'",
    "src/.env.d.ts": "",
    "id_rsa.pub": f"ssh-rsa {NOISE}",
    "cert.pem": pem("CERTIFICATE"),
    "jwt-public.key": pem("PUBLIC KEY"),
    ".env.example": "OPENAI_API_KEY=sk-" + "x" * 48,
    "secrets.sample.yaml": "",
    "locales/en/credentials.json": "{}",
    ".github/workflows/scan-secrets.yml": "",
    "README.md": pem("PRIVATE KEY", NOISE[:64] + "...") + f"ghp_{'0' * 36} and task-{NOISE[:32]}",
    "test.js": "const token = 'a-token-for-the-tests', secretName = readSecretFromDisk2024()",
    "logo.css": f"url(data:image/png;base64,{NOISE}/AIza{NOISE[:35]}/{NOISE})",
    "local.js": "connect('mongodb://admin:admin123@localhost:27017/shop')",
    "compose.yaml": "url: postgres://app:app@db/app",
    "a/.npmrc": "always-auth=true\n# Set _authToken in CI\n//npm.test/:_authToken=${NPM_TOKEN}\n@a:registry=https://b/@a",
    "a/bunfig.toml": 'registry = { token = "$NPM_TOKEN", url = "https://ann:$PASS@npm.test" }',
}


def test_a_copy_leaves_out_and_names_the_secrets_and_nothing_else(tmp_path):
    named = []
    files = source_files(lay_out(tmp_path, SECRET | ORDINARY), named)
    assert {str(path.relative_to(tmp_path)) for path in files} == set(ORDINARY)
    assert set(named) == set(SECRET)


def test_the_keys_of_many_providers_are_masked_and_ordinary_source_is_not(tmp_path):
    paths = [Path(name) for name in FILES | ORDINARY | {"bare.txt": ""}]
    lay_out(tmp_path, FILES | ORDINARY | {"bare.txt": SECRETS["wechat.js"]})
    origin = mask_secrets(Copied(folder=""), paths, tmp_path)
    masked = {str(path): (tmp_path / path).read_text() for path in paths}
    assert set(origin.masked) == {*FILES, "bare.txt"} - {"resend.ts"}
    assert [name for name, secret in SECRETS.items() if secret in masked[name]] == ["resend.ts"]  # No rule knows it.
    assert masked["db.py"].startswith('engine = create_engine("postgresql://HUTCH_MASKED_')
    assert {name: masked[name] for name in ORDINARY} == ORDINARY


def test_only_a_variable_that_can_be_a_secret_is_searched_for():
    plain = {"NODE_ENV": "production", "TZ": "Asia/Shanghai", "DB_PASSWORD": "postgres", "MODEL": "qwen2.5-coder-32b"}
    plain |= {"AUTH_URL": "https://auth.shop.test/login", "KEY": "", "PORT": "3000"}
    secret = {"ADMIN_PASSWORD": "winter-2026", "SHOP": NOISE[:24], "DB": "mysql://ann:s3cret-pw@db/shop"}
    assert secret_variables(plain | secret) == {b"winter-2026", NOISE[:24].encode(), b"s3cret-pw"}


def test_the_rules_are_not_loaded_at_launch():
    launch = "import sys, agent.cli.runs, agent.session.api; sys.exit('kingfisher_sdk' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", launch], check=False).returncode == 0


async def found(folder, notices, include=()):
    with closing(await Docs.open(folder, folder.parent / "cache", None, notices.append, include)) as docs:
        return {passage.path for passage in await docs.search("walrus", 100)}


async def test_documents_follow_the_same_rule(tmp_path):
    folder = lay_out(tmp_path / "docs", {name: f"{text}\nwalrus" for name, text in (SECRET | ORDINARY).items()})
    shown, notices = {name for name in SECRET | ORDINARY if "/." not in f"/{name}"}, []
    assert await found(folder, notices) == shown & set(ORDINARY)
    assert all(f"{folder / name} may hold secrets" in str(notices) for name in shown & set(SECRET))


async def test_an_included_document_is_found_only_by_the_run_that_asked(tmp_path):
    folder = lay_out(tmp_path / "docs", {"a.md": "hello", "keys.md": "walrus\n" + pem("PRIVATE KEY")})
    assert await found(folder, [], ["keys.md"]) == {"keys.md"}
    assert await found(folder, []) == set()


async def test_a_run_names_every_secret_and_copies_only_those_that_are_included(drive, tmp_path):
    extra = {".gitignore": "local/", "local/certs/a.key": "", "local/other": "", "mail.js": FILES["mail.js"]}
    project = lay_out(tmp_path / "project", SECRET | extra)
    include = ["./id_rsa", "local/certs/"]
    run = await drive(
        [[sh("find . -type f | cut -c3-"), sh("cat mail.js")], "done"], start=str(project), include=include
    )
    assert set(run.told[1].splitlines()[1:]) == {".gitignore", "id_rsa", "local/certs/a.key", "mail.js"}
    assert "HUTCH_MASKED_" in run.told[2] and run.events("noticed")[1].text.endswith(": mail.js")
    stored = b"".join(path.read_bytes() for path in run.folder.rglob("*") if path.is_file())
    assert SECRETS["mail.js"].encode() not in stored
    assert set(run.events("noticed")[0].text.partition(": ")[2].split(", ")) == set(SECRET) - {"id_rsa"}


@pytest.mark.parametrize("path", ["../id_rsa", "/id_rsa", ".", "missing", "node_modules"])
def test_an_include_that_would_take_nothing_is_refused(tmp_path, path):
    (tmp_path / "node_modules").mkdir()
    with pytest.raises(UsageError, match="include"):
        require_included(Spec.of(prompt="x", include=[path]).include, [tmp_path])
