"""Decides where each service listens, so that all can keep the ports that they would have under Compose."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from sandbox.services import PortClash, ServiceError, ServiceSpec
from sandbox.services.programs import PROGRAM_OF
from sandbox.wording import _

LOCALHOST = "127.0.0.1"
MAX_SERVICES = 16
_NAME = re.compile(r"\w[\w.-]{0,62}", re.ASCII)


@dataclass(frozen=True)
class Place:
    """The server binds `ports` on `address`. `local` maps the ports of localhost that lead there."""

    address: str
    ports: tuple[int, ...]
    local: dict[int, int]

    def forwards(self, binds_ipv6: bool) -> list[tuple[str, int, str, int]]:
        """The ports of localhost that the server does not bind itself, each with its target."""
        bound = [self.address, *(["::1"] if binds_ipv6 and self.address == LOCALHOST else [])]
        return [
            (host, port, self.address, target)
            for port, target in self.local.items()
            for host in (LOCALHOST, "::1")
            if port != target or host not in bound
        ]


def place(specs: Sequence[ServiceSpec]) -> dict[str, Place]:
    """Each service gets localhost, unless one of its ports is another's there. Then it gets an address of its own."""
    _validate(specs)
    owners: dict[int, tuple[str, int]] = {}
    for spec in specs:
        for port, target in spec.published.items():
            if target in _ports(spec) and owners.setdefault(port, (spec.name, target))[0] != spec.name:
                raise PortClash(
                    _(
                        "The services {first} and {second} both publish port {port}. Give one of them another port.",
                        first=owners[port][0],
                        second=spec.name,
                        port=port,
                    )
                )
    places = {}
    for number, spec in enumerate(specs, 1):
        own = {port: (spec.name, port) for port in _ports(spec)}
        free = all(owners.get(port, owner) == owner for port, owner in own.items())
        owners |= own if free else {}
        local = {port: target for port, (name, target) in owners.items() if name == spec.name}
        places[spec.name] = Place(LOCALHOST if free else f"127.0.1.{number}", _ports(spec), local)
    return places


def store_of(spec: ServiceSpec) -> str:
    """Its folder, below that of all services' data."""
    return f"{PROGRAM_OF[spec.kind].name}/{spec.volume or spec.name}"


def _ports(spec: ServiceSpec) -> tuple[int, ...]:
    first, *others = PROGRAM_OF[spec.kind].ports
    return (spec.port or first, *others)


def _validate(specs: Sequence[ServiceSpec]) -> None:
    if len(specs) > MAX_SERVICES:
        raise ServiceError(_("A project can have at most {count} services.", count=MAX_SERVICES))
    for number, spec in enumerate(specs):
        for name in (spec.name, spec.volume or spec.name):
            if not _NAME.fullmatch(name):
                raise ServiceError(
                    _("{name} can't name a service or a volume. Use up to 63 of A-Z a-z 0-9 _ . -", name=ascii(name))
                )
        if not all(0 < port < 65536 for port in (*_ports(spec), *spec.published)):
            raise ServiceError(_("The service {name} has a port outside 1 to 65535.", name=spec.name))
        texts = (spec.user, spec.password, spec.root_password, spec.replica_set, *spec.databases)
        if re.search(r"[\0\r\n]", "".join(texts)) or "\0" in "".join(spec.env.values()):
            raise ServiceError(_("A setting of the service {name} holds a line break or a NUL.", name=spec.name))
        for other in specs[:number]:
            if other.name == spec.name or store_of(other) == store_of(spec):
                raise ServiceError(
                    _("The services {first} and {second} share a name or a volume.", first=other.name, second=spec.name)
                )
