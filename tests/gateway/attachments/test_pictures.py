"""Pictures are shrunk once, and stay legible."""

import base64
import struct
import zlib

import pytest
from PIL import Image, ImageDraw
from PIL.ExifTags import Base

from tests.simulators.model import call
from tests.support.pictures import PNG, encoded, phone_photo, seen_by, sent_to


@pytest.fixture
async def send(site, model):
    """Uploads pictures with one message, and returns the posts' texts."""

    async def sending(*pictures):
        saved = [
            await site.http.post(f"/api/v1/uploads?name=p{number or ''}", content=picture)
            for number, picture in enumerate(pictures)
        ]
        accepted = await site.api.post("/chat", text="", files=[s.json()["id"] for s in saved])
        steps = site.api.follow(accepted["request"], accepted["message"])
        return [post["text"] async for step in steps for post in step["messages"]]

    model.answer = lambda _: "seen"
    await site.configure([{"id": "main", "tools": {"allow": ["read"]}}]).start()
    return sending


def claiming(width, height):
    """A tiny PNG whose header claims this size."""
    header = b"IHDR" + struct.pack(">II", width, height) + PNG[24:29]
    return PNG[:12] + header + struct.pack(">I", zlib.crc32(header)) + PNG[33:]


async def test_a_phone_photo_reaches_the_model_small_and_its_file_stays_whole(
    site, telegram, model
):
    model.answer = lambda _: "seen"
    await site.configure(channels={"telegram": {"main": telegram.account(allow_from="*")}}).start()
    photo = phone_photo(93)
    assert len(photo) > 5.3 * 2**20
    await telegram.say("what is this?", **telegram.document("IMG.jpg", photo, "image/jpeg"))
    await site.settled()
    [small], [part] = sent_to(model.asked[0]), site.path.rglob("kept/*/*")
    assert len(small) <= 500_000 and seen_by(model.asked[0])[0].width > 1500
    assert [path.read_bytes() for path in site.path.rglob("inbox/*")] == [photo]
    written = part.stat().st_mtime_ns
    await telegram.say("and again?")
    await site.settled()
    assert (sent_to(model.asked[1]), part.stat().st_mtime_ns) == ([small], written)


async def test_a_picture_is_upright_and_what_is_on_it_shows(send, model):
    (sideways := Image.new("RGB", (60, 40), "white")).paste("black", (0, 0, 30, 40))
    (exif := Image.Exif())[Base.Orientation] = 6  # its left is the top
    inked = [Image.new("RGBA", (40, 40)) for _ in range(2)]
    for image, ink in zip(inked, ("black", "white"), strict=True):
        image.paste(ink, (0, 0, 20, 40))
    deep = Image.new("I;16", (40, 40), 60_000)
    deep.paste(Image.new("I;16", (20, 40), 3000))
    await send(encoded(sideways, "JPEG", exif=exif), *map(encoded, (*inked, deep)))
    upright, *others = seen_by(model.asked[0])
    assert upright.size == (40, 60) and Base.Orientation not in upright.getexif()
    assert upright.getpixel((30, 10))[0] < 30 < 225 < upright.getpixel((10, 50))[0]
    assert [image.mode for image in others] == ["RGB"] * 3
    for image in others:
        assert abs(image.getpixel((5, 5))[0] - image.getpixel((35, 5))[0]) > 100


async def test_a_long_screenshot_comes_in_parts_at_its_own_scale(send, model):
    page = Image.new("RGB", (600, 7000), "white")
    for line in range(0, 7000, 100):
        ImageDraw.Draw(page).text((10, line), f"line {line}", "black")
    await send(encoded(page))
    top = 0
    for part in seen_by(model.asked[0]):
        assert part.height <= 2000
        assert part.tobytes() == page.crop((0, top, 600, top + part.height)).tobytes()
        top += part.height - 80
    assert top + 80 == page.height and "shown in parts" in model.asked[0].everything


async def test_a_bomb_or_a_damaged_picture_is_refused_with_its_reason(send, model):
    [refusal] = await send(claiming(10_000, 10_000), claiming(90_000, 90_000), PNG[:45])
    assert refusal.count("too many pixels") == 2 and refusal.count("damaged") == 1
    assert model.asked == []


async def test_tools_and_v1_show_shrunk_pictures_and_only_the_last_eight(send, site, model):
    large = encoded(Image.new("RGB", (3000, 2000), "teal"), "WEBP", method=0)
    url = f"data:image/webp;base64,{base64.b64encode(large).decode()}"
    asking = {"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]}
    await site.http.post("/v1/chat/completions", json={"model": "main", "messages": [asking]})
    assert [image.width < 2000 for image in seen_by(model.asked[-1])] == [True]

    (site.path / "agents/main").mkdir(parents=True, exist_ok=True)
    for number in range(9):  # copies of one picture count like any others
        (site.path / f"agents/main/{number}.webp").write_bytes(large)
    answers = [[call("read", path=f"{n}.webp") for n in numbers] for numbers in (range(1, 9), [0])]
    model.answer = lambda _: answers.pop() if answers else "seen"
    await site.chat("look")
    assert [image.width < 2000 for image in seen_by(model.asked[-1])] == [True] * 8
