"""The sandbox's image: tagged by a hash of its inputs, and built on first use."""

import asyncio
import base64
import functools
import hashlib
import io
import json
import re
import ssl
import sys
import tarfile
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from contextvars import copy_context
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from docker.errors import APIError, ImageNotFound

import docker
from sandbox.engine import Traits, translated
from sandbox.errors import EngineError, SettingError
from sandbox.mirror import Registry
from sandbox.options import Options
from sandbox.outbound import ca_files, host_proxies, is_loopback, no_proxy
from sandbox.wording import _

FALLBACK_BASE = "hutch-base"

_PACKAGE = Path(__file__).parent
_build_lock = threading.Lock()


@functools.cache
def _inputs() -> dict[str, bytes]:
    recipe = {path.name: path for path in (_PACKAGE / "recipe").iterdir() if path.is_file()}
    del recipe["provide.sh"]  # It runs on the host.
    worker = {f"worker/{path.name}": path for path in (_PACKAGE / "worker").glob("*.py")}
    folder = _PACKAGE / "recipe" / "bin"
    found = [path for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc"]
    programs = {f"bin/{path.relative_to(folder).as_posix()}": path for path in found}
    return {name: path.read_bytes() for name, path in sorted((recipe | programs | worker).items())}


@functools.cache
def image_tag() -> str:
    return "hutch:" + hashlib.sha256(repr(_inputs()).encode()).hexdigest()[:16]


async def provide_image(api: docker.APIClient, options: Options, progress: Callable[[str], None]) -> str:
    """`ensure_image` in a daemon thread, so that Ctrl-C does not have to wait for a build."""
    loop, outcome = asyncio.get_running_loop(), Future[str]()

    def report(line: str) -> None:
        loop.call_soon_threadsafe(progress, line)

    def work() -> None:
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(ensure_image(api, options.image, options.registry, report))
            except Exception as error:
                outcome.set_exception(error)

    threading.Thread(target=copy_context().run, args=(work,), daemon=True).start()
    return await asyncio.wrap_future(outcome)


def ensure_image(
    api: docker.APIClient, own: str | None, registry: Registry, progress: Callable[[str], None] | None = None
) -> str:
    """The id of the user's `own` image, or of ours, which is built if it is missing. This blocks."""
    with translated(_("build the sandbox's image")):
        if found := _find(api, own or image_tag()):
            return found
        if own:
            raise EngineError(
                _("The image {image} (HUTCH_IMAGE) is not on this engine. Build or pull it first.", image=own)
            )
        with _build_lock:
            return _find(api, image_tag()) or _build(api, registry, progress or (lambda _: None))


def remove_outdated(api: docker.APIClient) -> list[str]:
    """Remove the images of other Hutch versions, unless something still uses them."""
    removed = []
    with translated(_("remove images")):
        for name in [name for image in api.images("hutch") for name in image["RepoTags"] or ()]:
            if re.fullmatch(r"hutch:[0-9a-f]{16}", name) and name != image_tag():
                with suppress(APIError):
                    api.remove_image(name)
                    removed.append(name)
    return removed


def _find(api: docker.APIClient, name: str) -> str | None:
    try:
        return str(api.inspect_image(name)["Id"])
    except ImageNotFound:
        return None


def _build(api: docker.APIClient, registry: Registry, progress: Callable[[str], None]) -> str:
    progress(_("Building the image {image}. The first build takes a minute or two.", image=image_tag()))
    host = build_inputs(registry, Traits.of(api.info(), api.version()))
    arguments = dict(host.arguments)
    if _find(api, FALLBACK_BASE):
        arguments["BASE_IMAGE"] = FALLBACK_BASE
    recent: deque[str] = deque(maxlen=12)
    for message in api.build(
        fileobj=_context(_inputs() | {"ca.pem": _certificates()}),
        custom_context=True,
        tag=image_tag(),
        buildargs=arguments,
        network_mode="host",
        forcerm=True,
        rm=True,
        decode=True,
        timeout=1800,
    ):
        if "error" in message:
            log = "".join(recent)
            for secret in host.secrets:
                log = log.replace(secret, "***")  # A registry may quote the login that it refuses.
            raise EngineError(
                _(
                    "The image could not be built: {error}\n{log}"
                    "If the base image can't be pulled, run `make setup` in Hutch's checkout. "
                    "If packages can't be fetched, check HUTCH_NPM_REGISTRY, HUTCH_DEBIAN_MIRROR and the proxy. "
                    "After a 401, check HUTCH_NPM_TOKEN or the login in ~/.npmrc.",
                    error=message["error"],
                    log=log,
                )
            )
        recent.append(line := message.get("stream", ""))
        if line.startswith("Step "):
            progress(line.strip()[:100])
    api.tag(image_tag(), "hutch", "latest", force=True)  # A stable name for users' own images to start from.
    return str(api.inspect_image(image_tag())["Id"])


def _context(files: dict[str, bytes]) -> io.BytesIO:
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for name, data in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            tar.addfile(entry, io.BytesIO(data))
    archive.seek(0)
    return archive


# The classic builder has no secret mounts. It keeps only its own proxy arguments out of the layers and their history,
# so npm's and pip's settings travel in the two that no step uses.
_NPMRC_ARGUMENT = "ftp_proxy"
_INDEX_ARGUMENT = "FTP_PROXY"
_HOST_FROM_VM = "host.docker.internal"


@dataclass(frozen=True)
class BuildInputs:
    arguments: dict[str, str] = field(repr=False)
    secrets: list[str] = field(repr=False)


def build_inputs(registry: Registry, traits: Traits, platform: str = sys.platform) -> BuildInputs:
    in_vm = traits.desktop or platform != "linux"

    def reachable(url: str | None) -> str | None:
        """The build's "host" network is a virtual machine's, or a rootless engine's own, which has no way back."""
        if not url or not is_loopback(urlsplit(url).hostname or ""):
            return url
        if in_vm:
            return re.sub(r"(//([^/]*@)?)(\[.*?\]|[^:/]*)", rf"\1{_HOST_FROM_VM}", url, count=1)
        return None if traits.rootless else url

    arguments, secrets = {}, []
    for scheme, proxy in host_proxies().items():
        if url := reachable(proxy.url):
            arguments[f"{scheme}_proxy"] = url
            arguments["no_proxy"] = ",".join([*no_proxy(), "localhost", "127.0.0.1", _HOST_FROM_VM])
    arguments |= {name.upper(): value for name, value in arguments.items()}
    try:
        if url := reachable(registry.url):
            arguments[_NPMRC_ARGUMENT], secret = _npmrc(url, registry.token)
            secrets.append(secret)
    except ValueError:
        raise SettingError(f"The registry's address, from {registry.origin}, is not a valid URL.") from None
    if url := reachable(registry.index.url):
        arguments[_INDEX_ARGUMENT], secret = _index_url(url, registry.index.token)
        secrets.append(secret)
    if url := reachable(_debian_mirror(registry.debian_mirror)):
        arguments["DEBIAN_MIRROR"] = url
    return BuildInputs(arguments, [secret for secret in secrets if secret])


def _npmrc(url: str, token: str | None) -> tuple[str, str | None]:
    """npm's settings, and the secret in them."""
    parts = urlsplit(url)
    login, __, host = parts.netloc.rpartition("@")
    address = f"//{host}{parts.path.rstrip('/')}/"
    text = f"registry={parts.scheme}:{address}\n"
    if not (token or login):
        return text, None
    basic = base64.b64encode(f"{unquote(parts.username or '')}:{unquote(parts.password or '')}".encode()).decode()
    secret = token or basic
    return f"{text}{address}:{'_authToken' if token else '_auth'}={json.dumps(secret)}\n", secret


def _index_url(url: str, token: str | None) -> tuple[str, str | None]:
    """pip's index with its login, and that login."""
    parts = urlsplit(url)
    login, __, host = parts.netloc.rpartition("@")
    if not (token or login):
        return url, None
    user = unquote(parts.username or "")
    pair = (user or "__token__", token) if token else (user, unquote(parts.password or ""))
    login = ":".join(quote(part, safe="") for part in pair)
    return parts._replace(netloc=f"{login}@{host}").geturl(), login


def _debian_mirror(url: str | None) -> str | None:
    if url and not re.fullmatch(r"https?://[\w.-]+(:\d+)?(/[\w.~%+-]+)+/?", url, re.ASCII):
        raise SettingError(
            _(
                "HUTCH_DEBIAN_MIRROR must be a URL such as https://mirror.example.com/debian. It stays in the "
                "image, so it can have no login."
            )
        )
    return url and url.rstrip("/")


def _certificates() -> bytes:
    """The host's CA certificates, for builds behind a proxy that intercepts TLS."""
    paths = (ssl.get_default_verify_paths().cafile, *ca_files())
    return b"\n".join(Path(path).read_bytes().rstrip() + b"\n" for path in dict.fromkeys(paths) if path)
