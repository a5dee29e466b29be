"""Plays the user's server: real Compose on the real engine, with local stand-ins for the images of Docker Hub.

The stand-ins are made of the sandbox's image. Those of the databases have conda-forge's programs, and a model-written
entrypoint that does what the official images document.
"""

import json
import os
import re
import subprocess
import urllib.request
from contextlib import closing, contextmanager
from pathlib import Path

from agent.transfer.deploy import START
from sandbox import Options, ServiceSpec
from sandbox.engine import connect_engine
from sandbox.image import _certificates, ensure_image, image_tag
from sandbox.services.programs import TOOLS, choose
from tests.agent.driving import ROOT

_COMPOSE = ROOT / ".venv/compose/bin"
_ENTRYPOINT = Path(__file__).with_name("entrypoint.sh")
_PATH = "/usr/local/bin:/usr/local/sbin:/usr/sbin:/usr/bin:/sbin:/bin:/opt/hutch/node/bin"
_PROGRAMS = {"pgvector": "postgres", "mysql": "mysql", "redis": "redis", "mongo": "mongo", "mailpit": "mailpit"}


def docker(*arguments, **options):
    done = subprocess.run(["docker", *map(str, arguments)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout.strip()


class Server:
    def __init__(self, folder, scratch):
        self.folder, self._scratch = Path(folder).resolve(), scratch
        self.name = f"hutch-test-{os.urandom(4).hex()}"
        self.url = self.inbox = ""
        self._registry, self._stand_ins = f"{self.name}.invalid", set()
        # The engine may be too old for Compose's own builder, and the files promise to need only the classic one.
        self._env = os.environ | {"DOCKER_BUILDKIT": "0", "COMPOSE_PROJECT_NAME": self.name}
        if _COMPOSE.exists():
            (scratch / "config.json").write_text(json.dumps({"cliPluginsExtraDirs": [str(_COMPOSE)]}))
            self._env["DOCKER_CONFIG"] = str(scratch)
        (scratch / "ca.pem").write_bytes(_certificates())

    def configure(self, more=""):
        settings = {"REGISTRY": self._registry, "PORT": "127.0.0.1:0", "INBOX_PORT": 0}
        lines = "".join(f"DEPLOY_{name}={value}\n" for name, value in settings.items())
        (self.folder / ".env").write_text(lines + more)
        # An engine with no iptables gives a build no other way to the registries.
        app = {"build": {"network": "host"}, "healthcheck": {"interval": "500ms"}}
        (self.folder / "compose.override.yaml").write_text(json.dumps({"services": {"app": app}}))

    def sh(self, command, *, fails=False):
        done = subprocess.run(command, shell=True, cwd=self.folder, env=self._env, capture_output=True, text=True)
        if bool(done.returncode) != fails:
            logs = subprocess.run(
                "docker compose logs --tail 60", shell=True, cwd=self.folder, env=self._env, capture_output=True
            )
            raise AssertionError(f"{command}\n{done.stdout[-2000:]}{done.stderr[-600:]}{logs.stdout.decode()}")
        return done.stderr if fails else done.stdout

    def config(self):
        return json.loads(self.sh("docker compose config --format json"))

    def up(self, *, fails=False):
        images = {service.get("image") for service in self.config()["services"].values()} - {None}
        named = re.findall(r"_IMAGE=\$\{DEPLOY_REGISTRY\}(\S+)", (self.folder / "Dockerfile").read_text())
        for image in {*images, *(self._registry + name for name in named)} - self._stand_ins:
            self._stand_in(image)
        self.sh(START, fails=fails)
        for container in map(json.loads, self.sh("docker compose ps --format json").splitlines()):
            for port in filter(None, (it["PublishedPort"] for it in container["Publishers"] or ())):
                setattr(self, "url" if container["Service"] == "app" else "inbox", f"http://localhost:{port}")

    def fetch(self, path="/", body=None):
        request = urllib.request.Request(self.url + path, body and body.encode(), {"content-type": "application/json"})
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=120) as answer:
            return answer.read().decode()

    def proofs(self):
        """Whether each exported test passed against it, by its title. Those that skip themselves are left out."""
        variables = {
            "APP_URL": self.url,
            "MAILPIT_URL": self.inbox,
            "CHROMIUM_PATH": "/usr/bin/chromium-headless-shell",
        }
        script = "cp -r /proofs /tmp/ && cd /tmp/proofs && ln -s /opt/hutch/node_modules . && "
        script += "{ node node_modules/.bin/playwright test --reporter json || true; }"
        options = [f"--env={name}={value}" for name, value in variables.items()]
        options += ["--rm", "--network=host", f"--volume={self.folder}/proofs:/proofs:ro"]
        report = json.loads(docker("run", *options, image_tag(), "bash", "-c", script))
        assert not report["errors"]
        specs = [spec for suite in report["suites"] for spec in suite["specs"]]
        return {
            spec["title"]: spec["ok"] or spec["tests"][0]["results"][-1]["errors"]
            for spec in specs
            if spec["tests"][0]["status"] != "skipped"
        }

    def _stand_in(self, image):
        name, __, tag = image.rpartition("/")[2].partition(":")
        path, changes = _PATH, []
        script = "rm -rf /usr/local/bin/* && cp /given/ca.pem /ca.pem && chmod a+r /ca.pem"
        if name == "node":
            changes += [f"ENV {it}=/ca.pem" for it in ("NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE", "PIP_CERT")]
        elif name == "python":
            program = f"python{tag.partition('-')[0]}"
            prefix = TOOLS[program].prefix if program in TOOLS else "/usr"
            script += f" && cp -a /programs/{Path(prefix).name} {prefix}" * (program in TOOLS)
            script += f" && ln -s {prefix}/bin/{program} /usr/local/bin/"
        else:
            version = "" if name == "mailpit" else tag.removeprefix("pg")
            prefix = choose(ServiceSpec(name, _PROGRAMS[name], version)).prefix
            path = f"{prefix}/bin:{prefix}/shell/node_modules/.bin:{path}"
            script += f" && cp -a /programs/{Path(prefix).name} {prefix}"
            script += f" && echo {_PROGRAMS[name]}:x:999:999::/tmp:/bin/sh >> /etc/passwd"
            script += " && install /entrypoint.sh /usr/local/bin/docker-entrypoint.sh"
            if name == "mailpit":
                script += f" && ln -s {prefix}/bin/mailpit /mailpit"
                changes += ['ENTRYPOINT ["/mailpit"]', 'CMD ["--disable-version-check"]']
        mounts = ["hutch-programs:/programs", f"{self._scratch}:/given", f"{_ENTRYPOINT}:/entrypoint.sh"]
        options = ["--network=none", *(f"--volume={mount}:ro" for mount in mounts)]
        container = docker("create", *options, image_tag(), "bash", "-c", script)
        try:
            docker("start", "--attach", container)
            changes += [f"ENV PATH={path}", f"LABEL stand-in={self.name}"]
            docker("commit", *(f"--change={change}" for change in changes), container, image)
        finally:
            docker("rm", container)
        self._stand_ins.add(image)

    def close(self):
        """By label, as the export may be gone or broken. Every layer on a stand-in has its label."""
        project = f"--filter=label=com.docker.compose.project={self.name}"
        own = f"--filter=label=stand-in={self.name}"
        for kind, options in (
            ("container", ["--all", own]),
            ("volume", [project]),
            ("network", [project]),
            ("image", [own]),
        ):
            if found := dict.fromkeys(docker(kind, "ls", "--quiet", *options).split()):
                docker(kind, "rm", *["--force"] * (kind in ("container", "image")), *found)


@contextmanager
def server_of(folder, scratch, settings=""):
    scratch.mkdir()
    ensure_image(connect_engine().api, None, Options().registry)
    with closing(Server(folder, scratch)) as server:
        server.configure(settings)
        yield server
