"""Files that tools bring in: downloads, screenshots and generated images."""

import asyncio
import mimetypes
import secrets

from agents.files.view import Files
from agents.pictures import BadPicture, image_suffix, save_parts
from agents.tools.tool import ToolContext, ToolOutput
from crewgate.folders import stored_path


def file_name(stem: str, suffix: str | None) -> str:
    return f"{stem}-{secrets.token_hex(4)}{suffix or '.bin'}"


async def keep_picture(context: ToolContext, data: bytes) -> str:
    """Shrink it for models. Returns its name for `ToolOutput`. Raises `BadPicture` or `OSError`."""
    name = await asyncio.to_thread(Files(context).kept_name, f"image{image_suffix(data)}", data)
    await save_parts(stored_path(context.folder, name), data)
    return name


async def save(context: ToolContext, stem: str, media_type: str, data: bytes) -> str:
    """Returns its name in the conversation's folder."""
    name = file_name(stem, image_suffix(data) or mimetypes.guess_extension(media_type))
    await asyncio.to_thread(Files(context).write, name, data)
    return name


async def save_and_show(
    context: ToolContext, stem: str, media_type: str, data: bytes
) -> ToolOutput:
    text = f"Saved as {await save(context, stem, media_type, data)}"
    try:
        return ToolOutput(text, (await keep_picture(context, data),) if image_suffix(data) else ())
    except (BadPicture, OSError) as error:
        return ToolOutput(f"{text}, but not shown: {getattr(error, 'strerror', error)}.")
