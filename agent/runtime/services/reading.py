"""From a project's files to the services that it needs."""

import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import replace

from agent.core.wording import _
from agent.runtime.services.compose import ComposeFiles, ComposeService
from agent.runtime.services.needs import COMPOSE_FILE, Needs, UnknownImage, may_declare
from agent.runtime.services.specs import (
    Address,
    addresses,
    read_image,
    spec_of_addresses,
    spec_of_service,
    usual_port,
)
from agent.runtime.services.variables import Unreadable, VariableMissing, Variables
from agent.store.tree import Tree
from sandbox import ServiceSpec, is_loopback, strip_controls

_MOST_SERVICES = 8
_MOST_FOLDERS = 20
# Compose's own order. The rest are for a folder that has only a file for development.
_MAIN_FILES = [
    f"{stem}{variant}.{suffix}"
    for variant in ("", ".dev", ".local")
    for stem, suffix in (("compose", "yaml"), ("compose", "yml"), ("docker-compose", "yml"), ("docker-compose", "yaml"))
]


def read_needs(tree: Tree, env: Mapping[str, str]) -> Needs:
    variables = Variables(tree, env)
    files = ComposeFiles(tree, variables)
    specs: list[ServiceSpec] = []
    unknown: list[UnknownImage] = []
    commands = []
    for paths in _compose_files(tree):
        try:
            services = files.services(paths)
            images = [(service, read_image(service.image)) for service in services if not service.is_built]
            found = [spec_of_service(service, *image) for service, image in images if image]
            unknown += [_unknown(service, services) for service, image in images if not image]
        except Unreadable as error:
            problem = strip_controls(_("{path} can't be used. {error}", path=paths[0], error=error))
            return Needs(problem=problem, lacks_variable=isinstance(error, VariableMissing))
        if new := [spec for spec in found if not any(_repeats(spec, old) for old in specs)]:
            specs += [_named_apart(spec, specs) for spec in new]
            folder, name = posixpath.split(paths[0])
            file = f" -f {name}" * (name.count(".") > 1)
            commands.append((folder or ".", f"docker compose{file} up -d --wait {' '.join(it.name for it in new)}"))
    folders = sorted({"", *filter(_is_searched, variables.folders)}, key=_depth)[:_MOST_FOLDERS]
    named = [address for folder in folders for address in addresses(variables.at(folder))]
    specs += _from_addresses(named, specs, unknown)
    if len(specs) > _MOST_SERVICES:
        return Needs(problem=_("Hutch runs at most {most} services for a project.", most=_MOST_SERVICES))
    own = {name for spec in specs for name in (spec.name, *spec.aliases)}
    outside = any(it.kind != "mailpit" and not is_loopback(it.host) and it.host not in own for it in named)
    return Needs(tuple(_with_volumes(specs)), tuple(unknown), tuple(commands), has_outside_database=outside)


def _depth(folder: str) -> tuple[int, str]:
    return folder.count("/") + bool(folder), folder


def _is_searched(folder: str) -> bool:
    return may_declare(posixpath.join(folder, ".env"))


def _compose_files(tree: Tree) -> list[list[str]]:
    """Each folder's file and its override, the shallowest folder first."""
    names: dict[str, list[str]] = {}
    for path, entry in tree.entries.items():
        folder, name = posixpath.split(path)
        if entry.kind == "file" and COMPOSE_FILE.fullmatch(name) and may_declare(path):
            names.setdefault(folder, []).append(name)
    found = []
    for folder in sorted(names, key=_depth)[:_MOST_FOLDERS]:
        if main := [name for name in _MAIN_FILES if name in names[folder]][:1]:
            override = sorted(name for name in names[folder] if ".override." in name)[:1]
            found.append([posixpath.join(folder, name) for name in (*main, *override)])
    return found


def _unknown(service: ComposeService, services: Sequence[ComposeService]) -> UnknownImage:
    apps = [other for other in services if other.is_built]
    try:
        ports = tuple(service.published)
    except Unreadable:  # It is not started, so its settings need not be whole.
        ports = ()
    is_in_front = any(app.name in service.needs for app in apps)
    return UnknownImage(
        service.name, service.image, () if is_in_front else ports, any(service.name in app.needs for app in apps)
    )


def _repeats(spec: ServiceSpec, earlier: ServiceSpec) -> bool:
    """Whether a deeper folder's file, such as one for deployment, has the same server again."""
    has_own_ports = spec.published and earlier.published.keys().isdisjoint(spec.published)
    return usual_port(spec.kind) == usual_port(earlier.kind) and not has_own_ports


def _named_apart(spec: ServiceSpec, others: Sequence[ServiceSpec]) -> ServiceSpec:
    if all(other.name != spec.name for other in others):
        return spec
    return replace(spec, name=f"{spec.name[:50]}-{min(spec.published, default=usual_port(spec.kind))}")


def _from_addresses(
    named: Sequence[Address], specs: Sequence[ServiceSpec], unknown: Sequence[UnknownImage]
) -> list[ServiceSpec]:
    """The local services that no Compose file has."""
    protocols = {usual_port(spec.kind) for spec in specs}
    taken = {port for spec in specs for port in spec.published} | {port for it in unknown for port in it.ports}
    by_port: dict[int, list[Address]] = {}
    for address in named:
        if is_loopback(address.host) and usual_port(address.kind) not in protocols and address.port not in taken:
            by_port.setdefault(address.port, []).append(address)
    found: list[ServiceSpec] = []
    for group in list(by_port.values())[: _MOST_SERVICES + 1]:
        found.append(_named_apart(spec_of_addresses(group[0].kind, group), [*specs, *found]))
    return found


def _with_volumes(specs: Sequence[ServiceSpec]) -> list[ServiceSpec]:
    """The main server of each kind keeps its data under that kind's name.

    So the data stays when the service is renamed, or when a Compose file takes the place of an address.
    """
    ranked = sorted(specs, key=lambda spec: usual_port(spec.kind) not in spec.published)
    main = {spec.kind: spec for spec in reversed(ranked)}
    return [
        replace(spec, volume=spec.kind if main[spec.kind] is spec else f"{spec.kind}-{spec.volume or spec.name}")
        for spec in specs
    ]
