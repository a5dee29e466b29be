"""Which hosts and addresses a sandbox may reach. Nothing here touches the network."""

import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

Address = IPv4Address | IPv6Address

WEB_PORTS = (80, 443)
MAX_LENGTH = 300

_LABEL = re.compile(r"[a-z0-9_]([a-z0-9_-]{0,61}[a-z0-9_])?")
_NUMBER = re.compile(r"[0-9]+|0x[0-9a-f]*")
_UNICAST = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")
# Some or all Python versions call these global. The last is Azure's service address for its machines.
_SPECIAL = [ip_network(block) for block in ("192.0.0.0/24", "192.88.99.0/24", "3fff::/20", "168.63.129.16/32")]
# Clash, Surge and sing-box answer look-ups from this block. Its first addresses are the host's own, on their interface.
_FAKE = ip_network("198.18.0.0/15")
_FAKE_GATEWAY = ip_network("198.18.0.0/31")


@dataclass(frozen=True)
class HostRule:
    """`host` is a name, `*.name`, `*` or an address, in normal form. No `port` means 80 and 443."""

    host: str
    port: int | None = None

    @classmethod
    def parse(cls, text: str) -> "HostRule":
        try:
            host, port = _split(text)
            if host.startswith("*."):
                return cls("*." + _name(host[2:]), port)
            return cls(host if host == "*" else _host(host), port)
        except ValueError as error:
            raise ValueError(
                f"{text[:80]!a} is not a host to allow: {error}. "
                "Write it like example.com, *.example.com, example.com:8443 or 192.0.2.7."
            ) from None

    @classmethod
    def allowing(cls, host: str, port: int) -> "HostRule":
        """The rule that a user would write for one target."""
        return cls(host, None if port in WEB_PORTS else port)

    @property
    def ports(self) -> tuple[int, ...]:
        return WEB_PORTS if self.port is None else (self.port,)

    def matches(self, host: str, port: int) -> bool:
        """`host` must be in normal form. A wildcard never matches a non-public address."""
        if port not in self.ports:
            return False
        if self.host == "*":
            address = literal(host)
            return address is None or is_public(address)
        return host.endswith(self.host[1:]) if self.host.startswith("*.") else host == self.host

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return host if self.port is None else f"{host}:{self.port}"


def target(text: str, default_port: int | None = None) -> tuple[str, int]:
    """The host and port that a request names, in normal form, or a ValueError that says what is wrong."""
    host, port = _split(text)
    if (port := port or default_port) is None:
        raise ValueError("it has no port")
    return _host(host), port


def authority(scheme: str, host: str, port: int) -> str:
    """The host and port as a URL has them."""
    return str(HostRule(host, None if port == (443 if scheme == "https" else 80) else port))


def literal(host: str) -> Address | None:
    with suppress(ValueError):
        return ip_address(host)
    return None


def is_public(address: Address) -> bool:
    """If an IPv6 address embeds an IPv4 address, the IPv4 address decides."""
    if isinstance(address, IPv6Address):
        inner = IPv4Address(address.packed[12:]) if address in _NAT64 else address.ipv4_mapped or address.sixtofour
        if inner is not None:
            return is_public(inner)
        if address not in _UNICAST:
            return False
    return address.is_global and not address.is_multicast and not any(address in block for block in _SPECIAL)


def may_connect(rules: Iterable[HostRule], address: Address, port: int) -> bool:
    """Whether an allowed name may lead to this address."""
    return is_public(address) or any(rule.matches(str(address), port) for rule in rules)


def is_fake(host: str, address: Address) -> bool:
    """Whether a proxy on the host made this address up, to stand for the name."""
    return literal(host) is None and address in _FAKE and address not in _FAKE_GATEWAY


def may_use_fake(rules: Iterable[HostRule], host: str, address: Address, port: int, *, verified: bool) -> bool:
    """A fake address hides the real one, and a task can find a public name for any private address.

    So the user must have named the host or its domain, or Hutch must have `verified` the server's certificate before
    it sends anything.
    """
    named = any(rule.host != "*" and rule.matches(host, port) for rule in rules)
    return is_fake(host, address) and (named or verified)


def _split(text: str) -> tuple[str, int | None]:
    if len(text) > MAX_LENGTH:
        raise ValueError(f"it has more than {MAX_LENGTH} characters")
    if not text.strip():
        raise ValueError("it is blank")
    if not text.isprintable() or " " in text:
        raise ValueError("it has a space or a control character")
    if any(mark in text for mark in "/\\@?#%"):
        raise ValueError("it has parts of a URL, such as a scheme or a path")
    if bracketed := re.fullmatch(r"\[([^\]]*:[^\]]*)\](?::(.*))?", text):
        host, port = bracketed.groups()
    elif text.count(":") == 1:
        host, port = text.split(":")
    else:
        host, port = text, None
    if port is not None and not (re.fullmatch(r"[1-9][0-9]{0,4}", port) and int(port) < 65536):
        raise ValueError("its port is not a number from 1 to 65535")
    return host, None if port is None else int(port)


def _host(text: str) -> str:
    address = literal(text)
    return _name(text) if address is None else str(address)


def _name(text: str) -> str:
    name = unicodedata.normalize("NFKC", text).lower().replace("。", ".").removesuffix(".")
    if not name.isascii():
        try:
            encoded = name.encode("idna")
            round_trips = encoded.decode("idna") == name
        except UnicodeError:
            round_trips = False
        if not round_trips:  # The codec turns ß into ss, which is somebody else's domain.
            raise ValueError("its letters have no single encoding, so give its xn-- form")
        name = encoded.decode()
    labels = name.split(".")
    if len(name) > 253 or not all(_LABEL.fullmatch(label) for label in labels):
        raise ValueError("it is not a valid host name")
    if _NUMBER.fullmatch(labels[-1]):  # A resolver reads 127.1 and 0x7f000001 as addresses.
        raise ValueError("it ends in a number but is not an address in the usual form")
    return name
