"""Chat commands. They run in the commit that accepts them, so no queue holds them up."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from crewgate.phrases import Phrase
from gateway.core.intake.arrivals import Arrival
from routing.words import fold, visible
from store.sql import Tx

# The name ends at a space or at a sentence's punctuation; "/help.md" and "/status页面" go on.
_COMMAND = re.compile(r"[/／](\w++)(?:[.,:!?]*+(?!\S)|[。，：！？]++)")


@dataclass(frozen=True)
class Command:
    name: str
    help: Phrase
    run: Callable[[Tx, Arrival, str], str]  # takes the rest of the line; returns Markdown or ""
    for_strangers: bool = False


def parse_command(text: str, commands: Mapping[str, Command]) -> tuple[Command, str] | None:
    """Any other `/word` is ordinary text, such as a path."""
    text = visible(text).strip()
    if (match := _COMMAND.match(text)) and (command := commands.get(fold(match[1]))):
        return command, text[match.end() :].lstrip()
    return None
