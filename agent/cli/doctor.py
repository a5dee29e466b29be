"""Checks an installation, one part after the other. A part that fails does not keep the others from being checked."""

import asyncio
import tempfile
from collections.abc import Iterator
from contextlib import aclosing, contextmanager
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

from typer import Exit

from agent import models
from agent.cli.signals import async_command
from agent.cli.view import View
from agent.core.errors import HutchError, UsageError
from agent.core.messages import ModelRequest, Prompt, ToolSchema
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
_PING = ToolSchema(
    name="ping",
    description="Say that you are there.",
    parameters={"type": "object", "properties": {"word": {"type": "string"}}, "required": ["word"]},
)


class _Findings:
    """Prints a line for each subject. An error is reported under the subject that was being checked."""

    def __init__(self) -> None:
        self.view, self.subject, self.exit_code = View(), "", 0

    def ok(self, detail: str) -> None:
        self.view.line(f"ok   {self.subject:<12} {detail}")

    def note(self, detail: str) -> None:
        self.view.line(f"note {self.subject:<12} {detail}", "yellow")

    def fail(self, detail: str, exit_code: int = 3) -> None:
        self.view.line(f"FAIL {self.subject:<12} {detail}", "red")
        self.exit_code = max(self.exit_code, exit_code)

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
            self.fail(f"The check ended with an unexpected {type(error).__name__}. This is a fault in Hutch.")


@async_command
async def doctor() -> None:
    found, settings, proxies = _Findings(), None, None
    with found.checking("open files"):
        if (limit := raise_open_files()) >= _ENOUGH_OPEN_FILES:
            found.ok(f"up to {limit}")
        else:
            found.fail(f"The hard limit is {limit}. Raise it to {_ENOUGH_OPEN_FILES} or more: see `ulimit -Hn`.")
    with found.checking("proxy"):
        proxies = host_proxies()
        for scheme, proxy in proxies.items():
            found.ok(f"{scheme} goes through {proxy}, except to {', '.join(['loopback', *no_proxy()])}")
        if not proxies:
            found.ok("none is set")
    with found.checking("certificates"):
        await asyncio.to_thread(tls_context)
        found.ok("the trusted ones can be read")
    with found.checking("settings"):
        settings = Settings.load()
    if settings is None or proxies is None:
        found.view.line("Fix that, and run `hutch doctor` again to check the engine, the registry and the model.")
    else:
        with found.checking("settings"):
            await _check_sandbox(settings.sandbox(), found)
        with found.checking("settings"):
            await _check_model(settings, found)
    raise Exit(found.exit_code)


async def _check_sandbox(options: Options, found: _Findings) -> None:
    if options.registry.url:  # Before the build, which needs it.
        with found.checking("registry"):
            await _check_registry(options.registry, found)
    if options.registry.index.url:
        with found.checking("python index"):
            await _check_registry(options.registry, found, python=True)
    found.subject = "engine"
    docker = await asyncio.to_thread(connect_engine)
    found.ok(f"API {docker.api.api_version}, {docker.traits.cpus} CPUs, {docker.traits.memory / 2**30:.1f} GiB")
    found.subject = "image"
    await provide_image(docker.api, options, lambda line: found.view.line(line, "dim"))
    found.ok(options.image or image_tag())
    found.subject = "mount"
    # Runs go into the current folder, so the engine must be able to mount it.
    with tempfile.TemporaryDirectory(prefix=".hutch-doctor-", dir=".") as folder:
        async with Sandbox(folder, options) as box:
            found.ok(f"a container can read and write under {Path.cwd()}")
            found.subject = "isolation"
            for fact in await read_isolation(box):
                found.subject = fact.name
                if fact.holds:
                    found.ok(fact.seen)
                else:
                    found.fail(f"{fact.seen}. The engine or runtime did not apply this: check `docker info`.")
    if not options.registry.url:
        found.subject = "registry"
        await _check_registry(box.packages.registry, found)
    if not options.registry.index.url:
        found.subject = "python index"
        # A network that has only an npm registry is enough for Node's projects.
        needed = options.registry.index.problem is not None
        await _check_registry(box.packages.registry, found, python=True, needed=needed)


async def _check_registry(registry: Registry, found: _Findings, *, python: bool = False, needed: bool = True) -> None:
    source = registry.index if python else registry
    try:
        await probe_registry(registry, python=python)
    except RegistryError as error:
        (found.fail if needed else found.note)(f"{error} The address came from {source.origin}.")
    else:
        host = urlsplit(source.url or "").netloc.rpartition("@")[2]  # Some registries have a token in their path.
        found.ok(f"{host} answers. The address came from {source.origin}")


async def _check_model(settings: Settings, found: _Findings) -> None:
    endpoint = replace(settings.endpoint(), retry_for=0, timeout=60)
    found.subject = "endpoint"
    origin = settings.origin("OPENAI_BASE_URL") if endpoint.base_url else "the default"
    found.ok(f"{endpoint.public_url}, from {origin}")
    found.subject = "key"
    found.ok(
        f"from {settings.origin('OPENAI_API_KEY')}" if endpoint.key else f"none is sent. {endpoint.key_origin}".strip()
    )
    found.subject = "model"
    request = ModelRequest("Use the tools.", [Prompt(text='Call ping with the word "hello".')], [_PING])
    async with aclosing(await models.connect(endpoint)) as model:
        reply = await model.ask(request, lambda *_: None)
    if any(call.name == _PING.name and not call.problem and "word" in call.arguments for call in reply.calls):
        found.ok(f"{model.name} answers and calls tools")
    else:
        found.fail(f"{model.name} answers, but made no valid tool call. Set MODEL_NAME to one that can.")
