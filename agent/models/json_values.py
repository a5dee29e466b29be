"""Writing JSON, and reading it from a server that may put null, or anything else, in any place."""

import json
from typing import Any

from pydantic_core import to_json

Json = dict[str, Any]
_MAX_DEPTH = 64


def as_dict(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def as_dicts(value: object) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def as_text(value: object) -> str:
    return value if isinstance(value, str) else ""


def as_count(value: object) -> int:
    return int(value) if isinstance(value, int | float) and 0 < value < 2**53 else 0


def fix_surrogates(text: str) -> str:
    """Join surrogate pairs that a stream split, and replace lone halves, which UTF-8 cannot hold."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def encode_json(value: object) -> bytes:
    """Each step sends the whole conversation, and pydantic writes that six times as fast as `json` does."""
    try:
        return to_json(value)
    except ValueError:  # It holds half of a surrogate pair.
        return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


def clean_json(value: Any, depth: int = 0) -> Any:
    """A copy of parsed JSON that can be written out and read again. Raises ValueError if there is none."""
    if depth > _MAX_DEPTH:
        raise ValueError(f"nested more than {_MAX_DEPTH} levels deep")
    if isinstance(value, str):
        return fix_surrogates(value)
    if isinstance(value, dict):
        return {fix_surrogates(key): clean_json(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [clean_json(item, depth + 1) for item in value]
    if isinstance(value, float) and not abs(value) < float("inf"):
        raise ValueError(f"{value} is not a JSON number")
    return value
