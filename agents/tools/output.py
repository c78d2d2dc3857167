"""Cuts long output, and says how to read the rest."""

from agents.files.view import Files
from agents.scopes import CONVERSATIONS
from agents.tools.tool import ToolContext, ToolError

LONGEST = 16_000


def cut(context: ToolContext, text: str, most: int = LONGEST) -> str:
    """Keeps the start and end. The whole goes to a file that only this agent can read."""
    if len(text) <= most:
        return text
    head, tail = text[: most // 2], text[-(most // 2) :]
    try:
        kept = Files(context).keep("output.txt", text.encode(errors="replace"))
        path = f"..{kept.removeprefix(CONVERSATIONS)}"  # from the conversation's folder
        rest = f'read(path="{path}", offset={len(head.encode(errors="replace"))})'
    except ToolError as error:  # the tool has run, so its result must still be given
        rest = f"they could not be kept. {error}"
    note = f"{len(text) - len(head) - len(tail)} characters cut: {rest}"
    return f"{head}\n[{note}]\n{tail}"
