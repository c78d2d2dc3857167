"""The messages of one utterance, and the input and payload that they make together."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from crewgate.message import Attachment
from orchestration.payloads import FetchPayload
from orchestration.turn_input import with_speaker
from store.tasks import Origin, Payload, TurnPayload


@dataclass(frozen=True, slots=True)
class Part:
    message: int  # its id in the transcript
    text: str = ""
    context: tuple[str, ...] = ()  # shown before the text, such as what it replies to
    attachments: tuple[Attachment, ...] = ()
    has_words: bool = False  # more than a native mention
    is_cut: bool = False  # the next part goes on in the middle of a line
    asks: bool = True  # false if it woke nobody, and came along with a later part


@dataclass(frozen=True, kw_only=True)
class PartsPayload(Payload):
    """Kept with a turn's payload, so that a part can be added or recalled before the turn."""

    parts: tuple[Part, ...] = ()


def input_of(parts: Sequence[Part], origin: Origin) -> str:
    text = "".join(p.text + ("" if p.is_cut else "\n") for p in parts if p.text)
    text = text.removesuffix("\n")
    if origin.address.kind == "group" and origin.sender:
        text = with_speaker(origin.sender.name, text)
    context = dict.fromkeys(each for part in parts for each in part.context)
    return "\n\n".join(filter(None, (*context, text)))


def payload_of(
    parts: Sequence[Part], origin: Origin, last: int | None, *, steers: bool
) -> TurnPayload:
    """A `FetchPayload` if there is anything to fetch."""
    whole = tuple(p.message for p in parts if p.message != last and (p.asks or p.text))
    payload = TurnPayload(
        speaks=True, joins=origin.address.on_platform, steers=steers, earlier_parts=whole
    )
    if attachments := tuple(dict.fromkeys(each for p in parts for each in p.attachments)):
        wordless = takewhile(lambda part: not part.has_words, parts)
        return FetchPayload(
            **vars(payload),
            attachments=attachments,
            fetch_with=origin.address.account,
            has_text=any(part.has_words for part in parts),
            before_text=len({each for part in wordless for each in part.attachments}),
        )
    return payload
