"""Which addresses the model may open. An address can carry data out, so the model must not be its author."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from urllib.parse import unquote

import httpx2

from agent.core import events
from sandbox import WebAddress, host_and_port

MAX_LENGTH = 2000

_WRITTEN = re.compile(r"https?://[^\s<>\"`，。；：！？、（）【】《》「」“”‘’]+", re.IGNORECASE)
# Where an address may end in prose: at a bracket, a quote or Chinese text, or before the sentence's last marks.
_ENDS = re.compile(r"[)\]'|]|(?<=[!-~])[^!-~]|(?<![.,;:!?*])[.,;:!?*]+$")
_MOST_ENDS = 8
# The previewed app writes this part of a message, when the user points at an element.
_PICKED_ELEMENT = re.compile(r"^```element\n.*?(?:\n```$|\Z)", re.DOTALL | re.MULTILINE)
_WORD = re.compile(r"[^\W_]+")


def parse(text: str, base: WebAddress | None = None) -> WebAddress:
    """The address as it would be sent, so without its fragment. A ValueError says what is wrong."""
    if len(text) > MAX_LENGTH:
        raise ValueError(f"it has more than {MAX_LENGTH} characters")
    try:
        url = httpx2.URL(str(base)).join(text) if base else httpx2.URL(text.strip())
    except (httpx2.InvalidURL, ValueError):
        raise ValueError("it is not a valid address") from None
    if url.scheme not in ("http", "https"):
        raise ValueError("it does not start with http:// or https://")
    if url.userinfo:
        raise ValueError("it has a user name or a password")
    host, port = host_and_port(url.netloc.decode(), 443 if url.scheme == "https" else 80)
    return WebAddress(url.scheme, host, port, url.raw_path.decode())


def written_in(message: str) -> Iterator[WebAddress]:
    """The addresses in a user's message. Where prose leaves the end of one unclear, each reading counts."""
    for text in _WRITTEN.findall(_PICKED_ELEMENT.sub("", message)):
        ends = [end.start() for end in _ENDS.finditer(text[: MAX_LENGTH + 1])]
        for end in (*ends[:_MOST_ENDS], len(text)):
            with suppress(ValueError):
                yield parse(text[:end])


def given(past: Iterable[events.Event]) -> set[WebAddress]:
    """What the user wrote and what searches returned. It comes from the journal, so it survives a resume."""
    found: set[WebAddress] = set()
    for event in past:
        match event:
            case events.Started(request=str(text)) | events.Sent(text=text) | events.UserAnswered(text=text):
                found.update(written_in(text))
            case events.SearchResultsFound():
                found.update(map(parse, event.addresses))
    return found


def is_echo(address: WebAddress, query: str, earlier: Sequence[str] = ()) -> bool:
    """Whether a search service may have made this result out of the model's words, and not found it."""
    host = address.host.removeprefix("www.")
    spellings = {host}
    with suppress(UnicodeError):
        spellings.add(host.encode().decode("idna"))
    without_filters = re.sub(r"(?<!\S)site:[\w.-]+(?!\S)", " ", _plain(query))
    if any(spelling in without_filters for spelling in spellings):
        return True
    if {word for word in _words(query) if len(word) > 3} & _words(address.path.partition("?")[2]):
        return True
    return any(_words(f"{name} {address.path}") <= _words(it) for it in (query, *earlier) for name in spellings)


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", unquote(text)).lower().replace("。", ".")


def _words(text: str) -> set[str]:
    return set(_WORD.findall(_plain(text)))
