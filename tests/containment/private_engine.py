"""A second Docker engine that a test may stop. It shares no socket, store, mount or network with the machine's."""

import io
import json
import os
import shutil
import subprocess
import tarfile
from contextlib import suppress

from docker.errors import DockerException

import docker
from sandbox import Registry
from sandbox.engine import connect_engine
from sandbox.image import ensure_image
from tests.agent.driving import until

GROUP = 54321


class PrivateEngine:
    def __init__(self, folder):
        self._folder = folder
        self._daemon = None
        self.env = {"DOCKER_HOST": f"unix://{folder}/docker.sock", "HUTCH_IMAGE": "borrowed"}
        self.api = docker.APIClient(self.env["DOCKER_HOST"], version="1.41")
        self.api.trust_env = False

    def __enter__(self):
        assert shutil.which("runsc"), "These tests need gVisor: apt-get install runsc"
        # With no bridge of its own, dockerd deletes any docker0 that it sees, so it gets a network namespace.
        # An empty /run keeps it from finding the machine's containerd.
        hold = ["unshare", "--mount", "--net", "sh", "-c", "mount -t tmpfs run /run && echo ready && exec cat"]
        self._holder = subprocess.Popen(hold, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self._holder.stdout.readline() == b"ready\n"
        self._inside = ["nsenter", f"--target={self._holder.pid}", "--mount", "--net"]
        settings = {
            "hosts": [self.env["DOCKER_HOST"]],
            "group": str(GROUP),
            "data-root": f"{self._folder}/data",
            "exec-root": f"{self._folder}/exec",
            "pidfile": f"{self._folder}/pid",
            "containerd-namespace": f"hutch-{os.urandom(4).hex()}",
            "bridge": "none",
            **dict.fromkeys(("iptables", "ip6tables", "ip-forward", "ip-masq"), False),
            "shutdown-timeout": 1,
            "runtimes": {"runsc": {"path": shutil.which("runsc"), "runtimeArgs": ["--network=none"]}},
        }
        (self._folder / "daemon.json").write_text(json.dumps(settings))
        try:
            self.start()
            self._borrow_image()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop()
        self.api.close()
        self._holder.communicate()

    def start(self):
        log = self._folder / "log"
        with log.open("a") as out:
            command = [
                *self._inside,
                "setpriv",
                "--pdeathsig=TERM",
                "dockerd",
                f"--config-file={self._folder}/daemon.json",
            ]
            self._daemon = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=out, stderr=out)

        def answers():
            assert self._daemon.poll() is None, log.read_text()[-3000:]
            with suppress(DockerException, OSError):
                return self.api.ping()

        until(answers)

    def stop(self):
        if self._daemon:
            self._daemon.terminate()
            self._daemon.wait()

    def _borrow_image(self):
        """Copying the image takes a minute. An empty one, whose layer leads to the real ones, takes none."""
        shared = connect_engine().api
        image = shared.inspect_image(ensure_image(shared, None, Registry()))
        if image["GraphDriver"]["Name"] != "overlay2" or self.api.info()["Driver"] != "overlay2":
            list(self.api.load_image(shared.get_image(image["Id"])))
            self.api.tag(image["Id"], "borrowed")
            return
        empty = io.BytesIO()
        with tarfile.open(fileobj=empty, mode="w") as archive:
            archive.addfile(tarfile.TarInfo("empty"))
        changes = [f"ENV {variable}" for variable in image["Config"]["Env"]]
        self.api.import_image_from_data(empty.getvalue(), "borrowed", changes=changes)
        layers = image["GraphDriver"]["Data"]
        lower = f"{layers['UpperDir']}:{layers['LowerDir']}".split(":")
        store = os.path.commonpath(lower)  # Relative names, as a mount's options must fit in one page.
        options = "ro,lowerdir=" + ":".join(os.path.relpath(path, store) for path in lower)
        (root := self._folder / "image").mkdir()  # Outside the data root, where a stopping engine unmounts all.
        mount = ["env", "-C", store, "LIBMOUNT_FORCE_MOUNT2=always", "mount", "-t", "overlay", "-o", options]
        subprocess.run([*self._inside, *mount, "image", root], check=True)
        own = self.api.inspect_image("borrowed")["GraphDriver"]["Data"]["UpperDir"]
        shutil.rmtree(own)
        os.symlink(root, own)
