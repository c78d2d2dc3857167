"""What it costs to read a Telegram update, and to render a reply of each size for both platforms."""

import itertools
import re
from functools import partial

from benchmarks.harness import median_ms, report, run
from channels.feishu import render as cards
from channels.protocol import Bot
from channels.telegram.parse import read
from channels.telegram.render import formatted, render
from crewgate.message import Address, Outbound

GROUP = Address("telegram", "main", "-100777", "group")
SECTION = (
    "## Heading N\n\nSome N **bold** words, `code`, 汉字 and a [link](https://example.com). "
    + "More words. " * 40
    + "\n\n- one N\n- two N\n\n| a | b |\n|---|---|\n| 1 | N |\n\n```python\n# N\n"
    + "print('hello')\n" * 20
    + "```\n\n"
)
DENSE = "## Plan N\n\n- **one N** `step`\n- 第N步\n\n| a | b |\n|-|-|\n| 1 | N |\n\n```py\nx = N\n```\n\n"
REPLIES = {
    "a short plain reply": ("Yes, that is done.", 0.1),
    "1 KB of Markdown": (SECTION, 1),
    "100 KB of Markdown": (SECTION * 100, 50),
    "1 MB of Markdown": (SECTION * 1000, 500),
    "23 KB of short lists and tables": (DENSE * 300, 50),
    "1 MB without a space": ("汉" * 350_000, 500),
}


async def telegram(post):
    return [formatted(part) for part in render(post)]


async def feishu(post):
    return [card.content(post.address, {}) for card in cards.render(post)]


async def main():
    ann = {"id": 501, "first_name": "Ann"}
    message = {"message_id": 1, "from": ann, "chat": ann | {"type": "private"}, "text": "Hello"}

    async def read_batch():
        read([{"message": message}] * 100, "main", Bot("9000", "@crew_bot"))

    report("telegram: read 100 updates", await median_ms(read_batch), "ms", at_most=5)
    numbers = itertools.count()
    for name, (text, most) in REPLIES.items():
        post = Outbound(
            GROUP, re.sub("N", lambda _: str(next(numbers)), text), "Lead"
        )  # no repeats
        for platform in (telegram, feishu):
            taken = await median_ms(partial(platform, post), 20 if len(text) < 10_000 else 3)
            report(f"{platform.__name__}: render {name}", taken, "ms", at_most=most)


if __name__ == "__main__":
    run(main)
