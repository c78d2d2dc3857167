"""Chat commands. They run in the commit that accepts them, so no queue holds them up.

Each module here exports its own as COMMANDS.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from crewgate.phrases import Phrase
from gateway.core.intake.arrivals import Arrival
from gateway.discovery import exported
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


@cache
def all_commands() -> dict[str, Command]:
    return {each.name: each for commands in exported(__name__, "COMMANDS") for each in commands}


def parse_command(text: str) -> tuple[Command, str] | None:
    """Any other `/word` is ordinary text, such as a path."""
    text = visible(text).strip()
    if (match := _COMMAND.match(text)) and (command := all_commands().get(fold(match[1]))):
        return command, text[match.end() :].lstrip()
    return None
