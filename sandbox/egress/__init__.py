"""Controlled egress: a proxy that lets a sandbox reach the hosts that were allowed, and no others."""

from dataclasses import dataclass


@dataclass(frozen=True)
class EgressEvent:
    """One decision of the proxy. Its text is short and printable; `port` is 0 if the request named no valid target.

    `rule` is the --allow-host value that would let a refused request through, if there is one.
    """

    host: str
    port: int
    allowed: bool
    reason: str
    rule: str | None
