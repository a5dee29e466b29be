"""Asks SearXNG, Bocha or Tavily. The user set the service's address, so it may be a private one."""

import asyncio
import json
from dataclasses import dataclass, field
from typing import Any, Self

import httpx2
from pydantic import AliasChoices, BaseModel, Field, TypeAdapter

from agent.core.concurrency import cancellable
from agent.core.errors import ToolError, UsageError
from agent.core.wording import _
from agent.models.connections import connection_pool
from agent.settings import Settings

MAX_RESULTS = 8
MAX_BYTES = 4_000_000
SECONDS = 30.0

_ADDRESSES = {"bocha": "https://api.bochaai.com", "tavily": "https://api.tavily.com"}


class Hit(BaseModel):
    url: str | None = None
    title: str | None = Field(None, validation_alias=AliasChoices("title", "name"))
    text: str | None = Field(None, validation_alias=AliasChoices("content", "snippet"))


@dataclass(frozen=True)
class SearchService:
    name: str
    url: str = field(repr=False)
    key: str = field(repr=False)

    @classmethod
    def of(cls, settings: Settings) -> Self | None:
        """None if no service is set. Raises UsageError if one is set that can't work."""
        name, key = settings.search_service, settings.search_api_key
        if not name:
            return None
        if not (url := settings.search_url or _ADDRESSES.get(name)):
            raise UsageError(_("SearXNG needs HUTCH_SEARCH_URL, such as http://127.0.0.1:8080."))
        if not key and name != "searxng":
            raise UsageError(
                _(
                    "HUTCH_SEARCH_SERVICE={name} needs HUTCH_SEARCH_API_KEY, set in the same place as the service or "
                    "its address. {origin}",
                    name=name,
                    origin=settings.key_origin("HUTCH_SEARCH_API_KEY"),
                )
            )
        return cls(name, url, key.get_secret_value() if key else "")

    async def search(self, query: str) -> list[Hit]:
        """An error never quotes the service, whose answer could hold the key."""
        try:
            async with asyncio.timeout(SECONDS):
                answer = json.loads(await cancellable(self._ask(query)))
            results = (
                (answer["data"]["webPages"] or {"value": []})["value"] if self.name == "bocha" else answer["results"]
            )
            return TypeAdapter(list[Hit]).validate_python((results or [])[:MAX_RESULTS])
        except TimeoutError:
            raise ToolError(f"The search service did not answer within {SECONDS:g} s.") from None
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            raise ToolError(f"The search service could not be reached ({type(error).__name__}).") from None
        except (ValueError, LookupError, TypeError, RecursionError):
            raise ToolError(f"The search service's answer is not in the form that {self.name} uses.") from None

    def _request(self, query: str) -> tuple[str, str, dict[str, Any]]:
        if self.name == "searxng":
            return "GET", "/search", {"params": {"q": query, "format": "json"}}
        if self.name == "bocha":
            return "POST", "/v1/web-search", {"json": {"query": query, "count": MAX_RESULTS}}
        return "POST", "/search", {"json": {"query": query, "max_results": MAX_RESULTS}}

    async def _ask(self, query: str) -> bytearray:
        method, path, content = self._request(query)
        url = httpx2.URL(self.url.rstrip("/").removesuffix(path) + path)
        pool, __ = await asyncio.to_thread(connection_pool, url)
        headers = {"Accept-Encoding": "identity"} | ({"Authorization": f"Bearer {self.key}"} if self.key else {})
        # No redirect is followed: SearXNG answers "!!" in a query with one to another site.
        async with (
            httpx2.AsyncClient(transport=pool, trust_env=False, timeout=None) as http,
            http.stream(method, url, headers=headers, **content) as response,
        ):
            if not response.is_success:
                raise ToolError(f"The search service answered {response.status_code}.{self._advice(response)}")
            body = bytearray()
            async for chunk in response.aiter_raw():
                body += chunk
                if len(body) > MAX_BYTES:
                    raise ToolError(f"The search service's answer is over the limit of {MAX_BYTES:,} bytes.")
            return body

    def _advice(self, response: httpx2.Response) -> str:
        if self.name == "searxng" and response.status_code == 403:
            return " " + _("SearXNG needs json under search.formats in its settings.yml.")
        if self.name == "tavily" and response.status_code == 432:
            return " " + _("The usage limit of your Tavily key or plan is reached. Raise it, or wait for its reset.")
        if self.name == "tavily" and response.status_code == 433:
            return " " + _("Your pay-as-you-go limit at Tavily is reached. Raise it on Tavily's dashboard.")
        if response.status_code == 429:
            return " " + _("Its rate limit is reached. Search less often.")
        return " Check HUTCH_SEARCH_API_KEY and its balance." if response.status_code in (401, 403) else ""
