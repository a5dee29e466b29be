"""How a sandbox is set up. The defaults are the safe ones."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from sandbox.mirror import Registry


@dataclass(frozen=True)
class Limits:
    """Sizes are in bytes. `disk` and `files` cover the workspace and the temporary folders together."""

    memory: int = 4 << 30
    cpus: float = 2
    processes: int = 1024
    disk: int = 8 << 30
    files: int = 500_000


@dataclass(frozen=True)
class Options:
    limits: Limits = field(default_factory=Limits)
    registry: Registry = field(default_factory=Registry)
    env: Mapping[str, str] = field(default_factory=dict)
    image: str | None = None
    runtime: str | None = None
    allow_hosts: tuple[str, ...] = ()
    conda_channel: str = field(default="conda-forge", repr=False)
    """Where the services' programs and the tools come from: a channel's name, or a mirror's URL."""
    programs_volume: str = "hutch-programs"
