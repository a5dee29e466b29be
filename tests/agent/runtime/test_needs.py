"""Reading a project's files for the services that it needs."""

import subprocess
import sys

import pytest

from agent.runtime.services import needs_of
from agent.runtime.services.needs import in_use
from agent.runtime.services.specs import read_image
from agent.runtime.services.variables import interpolate
from agent.store.tree import Tree
from sandbox import InitScript


def tree_of(files):
    return Tree.of({path: text if isinstance(text, bytes) else text.encode() for path, text in files.items()})


def needs(files, **env):
    return needs_of(tree_of(files), env)


def only(files, **env):
    found = needs(files, **env)
    assert (found.problem, len(found.services)) == ("", 1)
    return found.services[0]


def compose(service):
    return {"compose.yaml": f"services:\n  db: {service}\n"}


@pytest.mark.parametrize(
    ("image", "read"),
    [
        ("postgres", ("postgres", "")),
        ("docker.io/library/postgres:16.4-alpine3.20", ("postgres", "16.4")),
        ("postgres:alpine3.20", ("postgres", "")),
        ("mirror.test:5000/postgres:17@sha256:12ab", ("postgres", "17")),
        ("pgvector/pgvector:0.8.0-pg17", ("postgres", "17")),
        ("ankane/pgvector:v0.5.1", ("postgres", "")),
        ("mongo:4.2.1-bionic", ("mongo", "4.2.1")),
        ("valkey/valkey:8", ("valkey", "8")),
        ("mailhog/mailhog:v1.0.1", ("mailpit", "")),
        ("postgis/postgis:16-3.4", None),
        ("mongo-express", None),
    ],
)
def test_an_image_names_a_program_and_its_version(image, read):
    assert read_image(image) == read


@pytest.mark.parametrize(
    ("text", "expanded"),
    [
        ("$A-${A}-$$A-${NONE}}", "a-a-$A-}"),
        ("${EMPTY:-x} ${EMPTY-x} ${NONE-x}", "x  x"),
        ("${NONE:-${ALSO:-${A}}}!", "a!"),
        ("${A:+yes}${EMPTY:+no}${EMPTY+set}", "yesset"),
        ("${A:-${NONE:?unused}} ${A:?required}", "a a"),
    ],
)
def test_variables_expand_as_in_compose(text, expanded):
    assert interpolate(text, {"A": "a", "EMPTY": ""}) == expanded


PROJECT = {
    "api/compose.yml": """
x-account: &account
  POSTGRES_USER: ${DB_USER:-nobody}
services:
  db:
    image: postgres:16-alpine
    container_name: shop-db
    env_file: [{path: .env}]
    environment:
      <<: *account
      POSTGRES_DB: first
    volumes:
      - data:/var/lib/postgresql/data
      - ./init:/docker-entrypoint-initdb.d:ro
      - {type: bind, source: ../more.sql, target: /docker-entrypoint-initdb.d/9.sql}
    ports: ["127.0.0.1:${DB_PORT}:5432"]
  app:
    build: .
    environment: ["KEY=${KEY:?only the app needs it}"]
""",
    "api/compose.override.yml": """
services:
  db:
    environment: [POSTGRES_DB=shop]
    ports: [{target: 5432, published: 6543}]
""",
    "api/.env.example": "DB_USER=ann\nDB_PORT=5433\nPOSTGRES_PASSWORD='pa${ss}'\n",
}


@pytest.mark.parametrize("saved", [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")])
def test_a_compose_file_is_read_with_its_override_and_variables(saved):
    files = {path: saved(text) for path, text in PROJECT.items()}
    db = only(files)
    assert (db.name, db.kind, db.version, db.aliases) == ("db", "postgres", "16", ("shop-db",))
    assert (db.user, db.password, db.databases) == ("ann", "pa${ss}", ("shop",))
    assert db.published == {5433: 5432, 6543: 5432}
    assert [script.source for script in db.init] == ["api/init", "more.sql"]
    assert db.init[1] == InitScript("9.sql", "more.sql")
    assert needs(files).commands == (("api", "docker compose up -d --wait db"),)


def test_the_users_variables_outrank_the_env_file_which_outranks_its_example(monkeypatch):
    monkeypatch.setenv("DB_USER", "host")
    assert only(PROJECT | {"api/.env": "DB_PORT=1"}).user == "nobody"
    assert only(PROJECT | {"api/.env": "DB_USER=bob"}, DB_USER="eve").user == "eve"


def test_included_extended_and_reset_settings_are_followed():
    files = {
        "compose.yaml": "include: [infra/all.yml]",
        "compose.override.yaml": "services: {db: {ports: !override ['7000:6379']}}",
        "infra/all.yml": "services: {db: {extends: {file: base.yml, service: cache}}, "
        "extra: {image: mysql, profiles: [tools]}}",
        "infra/base.yml": "services: {cache: {image: 'redis:7', ports: ['6379:6379']}}",
    }
    assert (only(files).kind, only(files).published) == ("redis", {7000: 6379})
    assert len(needs(files, COMPOSE_PROFILES="tools").services) == 2


@pytest.mark.parametrize(
    "command",
    [
        "'redis-server --appendonly yes --requirepass \"s3 cret\"'",
        "[redis-server, --requirepass, s3 cret]",
        "[sh, -c, 'redis-server --requirepass \"$$PASS\"']",
    ],
)
def test_redis_takes_its_password_from_its_command(command):
    assert only(compose(f"{{image: redis, environment: {{PASS: s3 cret}}, command: {command}}}")).password == "s3 cret"


def test_local_addresses_stand_in_for_a_compose_file():
    example = """
        PASSWORD=p%40ss
        DATABASE_URL="postgresql+psycopg://ann:${PASSWORD}@localhost:5433/shop?schema=public"
        TEST_DATABASE_URL=postgres://ann:${PASSWORD}@127.0.0.1:5433/shop_test
        LEGACY=mysql://root:top@localhost/old
        REDIS_URL=redis://localhost:6379/0
        MONGO_URL=mongodb://cluster.example.test/app
        SMTP_HOST=localhost
        SMTP_PORT=2525
    """
    found = needs({"backend/.env.example": example})
    postgres, mysql, redis, mail = found.services
    assert (postgres.user, postgres.password, postgres.databases) == ("ann", "p@ss", ("shop", "shop_test"))
    assert (postgres.published, mail.published) == ({5433: 5432}, {2525: 1025})
    assert (mysql.user, mysql.root_password, redis.databases) == ("", "top", ())
    assert found.has_outside_database


def test_the_data_keeps_its_name_when_a_compose_file_replaces_an_address():
    address = {".env.example": "DATABASE_URL=postgres://localhost/app"}
    later = only(address | compose("{image: postgres, volumes: ['pgdata:/var/lib/postgresql/data']}"))
    assert (later.name, later.volume) == ("db", only(address).volume)


def test_a_deeper_file_adds_only_servers_of_its_own():
    def file(port):
        return f"services: {{db: {{image: postgres, ports: ['{port}:5432']}}}}"

    files = {"compose.yml": file(5432), "deploy/compose.yml": file(5432), "jobs/compose.yml": file(5433)}
    found = needs(files | {"examples/a/compose.yml": "{", "node_modules/a/compose.yml": "{"})
    assert [spec.name for spec in found.services] == ["db", "db-5433"]
    assert len({spec.volume for spec in found.services}) == 2


def test_an_unknown_image_is_in_use_only_if_the_app_refers_to_it():
    files = {
        "compose.yml": """
services:
  app: {build: ., depends_on: {queue: {condition: service_started}}}
  queue: {image: rabbitmq}
  files: {image: minio/minio, ports: ["9000:9000"]}
  db: {image: postgis/postgis, ports: ["5432:5432"]}
  adminer: {image: adminer, ports: ["8080:8080"]}
  proxy: {image: nginx, ports: ["3000:80"], depends_on: [app]}
""",
        ".env.example": "DATABASE_URL=postgres://localhost:5432/app",
        "app.js": "connect('http://localhost:9000'); log('http://localhost:3000')",
        "README.md": "Adminer is at http://localhost:8080",
    }
    found = needs(files)
    assert (found.services, len(found.unknown)) == ((), 5)
    assert [it.name for it in in_use(found.unknown, tree_of(files))] == ["queue", "files", "db"]


ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("services:\n  db:\n    image: postgres\n   ports: []", "Line 4 is not valid YAML"),
        ("services: [db]", "`services` must map"),
        ("just text", "`services` must map"),
        ("services: {db: postgres}", "'db' is not a valid service"),
        ("services: {'a;b': {image: redis}}", "'a;b' is not a valid service"),
        ("services: {db: {ports: []}}", "neither `image` nor `build`"),
        ("services: {db: {image: [postgres]}}", "`image` of the service db"),
        ("services: {db: {image: redis, ports: ['70000:6379']}}", "'70000:6379' of the service db is no port"),
        ('services: {db: {image: redis, command: "a \'b"}}', "`command` of the service db"),
        ("services: {db: {image: 'redis:${V:?}'}}", "needs the variable V"),
        ("services: {db: {image: 'redis:${V'}}", "written wrongly"),
        ("services: {db: {image: mysql, volumes: ['../..:/docker-entrypoint-initdb.d']}}", "outside the project"),
        ("services: {db: {extends: db}}", "too many"),
        ("include: [compose.yml, compose.yml]", "too many"),
        ("include: [/etc/other.yml]", "not in the project"),
        pytest.param(ALIASES, "more than 20,000 values", id="aliases"),
        ("a: &a [*a]", "not valid YAML"),
        pytest.param("[" * 2000, "not valid YAML", id="deep"),
        pytest.param("#" * 200_001, "at most 200 KB", id="large"),
        (b"\xff\x00\x80", "not valid YAML"),
    ],
)
def test_a_broken_file_is_named_with_the_cause(text, cause):
    found = needs({"compose.yml": text})
    assert found.problem.startswith("compose.yml can't be used.")
    assert cause in found.problem
    assert not found.services


def test_variables_that_double_each_other_stay_small():
    example = "A0=xxxxxxxx\n" + "".join(f"A{n + 1}=${{A{n}}}${{A{n}}}\n" for n in range(60))
    db = only({".env.example": example} | compose("{image: postgres, env_file: .env}"))
    assert max(map(len, db.env.values())) <= 20_000


def test_a_project_with_no_such_file_loads_no_reader():
    script = """
import sys
from agent.runtime.services import Tree, needs_of
assert not needs_of(Tree.of({"index.html": b""}), {}).services
assert "agent.runtime.services.reading" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
