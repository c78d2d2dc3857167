"""What a program is told next: the part of the journal that its session does not hold yet."""

import base64
import json
import mimetypes
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from acp import schema

from agents.compaction import excerpt
from agents.files.view import Files
from agents.journal import Journal
from agents.models.images import images_to_send
from agents.models.messages import clipped
from agents.repos.places import REPOS
from agents.tools.tool import ToolContext, ToolError
from store.coding_sessions import CodingSession
from store.journal_entries import (
    ApprovedEntry,
    Entry,
    InputEntry,
    ResponseEntry,
    ResultEntry,
    SummaryEntry,
    TextEntry,
    of_type,
)

RULES = (
    "You work in a sandbox, for a team in a chat, which gets only your last message of each turn. "
    "The team's tools are on the MCP server `crewgate`."
)

_LONGEST_RECORD = 24_000  # bytes
_GUIDE_FILES = ("AGENTS.md", "CLAUDE.md")  # the first that a repository has
_LONGEST_GUIDE = 24_000
_GUIDE = "[{name}, for work in that repository]\n{text}\n[End of {name}]"
_INSTRUCTIONS = "[Your instructions, which replace any earlier ones from crewgate]\n{text}\n[End]"
_EARLIER = "[Earlier in this conversation. It is a record, not a request]\n{record}\n[End]"
_CUT_OFF = (
    "[Your work was cut off by a restart or a failure, and whatever you had running was ended. "
    "Check what took effect before you repeat anything. You were working on this:]\n{request}"
)
_APPROVED = (
    "[A person has approved your call {call}. It has not run yet: make exactly this call again.]"
)
_RESULT = "[Your call {call} has this outcome, whatever you saw before:]\n{text}"
_GO_ON = "[Go on with the work.]"


def repository_guides(context: ToolContext) -> str:
    """Programs are kept from a repository's settings files, and that hides its guide too."""
    files, guides = Files(context), []
    for repo in context.agent.repos:
        for name in (f"{REPOS}/{repo}/{each}" for each in _GUIDE_FILES):
            with suppress(ToolError):
                text = clipped(files.read(name).decode(errors="replace").strip(), _LONGEST_GUIDE)
                guides.append(_GUIDE.format(name=name, text=text))
                break
    return "\n\n".join(guides)


def untold(journal: Journal, session: CodingSession) -> list[Entry]:
    """A summary is news only to a new session."""
    later = (entry for entry in journal.entries if entry.id > session.told)
    return [entry for entry in later if not (session.told and isinstance(entry, SummaryEntry))]


def prompt_text(journal: Journal, session: CodingSession, instructions: str) -> str:
    """It starts with a bracket, so no message is taken for one of the program's own /commands."""
    entries, this_turn = untold(journal, session), journal.this_turn()
    own = [e for e in entries if (e.task, e.turn) == (journal.task.id, journal.task.turn)]
    earlier = [e for e in entries if (e.task, e.turn) != (journal.task.id, journal.task.turn)]
    parts = [_INSTRUCTIONS.format(text=instructions)] if instructions else []
    if record := excerpt(earlier, _LONGEST_RECORD):
        parts.append(_EARLIER.format(record=record))
    opening = next(iter(of_type(InputEntry, this_turn)), None)
    is_under_way = not (opening and opening.id > session.told)
    if is_under_way and session.is_cut_off:
        request = opening.text[opening.preface :].strip() if opening else journal.task.input
        parts.append(_CUT_OFF.format(request=clipped(request, 4000)))
    parts += _news(own, this_turn)
    if not own or not isinstance(own[-1], TextEntry) or isinstance(own[-1], ResultEntry):
        parts.append(_GO_ON)
    return "\n\n".join(parts).encode(errors="replace").decode()


def _news(entries: Sequence[Entry], turn: Sequence[Entry]) -> Iterator[str]:
    calls = {c.key: c for entry in of_type(ResponseEntry, turn) for c in entry.tool_calls()}
    finished = {entry.call for entry in of_type(ResultEntry, turn)}

    def named(key: str, most: int) -> str:
        if not (call := calls.get(key)):
            return key
        return f"`{call.name}` {clipped(json.dumps(call.arguments, ensure_ascii=False), most)}"

    for entry in entries:
        if isinstance(entry, ResultEntry):
            yield _RESULT.format(call=named(entry.call, 500), text=entry.text)
        elif isinstance(entry, ApprovedEntry) and entry.call not in finished:
            yield _APPROVED.format(call=named(entry.call, 20_000))
        elif isinstance(entry, TextEntry):
            yield entry.text


async def prompt_images(entries: Sequence[Entry], folder: Path) -> list[schema.ImageContentBlock]:
    return [
        schema.ImageContentBlock(
            type="image",
            data=base64.b64encode(each.file.read_bytes()).decode(),
            mime_type=mimetypes.guess_type(each.file)[0] or "image/png",
        )
        for each in await images_to_send(entries, folder)
    ]
