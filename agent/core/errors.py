"""The agent's errors. Each message says what happened and what to do next."""

from typing import Literal


class HutchError(Exception):
    """The root of the agent's errors."""


class UsageError(HutchError):
    """Wrong input or settings."""


class ProviderError(HutchError):
    """The endpoint failed, and retries did not help. This is not the model's fault."""


class AccessError(ProviderError):
    """A wrong key, an unknown model or a spent quota: every further request would fail too."""


class PicturesRefused(ProviderError):
    """A request with pictures was refused. The endpoint takes `most` of them; None means that it objects to one."""

    def __init__(self, message: str, most: int | None = 0) -> None:
        super().__init__(message)
        self.most = most


class ContextOverflow(HutchError):
    """The request does not fit the model's window."""


class ModelFailed(HutchError):
    """The model is at fault: it is stuck, keeps replying with nothing, or keeps killing its sandbox."""


class AgentError(HutchError):
    """Another agent's program could not be installed or started. This is not the model's fault."""


class LimitReached(HutchError):
    """A limit on steps, cost or time ended the run."""

    def __init__(self, message: str, limit: Literal["steps", "cost", "time"] | None = None) -> None:
        super().__init__(message)
        self.limit = limit


class StopReason(str):
    """The message with which a run's task is cancelled, if it is a sentence for the user."""


class ToolError(HutchError):
    """A tool could not do what was asked. The message goes back to the model."""


class NothingToServe(ToolError):
    """The project has no server and no page."""


class RunInUse(UsageError):
    """Another process has locked the run."""
