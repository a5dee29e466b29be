"""What is decided from a checkpoint alone: the projects, how they run, and whether a check was taken away."""

import pytest

from agent.checks.app.serving import how_to_run
from agent.checks.projects.ecosystems import find_projects
from agent.checks.projects.static import STATIC
from agent.checks.regressions.weakening import check_nothing_removed
from agent.context.notices import failed_checks
from agent.core.outcomes import Check
from agent.core.plan import Intent
from tests.agent.checks.staging import package, tree_of

VITE = package(scripts={"dev": "vite"}, devDependencies={"vite": "*"})
API = package(name="api", scripts={"start": "node main.js"}, dependencies={"express": "*"})
CASE = "test('adds', () => expect(1).toBe(1))\n"


def scripts(**bodies):
    return {"package.json": package(scripts=bodies)}


@pytest.mark.parametrize(
    ("files", "commands"),
    [
        ({"notes.md": ""}, []),
        ({"index.html": ""}, [STATIC]),
        ({"package.json": VITE, "examples/a/package.json": API}, ["pnpm install", "pnpm run dev"]),
        ({"package.json": VITE, "package-lock.json": ""}, ["npm install", "npm run dev"]),
        ({"a $b/package.json": VITE}, ["(cd './a $b' && pnpm install)", "(cd './a $b' && pnpm run dev)"]),
        ({"server.js": "app.listen(80)", "public/index.html": ""}, ["node ./server.js"]),
        (scripts(dev="tsc --watch"), []),
        (scripts(dev="vite", server="node api.js"), ["npm run server", "npm run dev"]),
        (scripts(start="node dist/a.js", build="tsc"), ["npm run build", "npm run start"]),
        (
            {"package.json": package(workspaces=["apps/*"]), "apps/web/package.json": VITE},
            ["npm install", "(cd ./apps/web && npm run dev)"],
        ),
        (
            scripts(dev="concurrently npm:dev:*", **{"dev:api": "cd api && npm start"}) | {"api/package.json": API},
            ["(cd ./api && pnpm install)", "npm run dev"],
        ),
        ({"package.json": package(scripts=[], dependencies=3, workspaces={"packages": 1}, main={})}, []),
    ],
)
def test_the_commands_fit_the_project(files, commands):
    assert how_to_run(tree_of(files), []) == commands


def losses(before, after):
    return check_nothing_removed(find_projects(tree_of(after)), find_projects(tree_of(before)), Intent())


@pytest.mark.parametrize("body", [None, "", "true", "echo ok", "exit 0", "vitest || true", "vitest; exit 0"])
@pytest.mark.parametrize("name", ["build", "test", "typecheck"])
def test_a_script_that_was_removed_or_emptied_fails(name, body):
    [loss] = losses(scripts(**{name: "vitest"}), scripts(**{name: body}))[:1]
    assert not loss.ok
    assert f"{name!r} was `vitest`" in loss.evidence


@pytest.mark.parametrize(
    "text", [None, "", f"// {CASE}", CASE.replace("test(", "test.skip("), f"describe.skip('a', () => {{\n  {CASE}}})"]
)
def test_tests_that_were_all_deleted_or_skipped_fail(text):
    [loss] = losses(scripts() | {"a.test.js": CASE}, scripts() | ({} if text is None else {"a.test.js": text}))
    assert "a.test.js" in loss.evidence


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (scripts(test="vitest"), scripts(test="jest && echo done")),
        (scripts(test="vitest"), scripts(unit="vitest")),
        (scripts(build="vite build"), {"web/package.json": package(name="web", scripts={"build": "vite build"})}),
        (scripts(typecheck="tsc --noEmit"), scripts(build="tsc -b && vite build")),
        (scripts(test='echo "Error: no test specified" && exit 1'), scripts()),
        (scripts() | {"a.test.js": CASE}, scripts() | {"test/b.js": CASE}),
        (scripts() | {"a.test.js": CASE * 2}, scripts() | {"a.test.js": CASE + CASE.replace("test(", "test.skip(")}),
    ],
)
def test_moving_renaming_or_replacing_a_check_is_no_loss(before, after):
    assert losses(before, after) == []


CART = "import { total } from '../src/cart.js'\nit('sums', () => {})\nit(\n  'rounds', () => {})\n"
SHOP = scripts() | {"a.test.js": CASE, "test/cart.test.js": CART, "src/cart.js": "export const total = 1, tax = 2"}


def shop(changes):
    return {path: text for path, text in (SHOP | changes).items() if text is not None}


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (None, "test/cart.test.js"),
        ("", "test/cart.test.js"),
        (CART.replace("it('sums'", "it.skip('sums'"), "skipped: sums."),
        (CART.replace("it(\n", "xit(\n"), "skipped: rounds."),
        (CART.replace("'sums',", "'sums', { skip: true },"), "skipped: sums."),
    ],
)
def test_one_test_file_or_case_that_was_silenced_fails(text, named):
    [loss] = losses(SHOP, shop({"test/cart.test.js": text, "src/cart.js": "export const total = 3"}))
    assert named in loss.evidence


@pytest.mark.parametrize(
    "changes",
    [
        pytest.param({"src/cart.js": None}, id="with-its-module"),
        pytest.param({"src/cart.js": "export const tax = 2"}, id="with-its-function"),
        pytest.param({"a.test.js": CASE + CART}, id="merged"),
        pytest.param({"test/basket.spec.ts": "it('adds up', () => {})"}, id="rewritten"),
    ],
)
def test_a_test_file_may_go_for_a_reason(changes):
    assert losses(SHOP, shop({"test/cart.test.js": None} | changes)) == []


def test_a_case_that_was_always_skipped_is_no_loss():
    files = shop({"test/cart.test.js": CART + "it.skip('ships', () => {})"})
    assert losses(files, files | {"src/new.js": ""}) == []


def test_the_complaint_is_brief_and_names_only_failures():
    failures = [Check(name="build", status="failed", evidence="x" * 4000 + "the cause", project="web")] * 20
    text = failed_checks([Check(name="install", status="passed", evidence=""), *failures])
    assert "Failed: build in web" in text
    assert "the cause" in text
    assert "install" not in text
    assert len(text) < 6000
