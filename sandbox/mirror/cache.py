"""A bounded store of files that many processes share. Everything here blocks, so call it from a thread.

An entry is one file, replaced atomically: the body, its `info` as JSON, and that JSON's length. Its access time is
its last use, and its modification time is its last validation by the registry. Readers get an open file, so they
can finish reading an entry that is evicted meanwhile.
"""

import fcntl
import hashlib
import json
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Self

from tenacity import retry, retry_if_exception_type, stop_after_delay, wait_fixed

CHUNK = 256 * 1024
_BLOCK = 4096
_LENGTH_BYTES = 4
_ABANDONED_SECONDS = 3600
# Eviction lists the whole cache, so free enough space that it runs rarely.
_EVICT_TO = 0.8


@dataclass
class CacheEntry:
    """With a `start`, it stands for one part of the body."""

    file: IO[bytes]
    size: int
    info: dict[str, str]
    age: float
    start: int = 0

    def chunks(self) -> Iterator[bytes]:
        for offset in range(0, self.size, CHUNK):
            yield os.pread(self.file.fileno(), min(CHUNK, self.size - offset), self.start + offset)

    def renew(self) -> None:
        with suppress(OSError):  # A cache that can't be written still serves what it has.
            os.utime(self.file.fileno())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.file.close()


class Cache:
    """The entries of one `scope`. All the scopes under `root` share `limit` bytes."""

    def __init__(self, root: Path, limit: int, scope: str) -> None:
        self._root = root
        self._limit = limit
        self._scope = scope
        self._entries = root / "entries-v1"
        self._drafts = root / "drafts-v1"
        self._prepared = False

    def open(self, key: str) -> CacheEntry | None:
        try:
            file = self._path(key).open("rb")
        except FileNotFoundError:
            return None
        status = os.fstat(file.fileno())
        try:
            end = file.seek(-_LENGTH_BYTES, os.SEEK_END)
            size = file.seek(end - int.from_bytes(file.read()))
            info = json.loads(file.read(end - size))
        except (OSError, ValueError):  # Cut short by a power failure: fetching it again replaces it.
            file.close()
            return None
        with suppress(OSError):
            os.utime(file.fileno(), ns=(time.time_ns(), status.st_mtime_ns))
        return CacheEntry(file, size, info, time.time() - status.st_mtime)

    @contextmanager
    def draft(self) -> Iterator[IO[bytes]]:
        """A private file, which is deleted unless it is committed."""
        for folder in (self._root, self._entries, self._drafts):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not self._prepared:
            self._prepared = True
            self._sweep_drafts()
        with tempfile.NamedTemporaryFile(dir=self._drafts, delete=False) as file:
            try:
                yield file
            finally:
                Path(file.name).unlink(missing_ok=True)

    def commit(self, key: str, draft: IO[bytes], info: dict[str, str]) -> CacheEntry:
        size = draft.seek(0, os.SEEK_END)
        encoded = json.dumps(info).encode()
        draft.write(encoded + len(encoded).to_bytes(_LENGTH_BYTES))
        draft.flush()
        os.utime(draft.fileno(), ns=(time.time_ns(),) * 2)
        path = self._path(key)
        with self._locked_counter() as counter:
            recorded = os.pread(counter, 20, 0)
            added = _on_disk(draft.tell())
            # A replaced entry is counted twice until the next walk, which errs on the safe side.
            used = int(recorded) if recorded.isdigit() else None
            if used is None or used + added > self._limit:
                used = self._evict(int(self._limit * _EVICT_TO) - added)
            os.pwrite(counter, b"%020d" % (used + added), 0)
            os.replace(draft.name, path)
            return CacheEntry(path.open("rb"), size, info, 0)

    def put(self, key: str, body: bytes) -> None:
        with self.draft() as draft:
            draft.write(body)
            self.commit(key, draft, {}).file.close()

    def _path(self, key: str) -> Path:
        return self._entries / hashlib.sha256(f"{self._scope}\0{key}".encode()).hexdigest()

    @contextmanager
    def _locked_counter(self) -> Iterator[int]:
        """The locked file that holds the running total of bytes."""
        counter = os.open(self._root / "used-v1", os.O_RDWR | os.O_CREAT, 0o600)
        try:
            _lock(counter)
            yield counter
        except BlockingIOError as error:
            raise OSError(error.errno, "another Hutch process keeps it locked") from None
        finally:
            os.close(counter)

    def _evict(self, target: int) -> int:
        """Remove the least recently used entries until `target` bytes remain, and return how many do."""
        found = sorted((s.st_atime_ns, _on_disk(s.st_size), path) for path, s in _listing(self._entries))
        used = sum(size for _, size, _ in found)
        for _, size, path in found:
            if used <= target:
                break
            path.unlink(missing_ok=True)
            used -= size
        return used

    def _sweep_drafts(self) -> None:
        """A killed process leaves its drafts behind."""
        for path, status in _listing(self._drafts):
            if time.time() - status.st_mtime > _ABANDONED_SECONDS:
                path.unlink(missing_ok=True)


@retry(retry=retry_if_exception_type(BlockingIOError), stop=stop_after_delay(30), wait=wait_fixed(0.002), reraise=True)
def _lock(fd: int) -> None:
    fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)


def _listing(folder: Path) -> Iterator[tuple[Path, os.stat_result]]:
    for path in folder.iterdir():
        with suppress(FileNotFoundError):
            yield path, path.lstat()


def _on_disk(size: int) -> int:
    return -(-size // _BLOCK) * _BLOCK
