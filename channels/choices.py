"""Spreads a post's buttons over more messages than one, where one cannot hold them all."""

from dataclasses import replace

from channels.http import Upload
from channels.markdown import label, parse
from channels.parts import Part


def with_few_buttons(parts: list[Part | Upload], most: int) -> list[Part | Upload]:
    spread: list[Part | Upload] = []
    for part in parts:
        if isinstance(part, Upload) or len(part.buttons) <= most:
            spread.append(part)
            continue
        spread.append(replace(part, buttons=part.buttons[:most]))
        blocks = [*filter(None, [label(part.speaker)]), *parse("…")]
        spread += (
            replace(part, blocks=blocks, reply_to="", buttons=part.buttons[start : start + most])
            for start in range(most, len(part.buttons), most)
        )
    return spread
