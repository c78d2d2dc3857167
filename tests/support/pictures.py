"""Pictures to send, and those that a model was sent."""

import base64
import io
import random
import re

from PIL import Image


def encoded(image, kind="PNG", **options):
    image.save(saved := io.BytesIO(), kind, **options)
    return saved.getvalue()


def phone_photo(quality, seed=0):
    """Twelve megapixels with grain: about 3 MB at a quality of 80, and over 5.3 MB at 93."""
    noise = random.Random(seed).randbytes
    grain = Image.frombytes("L", (4032, 3024), noise(4032 * 3024)).convert("RGB")
    scene = Image.frombytes("RGB", (200, 150), noise(90_000)).resize(grain.size)
    return encoded(Image.blend(scene, grain, 0.095), "JPEG", quality=quality)


def sent_to(asked):
    found = re.findall(r"data:image/\w+;base64,([\w+/=]+)", asked.everything)
    return [base64.b64decode(each) for each in found]


def seen_by(asked):
    return [Image.open(io.BytesIO(each)) for each in sent_to(asked)]


PNG = encoded(Image.new("RGB", (8, 8), "teal"))
