"""A package's tests, with results from node:test, Vitest, Jest and Mocha."""

import json
import posixpath
import re
from functools import cached_property
from importlib.resources import files

from agent.checks.projects.cases import Cases
from agent.checks.projects.context import CheckContext
from agent.checks.projects.node.cases import ASSERTS, RUNNER_CONFIG, TEST_DATA, TEST_FILE, read_cases
from agent.checks.projects.node.project import Package
from agent.checks.projects.node.scripts import expanded_script, names_runner, run_once, script_for
from agent.checks.projects.omissions import NotRun
from agent.checks.projects.project import Project, Tests
from agent.checks.projects.results import Reporter, Results, labels, run_reporting
from agent.core.outcomes import Check

_RUNNER_KEYS = ("jest", "mocha")
_NO_TESTS = re.compile(r"No test(s| files) found", re.IGNORECASE)
_NO_BROWSER = re.compile(
    r"Executable doesn't exist at"  # Playwright
    r"|Cypress executable not found|No version of Cypress is installed|the Cypress binary is missing"
    r"|Could not find (Chrom(e|ium)|Firefox|expected browser|browser revision)"  # Puppeteer
    r"|No binary for \w+ browser on your platform"  # Karma
    r"|Electron failed to install correctly"
)
_RUN_BY_BUN = re.compile(r"\bbunx? (test|--bun)\b")
# A `node` on the path, as scripts and .npmrc often replace NODE_OPTIONS.
_INSTALL = """cat > reporter.cjs && cat > node <<END
#!/bin/bash
NODE_OPTIONS="--require $PWD/reporter.cjs \\$NODE_OPTIONS" exec $(command -v node) "\\$@"
END
chmod +x node"""


class NodeTests(Tests):
    def __init__(self, package: Package) -> None:
        self._package = package

    def cases(self) -> dict[str, Cases]:
        return {name: read_cases(self._package.text(name)) for name in self._package.files if TEST_FILE.search(name)}

    def is_material(self, path: str) -> bool:
        inner = posixpath.relpath(path, self._package.folder)
        if TEST_FILE.search(inner) or TEST_DATA.search(inner):
            return True
        # A script such as `node t.js` shows that a file of any name is a test. `node cli.js --help` does not.
        return inner in self._script_words and bool(ASSERTS.search(self._package.text(inner)))

    @cached_property
    def _script_words(self) -> set[str]:
        script = expanded_script(self._package, script_for(self._package, "tests"))
        return set(map(posixpath.normpath, re.findall(r"[\w./-]+", script)))

    def is_runner_config(self, path: str) -> bool:
        return bool(RUNNER_CONFIG.search(path))

    @property
    def names_runner(self) -> bool:
        return names_runner(self._package)

    @property
    def unit_command(self) -> str | None:
        scripts, main = self._package.scripts, script_for(self._package, "tests")
        is_same = not main or main == "test:unit" or re.fullmatch(r"\w+ (run )?test:unit", scripts[main])
        return run_once(self._package, "test:unit") if "test:unit" in scripts and not is_same else None

    @property
    def setup(self) -> str:
        package = self._package
        script = script_for(package, "tests")
        scripts = [expanded_script(package, name) for name in (script, f"pre{script}", f"post{script}")]
        configs = [(name, package.text(name)) for name in package.files if self.is_runner_config(name)]
        return repr((scripts, configs, [package.manifest.get(key) for key in _RUNNER_KEYS]))

    def manifests_with_setup(self, old: Project) -> dict[str, bytes]:
        assert isinstance(old, Package)
        manifest = {key: value for key, value in self._package.manifest.items() if key not in _RUNNER_KEYS}
        manifest |= {key: old.manifest[key] for key in ("scripts", *_RUNNER_KEYS) if key in old.manifest}
        return {old.path("package.json"): json.dumps(manifest).encode()}

    async def run(self, context: CheckContext, command: str) -> tuple[Check, Results]:
        source = files(__package__).joinpath("reporter.cjs").read_bytes()
        reporter = Reporter(source, _INSTALL, "export PATH=$reporter:$PATH")
        folder = self._package.folder
        check, results = await run_reporting(context, command, folder, reporter=reporter, is_test=self.is_material)
        script = "test:unit" if command == self.unit_command else script_for(self._package, "tests")
        if _RUN_BY_BUN.search(expanded_script(self._package, script)):
            results.other_runner = True  # Bun does not load the reporter.
        return check, results

    def explain(self, check: Check, results: Results) -> Check | NotRun:
        if _NO_TESTS.search(check.evidence) and not results.ran and not self.live_files():
            return NotRun("tests", self._package.folder, "The test script found no tests.")
        errors = [case.message or check.evidence for case in results.failed] or [check.evidence]
        if all(_NO_BROWSER.search(error) and "AssertionError" not in error for error in errors):
            which = f" ({labels(results.failed)})" if results.failed else ""
            reason = f"Tests that need a browser of their own were not run{which}."
            return check.but(status="skipped", evidence=f"{reason}\n{check.evidence}")
        return check
