"""The host's limit on open files. Each connection of a sandbox takes up to four, and macOS starts with 256."""

import resource
from contextlib import suppress

# Some versions of macOS refuse more than the second, whatever the hard limit says.
_WANTED = (65_536, 10_240)


def raise_open_files() -> int:
    """Raise this process's soft limit as far as is useful and allowed, and return it."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for wanted in _WANTED:
        limit = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        if soft == resource.RLIM_INFINITY or soft >= limit:
            return max(soft, limit)
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (limit, hard))
            return limit
    return soft
