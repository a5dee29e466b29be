"""A scripted Chat Completions server on loopback, for tests and benchmarks."""

import json
import socket
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

KEY = "sk-scripted-7f3a9c1e-not-a-real-key"
MODEL = "scripted-model"
ASKS_FOR_PROOFS = "[Hutch: nothing shows yet"
Json = dict[str, Any]


@dataclass(frozen=True)
class Raw:
    """An exact HTTP reply.

    A dict or list goes as JSON, and text that starts like server-sent events is labelled as such. An iterator of
    bytes goes piece by piece; if it raises ConnectionError, the connection is cut.
    """

    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)
    body: Any = b""


Scripted = str | Sequence[tuple[str, Json]] | Raw


def sse(*events: Json | str) -> str:
    return "".join(f"data: {event if isinstance(event, str) else json.dumps(event)}\n\n" for event in events)


def chunk(finish: str | None = None, **delta: Any) -> Json:
    return {"object": "chat.completion.chunk", "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def history_problem(messages: Sequence[Json]) -> str | None:
    """Why a strict provider would refuse these messages, if it would."""
    waiting: set[str] = set()
    seen: set[str] = set()
    for message in messages:
        if message["role"] == "tool":
            if message["tool_call_id"] not in waiting:
                return f"the result for {message['tool_call_id']} follows no call"
            waiting.remove(message["tool_call_id"])
        elif waiting:
            break
        if message.get("tool_calls") == [] or not (message.get("tool_calls") or message.get("content")):
            return f"a message with the role {message['role']} is empty"
        for call in message.get("tool_calls", ()):
            if not call["id"] or call["id"] in seen:
                return f"the call id {call['id']!r} is blank or used twice"
            try:
                json.loads(call["function"]["arguments"])
            except ValueError:
                return f"the arguments of {call['id']} are not JSON"
            seen.add(call["id"])
            waiting.add(call["id"])
    return f"no result follows the calls {sorted(waiting)}" if waiting else None


class ScriptedEndpoint:
    """Answers from a list, in order, or from a function of the request's body (called in a thread per connection).

    A reply is a final answer, a list of (tool, arguments) calls, or a Raw. Past the list's end the answer is a 400.
    When Hutch asks for missing proofs, the last answer is repeated and not recorded, unless the script `proves`.
    """

    def __init__(self, replies: Iterable[Scripted] | Callable[[Json], Scripted], *, proves: bool = False) -> None:
        self._proves = proves
        self.requests: list[Json] = []
        self.paths: list[str] = []
        self.headers: list[dict[str, str]] = []
        self.connections: list[socket.socket] = []
        if callable(replies):
            self._script = replies
        else:
            rest = iter(list(replies))
            self._script = lambda _: next(rest, _refusal("the script has no more replies"))
        self._lock = threading.Lock()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.endpoint = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        self.env = {"OPENAI_API_KEY": KEY, "OPENAI_BASE_URL": self.url, "MODEL_NAME": MODEL}

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()
        for connection in self.connections:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def answer(self, path: str, headers: dict[str, str], data: bytes) -> Raw:
        body = json.loads(data)
        messages = body.get("messages", ())
        declines = not self._proves and bool(messages) and ASKS_FOR_PROOFS in str(messages[-1]["content"])
        if not declines:
            with self._lock:
                self.requests.append(body)
                self.paths.append(path)
                self.headers.append(headers)
        if problem := history_problem(messages):
            return _refusal(f"invalid history: {problem}")
        reply = messages[-2]["content"] if declines else self._script(body)
        if isinstance(reply, Raw):
            return reply
        if isinstance(reply, str):
            half = len(reply) // 2
            chunks = [chunk(role="assistant", content=reply[:half]), chunk(content=reply[half:]), chunk("stop")]
        else:
            chunks = []
            for index, (name, arguments) in enumerate(reply):
                call_id = f"call_{len(body.get('messages', ()))}_{index}"
                start = {"index": index, "id": call_id, "type": "function", "function": {"name": name, "arguments": ""}}
                rest = {"index": index, "function": {"arguments": json.dumps(arguments)}}
                chunks += [chunk(tool_calls=[start]), chunk(tool_calls=[rest])]
            chunks.append(chunk("tool_calls"))
        tokens_in, tokens_out = len(data) // 4, len(json.dumps(reply)) // 4 + 1
        usage = {"prompt_tokens": tokens_in, "completion_tokens": tokens_out, "total_tokens": tokens_in + tokens_out}
        return Raw(body=sse(*chunks, {"choices": [], "usage": usage}, "[DONE]"))


def _refusal(message: str) -> Raw:
    return Raw(400, body={"error": {"message": message, "type": "invalid_request_error"}})


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024
    endpoint: ScriptedEndpoint


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def handle(self) -> None:
        self.server.endpoint.connections.append(self.connection)
        with suppress(ConnectionError):
            super().handle()

    def do_POST(self) -> None:
        length = int(self.headers["Content-Length"])
        data = self.rfile.read(length)
        if len(data) < length:
            raise ConnectionError("the client left in the middle of its request")
        reply = self.server.endpoint.answer(self.path, {k.lower(): v for k, v in self.headers.items()}, data)
        body = json.dumps(reply.body) if isinstance(reply.body, dict | list) else reply.body
        body = body.encode() if isinstance(body, str) else body
        whole = isinstance(body, bytes)
        events = not whole or body.startswith((b"data:", b"event:", b":"))
        headers = {"content-type": "text/event-stream" if events else "application/json"}
        headers |= {"content-length": str(len(body))} if whole else {"transfer-encoding": "chunked"}
        self.send_response(reply.status)
        for name, value in (headers | {name.lower(): value for name, value in reply.headers.items()}).items():
            self.send_header(name, value)
        self.end_headers()
        if whole:
            self.wfile.write(body)
            return
        for piece in body:
            self.wfile.write(b"%x\r\n%b\r\n" % (len(piece), piece))
        self.wfile.write(b"0\r\n\r\n")

    def log_message(self, format: str, *args: Any) -> None:
        """Tests read `requests`; a log on stderr would only bury their output."""
