"""Checks an installation, one part after the other. A part that fails does not keep the others from being checked."""

import asyncio
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from typer import Exit

from agent.cli.signals import async_command
from agent.cli.view import View, padded
from agent.core.errors import HutchError, UsageError
from agent.core.wording import N_, _, listed
from agent.models.probe import probe
from agent.settings import Settings
from sandbox import (
    Options,
    Registry,
    RegistryError,
    Sandbox,
    SandboxError,
    SettingError,
    connect_engine,
    host_proxies,
    image_tag,
    no_proxy,
    probe_registry,
    provide_image,
    raise_open_files,
    read_isolation,
    tls_context,
)

_ENOUGH_OPEN_FILES = 1024


class _Findings:
    """Prints a line for each subject. An error is reported under the subject that was being checked."""

    def __init__(self) -> None:
        self.view, self.subject, self.exit_code = View(), "", 0

    def ok(self, detail: str) -> None:
        self.view.line(self._row(_("ok"), detail))

    def note(self, detail: str) -> None:
        self.view.line(self._row(_("note"), detail), "yellow")

    def fail(self, detail: str, exit_code: int = 3) -> None:
        self.view.line(self._row(_("FAIL"), detail), "red")
        self.exit_code = max(self.exit_code, exit_code)

    def _row(self, mark: str, detail: str) -> str:
        return f"{padded(mark, 4)} {padded(_(self.subject), 12)} {detail}"

    @contextmanager
    def checking(self, subject: str) -> Iterator[None]:
        self.subject = subject
        try:
            yield
        except (UsageError, SettingError) as error:
            self.fail(str(error), exit_code=2)
        except (HutchError, SandboxError, OSError) as error:
            self.fail(str(error))
        except Exception as error:  # Its text is not ours, and may hold a secret.
            self.fail(
                _("The check ended with an unexpected {error}. This is a fault in Hutch.", error=type(error).__name__)
            )


@async_command
async def doctor() -> None:
    found, settings, proxies = _Findings(), None, None
    with found.checking(N_("open files")):
        if (limit := raise_open_files()) >= _ENOUGH_OPEN_FILES:
            found.ok(_("up to {limit}", limit=limit))
        else:
            found.fail(
                _(
                    "The hard limit is {limit}. Raise it to {enough} or more: see `ulimit -Hn`.",
                    limit=limit,
                    enough=_ENOUGH_OPEN_FILES,
                )
            )
    with found.checking(N_("proxy")):
        proxies = host_proxies()
        for scheme, proxy in proxies.items():
            found.ok(
                _(
                    "{scheme} goes through {proxy}, except to {hosts}",
                    scheme=scheme,
                    proxy=proxy,
                    hosts=listed([_("loopback"), *no_proxy()]),
                )
            )
        if not proxies:
            found.ok(_("none is set"))
    with found.checking(N_("certificates")):
        await asyncio.to_thread(tls_context)
        found.ok(_("the trusted ones can be read"))
    with found.checking(N_("settings")):
        settings = Settings.load()
    if settings is None or proxies is None:
        found.view.line(_("Fix that, and run `hutch doctor` again to check the engine, the registry and the model."))
    else:
        with found.checking(N_("settings")):
            await _check_sandbox(settings.sandbox(), found)
        with found.checking(N_("settings")):
            await _check_model(settings, found)
    raise Exit(found.exit_code)


async def _check_sandbox(options: Options, found: _Findings) -> None:
    if options.registry.url:  # Before the build, which needs it.
        with found.checking(N_("registry")):
            await _check_registry(options.registry, found)
    if options.registry.index.url:
        with found.checking(N_("python index")):
            await _check_registry(options.registry, found, python=True)
    found.subject = N_("engine")
    docker = await asyncio.to_thread(connect_engine)
    found.ok(
        _(
            "API {version}, {cpus} CPUs, {memory:.1f} GiB",
            version=docker.api.api_version,
            cpus=docker.traits.cpus,
            memory=docker.traits.memory / 2**30,
        )
    )
    found.subject = N_("image")
    await provide_image(docker.api, options, lambda line: found.view.line(line, "dim"))
    found.ok(options.image or image_tag())
    found.subject = N_("mount")
    # Runs go into the current folder, so the engine must be able to mount it.
    with tempfile.TemporaryDirectory(prefix=".hutch-doctor-", dir=".") as folder:
        async with Sandbox(folder, options) as box:
            found.ok(_("a container can read and write under {folder}", folder=Path.cwd()))
            found.subject = N_("isolation")
            for fact in await read_isolation(box):
                found.subject = fact.name
                if fact.holds:
                    found.ok(fact.seen)
                else:
                    found.fail(
                        _("{seen}. The engine or runtime did not apply this: check `docker info`.", seen=fact.seen)
                    )
    if not options.registry.url:
        found.subject = N_("registry")
        await _check_registry(box.packages.registry, found)
    if not options.registry.index.url:
        found.subject = N_("python index")
        # A network that has only an npm registry is enough for Node's projects.
        needed = options.registry.index.problem is not None
        await _check_registry(box.packages.registry, found, python=True, needed=needed)


async def _check_registry(registry: Registry, found: _Findings, *, python: bool = False, needed: bool = True) -> None:
    source = registry.index if python else registry
    try:
        await probe_registry(registry, python=python)
    except RegistryError as error:
        (found.fail if needed else found.note)(
            _("{error} The address came from {origin}.", error=error, origin=source.origin)
        )
    else:
        host = urlsplit(source.url or "").netloc.rpartition("@")[2]  # Some registries have a token in their path.
        found.ok(_("{host} answers. The address came from {origin}", host=host, origin=source.origin))


async def _check_model(settings: Settings, found: _Findings) -> None:
    endpoint = settings.endpoint()
    found.subject = N_("endpoint")
    origin = settings.origin("OPENAI_BASE_URL") if endpoint.base_url else _("the default")
    found.ok(_("{url}, from {origin}", url=endpoint.public_url, origin=origin))
    found.subject = N_("key")
    if endpoint.key:
        found.ok(_("from {origin}", origin=settings.origin("OPENAI_API_KEY")))
    else:
        found.ok(_("none is sent. {reason}", reason=endpoint.key_origin).strip())
    found.subject = N_("model")
    await probe(endpoint)
    found.ok(_("{model} answers and calls tools", model=endpoint.model))
