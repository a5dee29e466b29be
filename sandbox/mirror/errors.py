"""Why a request can't be served. The messages are Hutch's own words, so the container may read them."""


class MirrorError(Exception):
    """The base class. `status` is the HTTP status that the package manager gets."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class UpstreamRefused(MirrorError):
    """The registry works, but has no such package or denies access to it."""


class UpstreamFailed(MirrorError):
    """The registry failed. `transient` says whether asking again may help."""

    def __init__(self, message: str, *, transient: bool = False) -> None:
        # Package managers retry a 5xx for over a minute. The mirror has already retried, so it says 424.
        super().__init__(message, 424)
        self.transient = transient


class CacheFailed(MirrorError):
    """The cache's disk is full, or can't be read or written."""

    def __init__(self, cause: OSError) -> None:
        super().__init__(
            f"The host's package cache can't be used ({cause.strerror or type(cause).__name__}). "
            "Free some space there, or set HUTCH_CACHE_DIR to a writable folder.",
            424,
        )
