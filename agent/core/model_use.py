"""What a run really sent to its models, which the settings alone don't say."""

import json
from collections import Counter
from collections.abc import Iterable
from itertools import groupby
from typing import Any

from agent.core.events import Event, Replied
from agent.core.messages import Value


class ModelUse(Value):
    """Requests that had the same parameters and were answered under the same name."""

    model: str
    """As the provider answered it. Empty if it gave none."""
    parameters: dict[str, Any]
    """One that is missing was not sent, so the provider's default held."""
    replies: int


def model_use(past: Iterable[Event]) -> list[ModelUse]:
    """The most used first. Empty for a scripted run, and for one that was stored without this record."""
    replies = (event.reply for event in past if isinstance(event, Replied) and event.reply.parameters is not None)
    counts = Counter[tuple[str, str]]()
    for (model, parameters), alike in groupby(replies, lambda reply: (reply.model, reply.parameters)):
        counts[model, json.dumps(parameters, sort_keys=True)] += len(list(alike))
    uses = [ModelUse(model=model, parameters=json.loads(sent), replies=n) for (model, sent), n in counts.items()]
    return sorted(uses, key=lambda use: -use.replies)
