"""A task's hosts can only narrow what the user allows."""

from collections.abc import Iterator, Sequence
from itertools import product

from agent.batch.task import Task
from sandbox import HostRule


def narrow(allowed: Sequence[str], task: Task) -> tuple[str, ...]:
    """Rules for what both `allowed` and the task permit. A task that names no hosts leaves `allowed` as it is."""
    if task.hosts is None:
        return tuple(allowed)
    pairs = product(map(HostRule.parse, allowed), map(HostRule.parse, task.hosts))
    return tuple(dict.fromkeys(str(rule) for pair in pairs for rule in _shared(*pair)))


def _shared(one: HostRule, other: HostRule) -> Iterator[HostRule]:
    # Two host patterns are either nested or disjoint, but the narrower host may come with the wider ports.
    for wide, slim in ((one, other), (other, one)):
        if ports := [port for port in slim.ports if wide.matches(slim.host, port)]:
            yield slim if len(ports) == len(slim.ports) else HostRule(slim.host, ports[0])
