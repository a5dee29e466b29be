"""A tool's result that shows the model a picture from the container."""

import asyncio
from dataclasses import dataclass

from agent.core.errors import ToolError
from agent.store.pictures import BadPicture, Scaled, scale


@dataclass(frozen=True)
class Shown:
    text: str
    picture: Scaled
    ok: bool = True


async def show(name: str, data: bytes, *, is_page: bool = False) -> Shown:
    """The picture with a sentence about it, or a ToolError."""
    try:
        scaled = await asyncio.to_thread(scale, data, is_page=is_page)
    except BadPicture as error:
        raise ToolError(f"{name} {error}, so it can't be shown.") from None
    first, how = scaled.parts[0][0], ""
    if len(scaled.parts) > 1:
        how += f", cut into {len(scaled.parts)} overlapping parts from top to bottom"
    if first.width < scaled.width:
        how += f", scaled to a width of {first.width}"
    return Shown(f"{name} is a picture of {scaled.width}x{scaled.height} pixels{how}.", scaled)
