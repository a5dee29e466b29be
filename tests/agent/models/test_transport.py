"""What Hutch adds to the SDK, or keeps it from doing."""

import asyncio
import subprocess
import sys
from contextlib import suppress

import httpx2
import pytest

from agent.core.errors import AccessError, ProviderError
from agent.models.failures import RequestFailed
from agent.models.transport import _Connections
from tests.agent.models.talk import error, talking
from tests.endpoint import KEY, Raw, ScriptedEndpoint, chunk, sse

HEADERS = {"api-key": "gate-secret"}


def redirect(to, status=307):
    return Raw(status, {"Location": to})


async def test_a_request_ends_although_the_library_misses_its_cancellation(monkeypatch):
    began = asyncio.Event()

    async def misses_one(self, request):
        began.set()
        with suppress(asyncio.CancelledError):
            await asyncio.Future()
        await asyncio.Future()

    monkeypatch.setattr(httpx2.AsyncHTTPTransport, "handle_async_request", misses_one)
    async with talking([]) as talk:
        asking = asyncio.create_task(talk.ask())
        await began.wait()
        asking.cancel()
        await asyncio.wait([asking], timeout=60)
        assert asking.cancelled()


def test_only_a_real_model_loads_the_sdk():
    modules = "agent.cli.runs, agent.batch.driver, agent.drivers.agents.gateway"
    code = f"import sys, {modules}; print('openai' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


@pytest.mark.parametrize("key", [KEY, ""])
async def test_the_sdk_takes_nothing_from_the_environment(monkeypatch, key):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "ambient")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Gate: ambient\nAuthorization: Bearer ambient")
    async with talking(["Done."], api_key=key) as talk:
        await talk.ask()
    assert "ambient" not in str(talk.server.headers)
    assert talk.server.headers[0].get("authorization") == (f"Bearer {KEY}" if key else None)


@pytest.mark.parametrize("status", [307, 308])
async def test_a_redirect_within_the_origin_keeps_the_request_and_its_credentials(status):
    async with talking([redirect("/v2/chat/completions", status), "Done."], headers=HEADERS) as talk:
        assert (await talk.ask()).text == "Done."
    assert talk.server.paths == ["/v1/chat/completions", "/v2/chat/completions"]
    assert talk.requests[0] == talk.requests[1]
    assert [(it["authorization"], it["api-key"]) for it in talk.server.headers] == [
        (f"Bearer {KEY}", "gate-secret")
    ] * 2


@pytest.mark.parametrize("address", [str, lambda url: url.replace("//", "//me:secret@") + "?key=secret"])
async def test_another_origin_gets_the_request_and_no_credentials(address):
    with ScriptedEndpoint(["Done."]) as other:
        async with talking([redirect(f"{other.url}/there")], address=address, headers=HEADERS) as talk:
            assert (await talk.ask()).text == "Done."
    assert (other.paths, other.requests) == (["/v1/there"], talk.requests)
    assert talk.server.headers[0].keys() - other.headers[0].keys() == {"authorization", "api-key"}


async def test_a_401_from_another_origin_says_that_it_got_no_key():
    with ScriptedEndpoint([error(401, "No key")]) as other:
        async with talking([redirect(f"{other.url}/there?signed=1")]) as talk:
            with pytest.raises(AccessError, match=f"redirects to {other.url}/there, which gets no key"):
                await talk.ask()


@pytest.mark.parametrize(
    ("reply", "said", "requests"),
    [
        (redirect("/v2", 301), "/v2, in a way", 1),
        (redirect("/v2", 302), "/v2, in a way", 1),
        (redirect("/"), "5 times", 6),
    ],
)
async def test_a_redirect_that_drops_the_body_or_never_ends_is_an_error_at_once(reply, said, requests):
    async with talking(lambda _: reply) as talk:
        with pytest.raises(ProviderError, match=f"{said}.*OPENAI_BASE_URL"):
            await talk.ask()
    assert len(talk.requests) == requests


async def test_a_redirect_from_https_to_http_sends_nothing():
    with ScriptedEndpoint([]) as plain:
        async with _Connections(httpx2.URL(plain.url.replace("http", "https")), HEADERS) as connections:
            with pytest.raises(RequestFailed) as raised:
                await connections.handle_async_request(httpx2.Request("POST", plain.url))
    assert ("can't be followed" in raised.value.message, plain.connections) == (True, [])


async def test_a_custom_header_can_replace_the_key_and_is_hidden_in_errors():
    async with talking([error(401, "Not gate-secret")], headers={"Authorization": "Bearer gate-secret"}) as talk:
        with pytest.raises(AccessError, match=r"Not \[hidden\]"):
            await talk.ask()
    assert talk.server.headers[0]["authorization"] == "Bearer gate-secret"


async def test_events_without_data_are_passed_over():
    async with talking([Raw(body="event: ping\n\ndata:\n\n" + sse(chunk(content="Done."), "[DONE]"))]) as talk:
        assert (await talk.ask()).text == "Done."


async def test_an_event_is_bounded_even_if_it_is_valid():
    async with talking([Raw(body=sse(chunk("stop", content="A") | {"x": "a" * 17 * 2**20})), "Done."]) as talk:
        assert (await talk.ask()).text == "Done."
    assert "larger than 16 MB" in talk.notices[0]


async def test_the_status_decides_when_an_errors_body_is_cut():
    def cut():
        yield b'{"error": {"mess'
        raise ConnectionError

    async with talking([Raw(401, body=cut())]) as talk:
        with pytest.raises(AccessError):
            await talk.ask()
