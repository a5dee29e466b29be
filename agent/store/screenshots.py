"""The screenshots that are kept with a run."""

import hashlib
from pathlib import Path

from agent.core.state import State

FOLDER = "screenshots"
MAX_BYTES = 4 << 20
_MAX_COUNT = 100
_SIGNATURES = {b"\x89PNG\r\n\x1a\n": "png", b"\xff\xd8\xff": "jpg"}


def keep_screenshot(run: Path, data: bytes) -> str | None:
    """Store a picture from the container, and return its path within the run."""
    suffix = next((suffix for start, suffix in _SIGNATURES.items() if data.startswith(start)), None)
    if not suffix or len(data) > MAX_BYTES:
        return None
    folder = run / FOLDER
    folder.mkdir(exist_ok=True)
    name = f"{hashlib.sha256(data).hexdigest()[:16]}.{suffix}"
    (folder / name).write_bytes(data)
    return f"{FOLDER}/{name}"


def drop_old_screenshots(run: Path, state: State) -> None:
    """Delete all but the newest 100, and those that a current check or proof names."""
    named = {check.screenshot for check in state.checks}
    named |= {proof.screenshot for proof in state.proofs.values() if proof.state in ("held", "failed")}
    for old in sorted(run.glob(f"{FOLDER}/*"), key=lambda path: path.stat().st_mtime_ns)[:-_MAX_COUNT]:
        if f"{FOLDER}/{old.name}" not in named:
            old.unlink()
