"""Fetches the files that came with a person's answer. Only then does the question end."""

from dataclasses import replace

from agents.tools.tool import ToolContext
from gateway.attachments.fetching import Unpacked, problems_in, unpack_all
from gateway.attachments.whole_files import WholeFiles
from gateway.core.accounts import Accounts
from orchestration import questions
from orchestration.crew import Crew, Work
from orchestration.payloads import FetchPayload, QuestionPayload
from store import outbox, tasks
from store.engine import Store
from store.outbox import Post
from store.sql import Tx
from store.tasks import Task


def begin_fetching_answer(
    accounts: Accounts, whole: WholeFiles, tx: Tx, crew: Crew, question: Task
) -> Work:
    asked = QuestionPayload.of(question)
    files = asked.files
    assert files
    payload = FetchPayload(
        attachments=files.attachments, fetch_with=files.address.account, has_text=True
    )
    # They come from the answer's chat, and go to the folder of the work in question.
    work = (tasks.get(tx, asked.author) if asked.author else None) or question
    origin = replace(work.origin, address=files.address)
    task = replace(question, origin=origin, message=files.message, payload=payload.encode())
    agent = crew.config.by_id.get(asked.agent or work.agent, crew.config.default_agent)

    async def fetch(store: Store) -> None:
        context = ToolContext(crew.config, crew.folder, agent, task, store)
        unpacked, images = await unpack_all(accounts, whole, crew, context)
        await store.run(_end, question, unpacked, images)

    return fetch


def _end(tx: Tx, claim: Task, unpacked: list[Unpacked], images: tuple[str, ...]) -> None:
    question = tasks.held(tx, claim)
    asked = QuestionPayload.of(question)
    if problems := problems_in(unpacked):
        outbox.add(tx, Post(questions.address_of(question), problems), question)
    reasons = "\n".join([asked.reasons, *(each.text for each in unpacked)]).strip()
    questions.end_with(tx, question, replace(asked, reasons=reasons, images=images))
