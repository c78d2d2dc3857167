"""Makes a picture fit for a model. It also runs as a script, so it imports nothing of ours."""

import base64
import io
import math
import sys
from contextlib import suppress
from itertools import pairwise

from PIL import Image, ImageFile, ImageOps
from PIL.ExifTags import Base

TOO_LARGE = 3  # the script's exit code

_LONGEST_SIDE = 2000  # providers scale down or refuse what is longer
_PART_PIXELS = 2_200_000
_PART_BYTES = 500_000
_MAX_PARTS = 10
_OVERLAP = 80  # so that each line of text is whole in one part
_LONG_RATIO = 2.5  # a phone's screen is less
_MAX_PIXELS = 64_000_000  # as decoded, which for a JPEG is at a fraction of its size
_MAX_MEMORY = 1 << 30

Image.MAX_IMAGE_PIXELS = 256_000_000  # phones take 200 megapixels


def fits(data: bytes) -> bool:
    """Whether it can be sent as it is. Only a small picture is decoded to find out."""
    if len(data) > _PART_BYTES:
        return False
    try:
        with Image.open(io.BytesIO(data), formats=("PNG", "JPEG")) as image:
            if _scale(*image.size) < 1 or getattr(image, "is_animated", False):
                return False
            image.load()
            is_upright = image.getexif().get(Base.Orientation, 1) == 1
            return is_upright and image.mode in ("RGB", "RGBA", "L", "P") and _is_opaque(image)
    except Exception:  # decoders raise errors of many kinds
        return False


def shrink(data: bytes) -> list[bytes]:
    """Upright, opaque and small. A long picture is cut into parts, or its text would be lost."""
    image: Image.Image = Image.open(io.BytesIO(data), formats=("PNG", "JPEG", "GIF", "WEBP"))
    is_photo = image.format in ("JPEG", "MPO")
    ImageFile.LOAD_TRUNCATED_IMAGES = is_photo  # some cameras leave out the end marker
    image.draft(None, _target(*image.size))
    if image.width * image.height > _MAX_PIXELS:
        raise MemoryError
    image.load()
    if image.mode == "I;16":  # `convert` would clip it to white
        image = image.point(lambda value: value / 256)
    mode = "RGBA" if image.has_transparency_data else "RGB"
    image = image if image.mode == mode else image.convert(mode)
    image = image.resize(_target(*image.size), Image.Resampling.LANCZOS, reducing_gap=2)
    with suppress(Exception):  # a damaged EXIF block does not spoil the picture
        ImageOps.exif_transpose(image, in_place=True)
    return [_encoded(part, is_photo) for part in _parts(_flattened(image))]


def _scale(width: int, height: int) -> float:
    """What makes it one part."""
    return min(1, _LONGEST_SIDE / max(width, height), math.sqrt(_PART_PIXELS / (width * height)))


def _target(width: int, height: int) -> tuple[int, int]:
    short, long = sorted((width, height))
    scale = _scale(width, height)
    if long > _LONG_RATIO * short:
        room = _MAX_PARTS * (_LONGEST_SIDE - _OVERLAP)
        scale = min(1, _PART_PIXELS / _LONGEST_SIDE / short, room / long)
    return max(1, int(width * scale)), max(1, int(height * scale))


def _parts(image: Image.Image) -> list[Image.Image]:
    width, height = image.size
    if (long := max(width, height)) <= _LONGEST_SIDE:
        return [image]
    count = math.ceil((long - _OVERLAP) / (_LONGEST_SIDE - _OVERLAP))
    starts = [number * (long - _OVERLAP) // count for number in range(count + 1)]
    return [
        image.crop((0, a, width, b + _OVERLAP) if long == height else (a, 0, b + _OVERLAP, height))
        for a, b in pairwise(starts)
    ]


def _is_opaque(image: Image.Image) -> bool:
    return not image.has_transparency_data or not any(
        image.convert("RGBA").getchannel("A").histogram()[:255]
    )


def _flattened(image: Image.Image) -> Image.Image:
    """On white, or on grey if it has white of its own. A provider may put it on black."""
    if image.mode == "RGB":
        return image
    alpha = image.getchannel("A")
    shades = image.convert("L").histogram(alpha)
    flat = Image.new("RGB", image.size, "gray" if sum(shades[200:]) > sum(shades) / 10 else "white")
    flat.paste(image, mask=alpha)
    return flat


def _encoded(image: Image.Image, is_photo: bool) -> bytes:
    """As a PNG where that is small enough, since it keeps text sharp."""
    image.info.clear()
    if not is_photo:
        image.save(saved := io.BytesIO(), "PNG", compress_level=3)
        if saved.tell() <= _PART_BYTES:
            return saved.getvalue()
    for quality in (85, 70, 50, 30, 10):
        image.save(saved := io.BytesIO(), "JPEG", quality=quality, optimize=True)
        if saved.tell() <= _PART_BYTES:
            break
    return saved.getvalue()


def _main() -> None:
    if sys.platform == "linux":
        import resource

        with suppress(ValueError):  # a lower limit is in force
            resource.setrlimit(resource.RLIMIT_DATA, (_MAX_MEMORY, _MAX_MEMORY))
    try:
        parts = shrink(sys.stdin.buffer.read())
    except (MemoryError, Image.DecompressionBombError):
        sys.exit(TOO_LARGE)
    sys.stdout.buffer.write(b" ".join(map(base64.b64encode, parts)))


if __name__ == "__main__":
    _main()
