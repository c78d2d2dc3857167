"""Runs one tool call, and puts its result in the journal."""

from typing import Any, Literal

import structlog

from agents.journal import Journal
from agents.tools.tool import Commit, Result, Tool, ToolContext, ToolError, ToolOutput
from crewgate.errors import RetryLater, TaskFailed
from store.journal_entries import ResultEntry, StartedEntry
from store.lanes import Superseded
from store.sql import Tx

log = structlog.get_logger()

ERROR = "Error: "  # starts the text of a failed call's result
INTERRUPTED = (
    "Interrupted: this call was cut off, and may or may not have taken effect. "
    "Check before you repeat it."
)
SKIPPED = "Not run: a new message came first. Read it, and call again if this is still wanted."


async def run_tool(
    context: ToolContext, journal: Journal, key: str, tool: Tool, arguments: dict[str, Any]
) -> Result | ToolError:
    if not tool.repeatable:
        journal.add(StartedEntry(key))
        await journal.flush()
    try:
        return await tool.run(context, arguments)
    except ToolError as error:
        return error
    except (Superseded, TaskFailed, RetryLater):
        raise
    except Exception as error:
        log.exception("tool failed", tool=tool.name)
        return ToolError(f"the tool failed ({type(error).__name__}).")


async def record_result(
    journal: Journal,
    key: str,
    result: str | ToolOutput | Commit | ToolError,
    status: Literal["done", "cut_off", "skipped"] = "done",
) -> ResultEntry:
    def write(tx: Tx) -> ResultEntry:
        entry = ResultEntry("", call=key, status=status)
        try:
            output = result.change(tx) if isinstance(result, Commit) else result
        except ToolError as error:
            output = error
        if isinstance(output, ToolError):
            output, entry.status = f"{ERROR}{output}", "failed"
        elif isinstance(output, ToolOutput):
            entry.images, entry.waited, output = output.images, output.waited, output.text
        entry.text = output.encode(errors="replace").decode()  # a file name not in UTF-8
        journal.write(tx, entry)
        return entry

    journal.entries.append(entry := await journal.commit(write))
    return entry
