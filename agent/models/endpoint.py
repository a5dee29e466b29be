"""Where a model is, and how to talk to it."""

import base64
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from agent.core.errors import UsageError
from agent.core.wording import _

OPENAI_URL = "https://api.openai.com/v1"
_OWN_FIELDS = frozenset({"model", "messages", "input", "instructions", "tools", "stream"})
_OWN_HEADERS = frozenset({"accept-encoding", "content-length", "content-type", "transfer-encoding"})


@dataclass(frozen=True)
class Prices:
    """USD per million tokens. Without a `cached` price, cached input costs as much as any."""

    input: float
    output: float
    cached: float | None = None


@dataclass(frozen=True)
class Endpoint:
    model: str
    base_url: str | None = field(repr=False)  # It may hold a password.
    api_key: str = field(repr=False)
    api: Literal["auto", "chat", "responses"] = "auto"
    temperature: float | None = 0
    extra_body: Mapping[str, Any] = field(default_factory=dict)
    prices: Prices | None = None
    timeout: float = 600
    """The deadline of one attempt, in seconds, reading included."""
    retry_for: float = 180
    """The seconds that retries span, from the first failure. The backoff scales with it."""
    key_origin: str = ""
    """A sentence that says where the key came from."""
    from_form: bool = False
    """It was entered on the page, by someone to whom the names of settings mean nothing."""
    default_temperature: bool = False
    """Whether `temperature` is Hutch's choice and not the user's, so that it may be dropped."""
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Sent with each request, and kept as secret as the key."""

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[ -~]*", self.key):
            raise UsageError(
                _("The key (OPENAI_API_KEY) holds a line break or a character outside ASCII. Copy the key again.")
            )
        if not _is_web_address(self.url):
            raise UsageError(
                _(
                    "The address (OPENAI_BASE_URL) is not an http or https address. Set it to one like {openai_url}.",
                    openai_url=OPENAI_URL,
                )
            )
        if taken := sorted(_OWN_FIELDS & self.extra_body.keys()):
            raise UsageError(
                _("HUTCH_EXTRA_BODY sets {value}, which Hutch fills in itself. Leave that out.", value=", ".join(taken))
            )
        for name, value in self.headers.items():
            if not (re.fullmatch(r"[\w.-]+", name, re.ASCII) and re.fullmatch(r"[!-~]([ -~]*[!-~])?", value)):
                raise UsageError(_("Each line of OPENAI_CUSTOM_HEADERS must be of the form `Name: value`, in ASCII."))
            if name.lower() in _OWN_HEADERS:
                raise UsageError(
                    _("OPENAI_CUSTOM_HEADERS sets {name}, which Hutch fills in itself. Leave that out.", name=name)
                )

    @property
    def key(self) -> str:
        return self.api_key.strip()

    @property
    def url(self) -> str:
        return (self.base_url or "").strip() or OPENAI_URL

    @property
    def public_url(self) -> str:
        """The address without credentials or query, safe to show and to store."""
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"

    @property
    def credentials(self) -> dict[str, str]:
        """The headers that only this address may get. The user's own win over a password, and that over the key."""
        parts = urlsplit(self.url)
        found = {"authorization": f"Bearer {self.key}"} if self.key else {}
        if parts.username or parts.password:
            login = f"{unquote(parts.username or '')}:{unquote(parts.password or '')}"
            found["authorization"] = f"Basic {base64.b64encode(login.encode()).decode()}"
        return found | {name.lower(): value for name, value in self.headers.items()}

    def redact(self, text: str) -> str:
        """Remove the credentials from text, in every encoding in which a server may echo them."""
        parts = urlsplit(self.url)
        secrets = {self.key, unquote(parts.password or ""), parts.password or ""}
        secrets.update(value for __, value in parse_qsl(parts.query))
        secrets.update(re.sub(r"^(Bearer|Basic) ", "", value) for value in self.credentials.values())
        encodings = {s for secret in secrets if secret for s in (secret, quote(secret, ""), json.dumps(secret)[1:-1])}
        for secret in sorted(encodings, key=len, reverse=True):
            # Local servers take keys such as "x", which must not be cut out of ordinary words.
            pattern = re.escape(secret) if len(secret) >= 6 else rf"(?<!\w){re.escape(secret)}(?!\w)"
            text = re.sub(pattern, "[hidden]", text)
        return text


def _is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0 and url.isprintable()
    except ValueError:
        return False
