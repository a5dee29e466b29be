"""Merges the places that settings come from, so that a key goes only to the address that it was set with."""

from collections.abc import Mapping
from typing import Any

from agent.models.endpoint import OPENAI_URL

_CHAT = ("openai_base_url", "openai_api_base")
# Each key, the settings that can name its address (the first one that is set counts), and the address without them.
_ADDRESSES = {
    "openai_api_key": (_CHAT, OPENAI_URL),
    "openai_custom_headers": (_CHAT, OPENAI_URL),
    "openai_org_id": (_CHAT, OPENAI_URL),
    "openai_project_id": (_CHAT, OPENAI_URL),
    "embedding_api_key": (("embedding_base_url", *_CHAT), OPENAI_URL),
    "vision_api_key": (("vision_base_url", *_CHAT), OPENAI_URL),
    "search_api_key": (("search_url", "search_service"), ""),
    "npm_token": (("hutch_npm_registry", "npm_config_registry"), ""),
    "pypi_token": (("pypi_index",), ""),
}
UNSET = "the default"


def merge(places: Mapping[str, Mapping[str, Any]]) -> tuple[dict[str, Any], dict[str, str]]:
    """The values, and the place that each came from. An earlier place wins."""
    values: dict[str, Any] = {}
    origins: dict[str, str] = {}
    for place, found in reversed(list(places.items())):
        values |= found
        origins |= dict.fromkeys(found, place)
    for key, (names, default) in _ADDRESSES.items():
        if not values.get(key):
            continue
        address = _address(values, names, default)
        offers = [place for place, found in places.items() if found.get(key)]
        if place := next((place for place in offers if _address(places[place], names, default) == address), ""):
            values[key], origins[key] = places[place][key], place
        else:
            where = origins[next(name for name in names if name in values)]
            del values[key]
            origins[key] = f"nowhere: the one in {offers[0]} was not set with the address in {where}"
    return values, origins


def _address(values: Mapping[str, Any], names: tuple[str, ...], default: str) -> str:
    return next((f"{values[name]}".strip().rstrip("/") for name in names if values.get(name)), default)
