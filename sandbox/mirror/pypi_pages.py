"""Reads an index's page in HTML or JSON, and writes the one that a container gets. Call it from a thread."""

import html
import json
import re
from collections.abc import Callable
from email.parser import HeaderParser
from html.parser import HTMLParser
from typing import Any
from urllib.parse import quote, unquote, urldefrag, urljoin, urlsplit

from pydantic import AliasChoices, BaseModel, Field

from sandbox.mirror import public_url
from sandbox.mirror.paths import File, Release, parse_python


class Link(BaseModel):
    """One file of a package, with the fields of the simple repository API."""

    filename: str
    url: str
    hashes: dict[str, str] = {}
    requires_python: str | None = Field(None, alias="requires-python")
    yanked: bool | str | None = None
    size: int | None = None
    upload_time: str | None = Field(None, alias="upload-time")
    core_metadata: bool | dict[str, str] | None = Field(
        None, serialization_alias="core-metadata", validation_alias=AliasChoices("core-metadata", "dist-info-metadata")
    )


class Listing(BaseModel):
    files: list[Link]
    versions: list[str] | None = None

    def text(self) -> str:
        return self.model_dump_json(by_alias=True, exclude_none=True)


class _Anchors(HTMLParser):
    def __init__(self, url: str) -> None:
        super().__init__()
        self.base = url
        self.links: list[Link] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        values = dict(attrs)
        if tag == "base":
            self.base = urljoin(self.base, values.get("href") or "")
        elif tag == "a":
            url, fragment = urldefrag(values.get("href") or "")
            metadata = values.get("data-core-metadata") or values.get("data-dist-info-metadata") or ""
            link: dict[str, Any] = {
                "filename": unquote(url.partition("?")[0].rpartition("/")[2]),
                "url": url,
                "hashes": _hashes(fragment),
                "yanked": values.get("data-yanked") or "data-yanked" in values,
                "core-metadata": _hashes(metadata) or metadata == "true",
            }
            link |= {name: values.get(f"data-{name}") or None for name in ("requires-python", "size", "upload-time")}
            self.links.append(Link.model_validate(link))


def _hashes(text: str) -> dict[str, str]:
    name, _, value = text.partition("=")
    return {name: value} if value and name in ("md5", "sha1", "sha224", "sha256", "sha384", "sha512") else {}


def read(body: bytes, url: str, *, is_json: bool) -> Listing:
    """The files that the mirror can serve, with absolute URLs. Raises ValueError if this is not such a page."""
    if is_json:
        listing = Listing.model_validate_json(body)
    else:
        anchors = _Anchors(url)
        anchors.feed(body.decode(errors="replace"))
        listing, url = Listing(files=anchors.links), anchors.base
    listing.files = [link for link in listing.files if _is_file(f"/files/{quote(link.filename)}", link)]
    for link in listing.files:
        link.url = urldefrag(urljoin(url, link.url)).url
    return listing


def render(listing: Listing, name: str, can_be_named: Callable[[str], bool], *, as_json: bool) -> str:
    """Files keep their real addresses, since those go into lock files. Any other is named relative to the page."""
    for link in listing.files:
        link.url = real_url(link, can_be_named) or quote(link.filename)
        # If the index has no metadata for a wheel, the mirror takes it out of the wheel.
        link.core_metadata = (link.core_metadata or True) if link.filename.endswith(".whl") else None
        link.yanked = link.yanked or None
    if not as_json:
        return "<!DOCTYPE html>\n<html><body>\n" + "".join(map(_anchor, listing.files)) + "</body></html>\n"
    is_full = listing.versions is not None and all(link.size is not None for link in listing.files)
    head = {"meta": {"api-version": "1.1" if is_full else "1.0"}, "name": name}
    return f"{json.dumps(head)[:-1]},{listing.text()[1:]}"


def real_url(link: Link, can_be_named: Callable[[str], bool]) -> str | None:
    """None if the file's own address can't be shown in a sandbox."""
    url = public_url(link.url)
    return url if _is_file(url, link) and can_be_named(url) else None


def _is_file(url: str, link: Link) -> bool:
    return parse_python(urlsplit(url).path) == File(link.filename)


def _anchor(link: Link) -> str:
    def first(hashes: dict[str, str]) -> str:
        return next((f"{name}={hashes[name]}" for name in ("sha256", *hashes) if name in hashes), "")

    metadata = link.core_metadata
    values: dict[str, Any] = {
        "href": f"{link.url}#{first(link.hashes)}".removesuffix("#"),
        "data-requires-python": link.requires_python,
        "data-yanked": "" if link.yanked is True else link.yanked,
        "data-core-metadata": first(metadata) if isinstance(metadata, dict) else metadata and "true",
    }
    attributes = "".join(f' {name}="{html.escape(value)}"' for name, value in values.items() if value is not None)
    return f"<a{attributes}>{link.filename}</a>\n"


def files_of(release: Release, listing: Listing) -> list[Link]:
    name = release.name.replace("-", "[-_.]+")
    start = re.compile(rf"{name}-v?{re.escape(release.version)}(-.*\.whl|\.zip|\.tar\.\w+)", re.IGNORECASE)
    return [link for link in listing.files if start.fullmatch(link.filename)]


def render_release(release: Release, files: list[Link], metadata: str) -> str:
    """One version's document in the default index's JSON API, which Poetry needs and other indexes lack.

    With no `metadata`, the requirements are unknown, and Poetry reads them from the source archive.
    """
    fields = HeaderParser().parsestr(metadata)
    info = {
        "name": fields.get("Name", release.name),
        "version": release.version,
        "summary": fields.get("Summary", ""),
        "requires_dist": fields.get_all("Requires-Dist", []) if metadata else None,
        "requires_python": files[0].requires_python or fields.get("Requires-Python"),
        "yanked": all(link.yanked for link in files),
    }
    urls = [
        {
            "filename": link.filename,
            "url": link.url,
            "digests": link.hashes,
            "packagetype": "bdist_wheel" if link.filename.endswith(".whl") else "sdist",
            "yanked": bool(link.yanked),
            "size": link.size,
            "upload_time_iso_8601": link.upload_time,
        }
        for link in files
    ]
    return json.dumps({"info": info, "urls": urls})
