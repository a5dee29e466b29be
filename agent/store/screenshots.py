"""The screenshots that are kept with a run."""

import hashlib
from pathlib import Path

FOLDER = "screenshots"
MAX_BYTES = 4 << 20
_MAX_COUNT = 100
_SIGNATURES = {b"\x89PNG\r\n\x1a\n": "png", b"\xff\xd8\xff": "jpg"}


def keep_screenshot(run: Path, data: bytes) -> str | None:
    """Store a picture from the container, and return its path within the run. Past 100, the oldest is deleted."""
    suffix = next((suffix for start, suffix in _SIGNATURES.items() if data.startswith(start)), None)
    if not suffix or len(data) > MAX_BYTES:
        return None
    folder = run / FOLDER
    folder.mkdir(exist_ok=True)
    for old in sorted(folder.iterdir(), key=lambda path: path.stat().st_mtime_ns)[: 1 - _MAX_COUNT]:
        old.unlink()
    name = f"{hashlib.sha256(data).hexdigest()[:16]}.{suffix}"
    (folder / name).write_bytes(data)
    return f"{FOLDER}/{name}"
