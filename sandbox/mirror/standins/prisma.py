"""Prisma's engines. The host asks only for known files of an engine version that Prisma has published on npm."""

import re
from typing import IO

from sandbox.mirror import UpstreamFailed, UpstreamRefused
from sandbox.mirror.standins import Answer, NotCovered, Request
from sandbox.mirror.standins.sources import Sources
from sandbox.mirror.upstream import is_archive

SETTING = "PRISMA_ENGINES_MIRROR"
_DEFAULT = "https://binaries.prisma.sh"
_RELEASES = "@prisma/engines-version"  # Each of its versions ends in the commit of the engines.
_MAX_BYTES = 128 * 1024**2
_PLATFORM = (
    r"(?:debian|rhel|linux-arm64|linux-arm|linux-musl|linux-musl-arm64)-openssl-(?:1\.0|1\.1|3\.0)\.x"
    r"|linux-musl|linux-static-(?:x64|arm64)|darwin|darwin-arm64|windows"
)
_ENGINE = (
    r"(?:schema|query|migration|introspection)-engine(?:\.exe)?|prisma-fmt"
    r"|libquery_engine\.(?:so|dylib)\.node|query_engine\.dll\.node"
)
_PATH = re.compile(rf"/all_commits/([0-9a-f]{{40}})/({_PLATFORM})/({_ENGINE})(\.gz|\.gz\.sha256|\.sha256)")


async def engine(sources: Sources, request: Request) -> Answer:
    if not (match := _PATH.fullmatch(request.path)):
        raise NotCovered
    versions, _ = await sources.npm.versions(_RELEASES)
    if not (version := next((version for version in versions if version.endswith(match[1])), None)):
        raise NotCovered("no release of Prisma names that engine version")
    origin = sources.origin(SETTING, sources.registry.prisma_url or _DEFAULT)
    try:
        entry = await origin.file(match[0], _check_engine if match[4] == ".gz" else _check_checksum, _MAX_BYTES)
    except UpstreamRefused:  # The engine is a released one, so the project is not at fault.
        raise UpstreamFailed(f"The host of Prisma's engines did not give that file. Check {SETTING}.") from None
    return Answer(f"{match[3]} {version} for {match[2]}", entry, exact=True)


def _check_engine(body: IO[bytes], _: object) -> None:
    if not is_archive(body, whole=True):
        raise UpstreamFailed(f"The engine arrived damaged. Check {SETTING}.", transient=True)


def _check_checksum(body: IO[bytes], _: object) -> None:
    body.seek(0)
    if not re.match(rb"[0-9a-f]{64}\b", body.read(65)):
        raise UpstreamFailed(f"The answer is not an engine's checksum. Check {SETTING}.")
