"""What all events share."""

from time import time as now
from typing import Literal

from pydantic import Field

from agent.core.messages import Value

FORMAT = 3
MAIN = "main"
ENGINEER = "engineer"

Status = Literal["passed", "unchecked", "failed", "limit", "error", "interrupted"]
Cause = Literal["start", "step", "guard", "checks", "outside", "undo", "interrupted"]


class Timed(Value):
    time: float = Field(default_factory=now)
