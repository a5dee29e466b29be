"""What the image promises, checked without the worker."""

import json

import pytest

from sandbox import EngineError, Registry
from sandbox.engine import connect_engine
from sandbox.image import ensure_image
from tests.agent.driving import ROOT
from tests.browser import side_container


@pytest.fixture(scope="module")
def shell():
    with side_container(network_mode="none", user="12345:12345").with_env("HOME", "/scratch") as container:
        yield lambda command: container.exec(["bash", "-ec", command])


def test_an_arbitrary_user_gets_the_pinned_pnpm_with_no_network(shell):
    pinned = json.loads((ROOT / "docker/package.json").read_text())["dependencies"]["pnpm"]
    assert shell("pnpm --version").output.decode().strip() == pinned


def test_an_arbitrary_user_has_a_passwd_entry(shell):
    assert shell("node -p 'os.userInfo().uid'").output == b"12345\n"


@pytest.mark.parametrize("program", "node npm npx git rg curl jq unzip ss lsof pkill g++ make python3".split())  # noqa: SIM905
def test_the_programs_that_models_reach_for_are_there(shell, program):
    assert shell(f"command -v {program}").exit_code == 0


def test_the_libraries_that_ready_made_programs_expect_can_be_loaded(shell):
    loading = "import ctypes; [ctypes.CDLL(f'lib{name}.so.1') for name in ('atomic', 'GL', 'gomp')]"
    assert shell(f'python3 -c "{loading}"').exit_code == 0


def test_outside_a_sandbox_the_compiler_says_how_to_install_it(shell):
    done = shell("gcc --version")
    assert done.exit_code == 127 and b"apt-get" in done.output


def test_nothing_of_the_building_host_is_left_in_it(shell):
    assert shell('test ! -e /opt/hutch/ca.pem && test -z "$(find /scratch -user root ! -type d)"').exit_code == 0


def test_a_missing_image_of_the_users_own_is_named():
    with pytest.raises(EngineError, match=r"no-such-image:1 \(HUTCH_IMAGE\)"):
        ensure_image(connect_engine().api, "no-such-image:1", Registry())
