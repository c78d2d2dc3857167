"""Keeps what a local chat had been shown of a reply when its turn was stopped."""

import json
import re
from contextlib import suppress

from crewgate.message import LOCAL
from crewgate.phrases import Phrase
from orchestration.crew import Crew
from orchestration.wait_notices import WAIT_SLOT
from store import tasks, transcript
from store.engine import Store, StoreUnavailable
from store.sql import Tx
from store.tasks import Task

_STOPPED = Phrase("*Stopped before it was finished.*", "*尚未写完，已停止。*")


async def keep_if_stopped(store: Store, crew: Crew, task: Task, written: str) -> None:
    """A turn is also cancelled by a shutdown, and is then written anew."""
    if written.strip() and task.origin.address.channel == LOCAL:
        with suppress(StoreUnavailable):
            await store.run(_keep, crew, task, written)


def _keep(tx: Tx, crew: Crew, task: Task, written: str) -> None:
    """As a notice, which no agent reads, and in a slot that no program takes for an answer."""
    if not (ended := tasks.get(tx, task.id)) or ended.state != "stopped":
        return
    fences = re.findall(r"^( *`{3,})", written, re.MULTILINE)
    closing = f"\n{fences[-1]}" if len(fences) % 2 else ""  # or the mark would be set as code
    transcript.add(
        tx,
        task.room,
        "notice",
        f"{written.rstrip()}{closing}\n\n{crew.say(_STOPPED)}",
        author=task.agent,
        name=crew.config.label_of(task.agent),
        request=task.request,
        task=task.id,
        extras=json.dumps({"slot": f"{WAIT_SLOT}{tasks.new_id()}"}),
    )
