"""The value of a `request` step: `METHOD PATH [JSON] [with HEADER: VALUE] [-> STATUS [[without] JSON or text]]`."""

import json
import re
from typing import Self

from agent.core.messages import Value

PLACEHOLDER = re.compile(r"\{(?:today(?:[+-][0-9]{1,4})?(?::[^{}]+)?|answer\.[^{}]+|unique)\}")
"""What the browser fills in when it takes the step."""

_HEAD = re.compile(r"\s*(?:again|(?P<method>GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS)\s+(?P<path>\S+))\s*", re.I)
_TAIL = re.compile(
    r"(?P<headers>(?:\s*with\s+[\w-]+:.*?)?)\s*"
    r"(?:(?:->|→)\s*(?P<status>[1-5](?:\d\d|xx))(?:\s+(?P<without>without\s+)?(?P<holds>.+))?)?",
    re.S,
)
_FORM = (
    'request needs a method and a path, or `again`, as in: request POST /api/notes {"text": "a"} -> 201 {"id": 1}. '
    "A body is JSON, also for a form"
)


class Call(Value):
    """With no `method`, it is the last request with which a page changed something. Texts are as written."""

    method: str | None
    path: str | None
    body: str | None
    headers: dict[str, str]
    status: str | None
    holds: str | None
    lacks: str | None

    @classmethod
    def read(cls, text: str) -> Self:
        if not (head := _HEAD.match(text)):
            raise ValueError(_FORM)
        rest = text[head.end() :].rstrip()
        body = rest[: _json_length(rest)]
        if not (tail := _TAIL.fullmatch(rest[len(body) :])):
            raise ValueError(_FORM)
        if tail["holds"] and _json_length(tail["holds"]) not in (0, len(tail["holds"])):
            raise ValueError("request has more text after the JSON that it expects")
        headers = (header.partition(":") for header in re.split(r"(?:^|\s)with\s+(?=[\w-]+:)", tail["headers"])[1:])
        return cls(
            method=head["method"] and head["method"].upper(),
            path=head["path"],
            body=body or None,
            headers={name.lower(): value.strip() for name, _, value in headers},
            status=tail["status"],
            holds=None if tail["without"] else tail["holds"],
            lacks=tail["holds"] if tail["without"] else None,
        )

    @property
    def only_reads(self) -> bool:
        return self.method in ("GET", "HEAD", "OPTIONS")


def _json_length(text: str) -> int:
    """Of the object or array with which the text starts, or 0."""
    text = PLACEHOLDER.sub(lambda found: "1" * len(found[0]), text)
    if not text.startswith(("{", "[")):
        return 0
    try:
        return json.JSONDecoder().raw_decode(text)[1]
    except (ValueError, RecursionError) as error:
        raise ValueError(f"request has JSON that is not valid: {error}") from None
