"""Fetches what came with a message into the conversation's folder, then becomes the turn."""

import asyncio
import errno
import itertools
import mimetypes
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import PurePath
from subprocess import TimeoutExpired
from typing import IO

from agents import documents
from agents.files.encodings import SAMPLE, encoding_of, start_of_text
from agents.media import keep_picture
from agents.models.images import MAX_PARTS
from agents.pictures import BadPicture, image_suffix, parts_of
from agents.scopes import INBOX, receive
from agents.tools.tool import ToolContext
from channels.protocol import MEGABYTE, Fetched, Fetcher
from crewgate.errors import DeliveryError, RetryLater
from crewgate.folders import stored_path
from crewgate.message import LOCAL, Attachment
from crewgate.phrases import Phrase
from gateway.attachments.whole_files import WholeFiles
from gateway.core.accounts import Accounts
from gateway.core.labels import attachment_label
from orchestration.crew import Crew, Work
from orchestration.failures import notify
from orchestration.payloads import FetchPayload
from orchestration.turn_input import with_speaker
from store import tasks
from store.engine import Store
from store.sql import Tx
from store.tasks import Task

LARGEST_FILE = 50 * MEGABYTE
MAX_FILES = 40  # of one turn, with those in what it quotes or forwards
MAX_SCANNED_PAGES = 10
_FETCH_ATTEMPTS = 4
_LONGEST_SHOWN = 8000

_UNREAD = Phrase("I could not read `{name}`: {why}", "无法读取 `{name}`：{why}")
_UNSUPPORTED = Phrase("I take text, images, files and voice.", "我只能处理文字、图片、文件和语音。")
_TOO_LARGE = Phrase("it is larger than {most} MB.", "超过了 {most} MB。")
_TOO_MANY_PIXELS = Phrase(
    "it has too many pixels. Please send a smaller one.", "像素过多。请发送小一些的图片。"
)
_DAMAGED = Phrase("the picture is damaged.", "图片已损坏。")
_NO_ROOM = Phrase("the gateway's disk is full.", "网关的磁盘已满。")
_NO_TRANSCRIBER = Phrase(
    "voice needs a model under `services.transcription`. Please type it instead.",
    "语音需要在 `services.transcription` 中配置模型。请改用文字。",
)
_NO_SPEECH = Phrase("it could not be transcribed.", "未能转写。")
_NO_EXTRA = Phrase(
    "PDF and Office files need the `documents` extra of crewgate.",
    "读取 PDF 和 Office 文件需要安装 crewgate 的 `documents` 扩展。",
)
_TOO_SLOW = Phrase(
    "converting it took more than {seconds} s. Please send a part of it.",
    "转换超过了 {seconds} 秒。请只发送其中一部分。",
)
_NO_TEXT = Phrase("it is damaged, locked, or holds no text.", "文件已损坏、被加密或不含文字。")
_NO_QUOTE = Phrase(
    "I could not read the message that you replied to: {why}", "无法读取你回复的消息：{why}"
)
_TOO_MANY_FILES = Phrase(
    "I take {most} attachments at a time, and left out the last {count}.",
    "一次最多处理 {most} 个附件，最后 {count} 个已略过。",
)
_TOO_MANY_PICTURES = Phrase(
    "I can look at {most} pictures at a time, and left out the last {count}.",
    "一次最多查看 {most} 张图片，最后 {count} 张已略过。",
)
_TOO_MANY_PAGES = Phrase(
    "`{name}` has {count} scanned pages. I look at only the first {most}.",
    "`{name}` 有 {count} 页扫描件，我只查看前 {most} 页。",
)


class Unreadable(Exception):
    """Says why, to the person who sent it."""


@dataclass(frozen=True, slots=True)
class Unpacked:
    text: str  # for the agent
    images: tuple[str, ...] = ()
    problem: str = ""  # for the person
    failed: bool = False
    comes_first: bool = False  # before the message's text


def begin_fetching_attachments(
    accounts: Accounts, whole: WholeFiles, tx: Tx, crew: Crew, task: Task
) -> Work | None:
    if task.agent not in crew.config.by_id:
        return tasks.reassign(tx, task, task.agent)
    return partial(_prepare_turn, accounts, whole, crew, task)


async def _prepare_turn(
    accounts: Accounts, whole: WholeFiles, crew: Crew, task: Task, store: Store
) -> None:
    context = ToolContext(crew.config, crew.folder, crew.config.by_id[task.agent], task, store)
    unpacked, images = await unpack_all(accounts, whole, crew, context)
    await store.run(_hand_over, task, unpacked, images)


async def unpack_all(
    accounts: Accounts, whole: WholeFiles, crew: Crew, context: ToolContext
) -> tuple[list[Unpacked], tuple[str, ...]]:
    """What its task's `FetchPayload` lists, and the pictures to show."""
    payload, numbers, unpacked = FetchPayload.of(context.task), itertools.count(1), list[Unpacked]()
    for place, attachment in enumerate(payload.attachments):
        first = attachment.kind == "quote" or (payload.has_text and place < payload.before_text)
        found = await _unpack(accounts, whole, crew, context, attachment, numbers)
        unpacked += (replace(each, comes_first=first) for each in found)
    unpacked.sort(key=lambda each: not each.comes_first)  # images go in the order of their names
    if (count := next(numbers) - 1 - MAX_FILES) > 0:
        problem = crew.say(_TOO_MANY_FILES, most=MAX_FILES, count=count)
        unpacked.append(Unpacked(f"[The last {count} attachment(s) were left out]", (), problem))
    images = [image for each in unpacked for image in each.images]
    parts = itertools.accumulate(len(parts_of(stored_path(crew.folder, i))) for i in images)
    shown = images[: sum(total <= MAX_PARTS for total in parts)]
    if count := len(images) - len(shown):
        problem = crew.say(_TOO_MANY_PICTURES, most=len(shown), count=count)
        unpacked.append(Unpacked(f"[The last {count} image(s) are not shown]", (), problem))
    return unpacked, tuple(shown)


def problems_in(unpacked: list[Unpacked]) -> str:
    return "\n\n".join(dict.fromkeys(each.problem for each in unpacked if each.problem))


async def _unpack(
    accounts: Accounts,
    whole: WholeFiles,
    crew: Crew,
    context: ToolContext,
    attachment: Attachment,
    numbers: Iterator[int],
) -> list[Unpacked]:
    """One attachment, and then the files in it if it is a quoted or forwarded message."""
    if (number := next(numbers)) > MAX_FILES:
        return []
    is_quoted, inner = attachment.kind == "quote", list[Attachment]()
    try:
        fetched = await _fetch(accounts, crew, context.task, attachment)
        with fetched.open() as file:
            unpacked = [await _read(whole, crew, context, attachment, fetched, file, number)]
        inner += fetched.attachments
    except (Unreadable, OSError) as error:
        if isinstance(error, OSError) and error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        why = error if isinstance(error, Unreadable) else crew.say(_NO_ROOM)
        name = _safe_name(attachment_label(crew, attachment))
        problem = crew.say(_NO_QUOTE if is_quoted else _UNREAD, name=name, why=why)
        what = "The message replied to" if is_quoted else f"{name} was attached but"
        unpacked = [Unpacked(f"[{what} could not be read]", problem=problem, failed=True)]
    for each in inner:
        each = replace(each, account=attachment.account)
        unpacked += await _unpack(accounts, whole, crew, context, each, numbers)
    return unpacked


def _hand_over(tx: Tx, claim: Task, unpacked: list[Unpacked], images: tuple[str, ...]) -> None:
    task = tasks.held(tx, claim)
    payload = FetchPayload.of(task)
    if problems := problems_in(unpacked):
        notice = notify(tx, task, problems)
        if all(each.failed for each in unpacked) and not payload.has_text:
            tasks.end(tx, task, "done", problems, notice)
            return
    before = [each.text for each in unpacked if each.comes_first]
    after = [each.text for each in unpacked if not each.comes_first]
    task.input = "\n".join([*before, task.input, *after]).strip()
    replace(payload, images=images).put_in(task)
    tasks.reassign(tx, task, task.agent)


async def _fetch(accounts: Accounts, crew: Crew, task: Task, attachment: Attachment) -> Fetched:
    address = task.origin.address
    _refuse_if_too_large(crew, attachment.size)
    if address.channel == LOCAL:  # an upload that the gateway itself has saved
        upload = stored_path(crew.folder, attachment.ref)
        return Fetched(file=upload.open("rb"))
    account = attachment.account or FetchPayload.of(task).fetch_with
    channel = accounts.channel(address.channel, account)
    if attachment.kind == "other" or not isinstance(channel, Fetcher):
        raise Unreadable(crew.say(_UNSUPPORTED))
    try:
        return await channel.fetch(address, attachment)
    except DeliveryError as error:
        if error.outcome in ("retry", "uncertain") and task.attempts < _FETCH_ATTEMPTS:
            raise RetryLater(error.reason, error.wait) from None
        raise Unreadable(crew.say(error.reason)) from None


def _refuse_if_too_large(crew: Crew, size: int) -> None:
    if size > LARGEST_FILE:
        raise Unreadable(crew.say(_TOO_LARGE, most=LARGEST_FILE // MEGABYTE))


async def _read(
    whole: WholeFiles,
    crew: Crew,
    context: ToolContext,
    attachment: Attachment,
    fetched: Fetched,
    file: IO[bytes],
    number: int,
) -> Unpacked:
    start = await asyncio.to_thread(file.read, SAMPLE + 1)  # one more shows that it goes on
    _refuse_if_too_large(crew, size := file.seek(0, os.SEEK_END))
    if attachment.kind in ("quote", "forward") and not size:
        heading = "[In reply to]" if attachment.kind == "quote" else "[Forwarded]"
        return Unpacked(with_speaker(heading, fetched.text[: 4 * _LONGEST_SHOWN]))
    name = _safe_name(attachment.name or fetched.name or attachment.kind)
    picture = image_suffix(start)
    if not PurePath(name).suffix:
        media_type = (fetched.media_type or attachment.media_type).partition(";")[0]
        name += picture or mimetypes.guess_extension(media_type) or ""
    if attachment.kind == "voice":
        heard = await whole.use("voice", file, partial(_transcribe, crew, context, name))
        return Unpacked(with_speaker("[Voice message]", heard))
    saved = f"{context.task.message}-{number}-{name}"
    path = f"{INBOX}/{saved}"
    await asyncio.to_thread(receive, context.home, saved, file)
    if picture:
        try:
            kept = await whole.use("picture", file, partial(keep_picture, context))
            return Unpacked(f"[Image: {path}]", (kept,))
        except BadPicture as bad:
            raise Unreadable(crew.say(_TOO_MANY_PIXELS if bad.too_large else _DAMAGED)) from None
    if PurePath(name).suffix.lower() in documents.SUFFIXES:
        return await whole.use(
            "document", file, partial(_read_document, crew, context, name, saved)
        )
    encoding = await asyncio.to_thread(encoding_of, start)
    if (text := start_of_text(start, encoding, _LONGEST_SHOWN)) is None:
        return Unpacked(f"[File: {path}, {size} bytes, not text]")
    read_as = "" if encoding == "utf-8" else f", read as {encoding}"  # a guess can be wrong
    return Unpacked(_file_text(path + read_as, text))


def _file_text(path: str, text: str) -> str:
    rest = "; only its start is shown" if len(text) > _LONGEST_SHOWN else ""
    return with_speaker(f"[File: {path}{rest}]", text[:_LONGEST_SHOWN])


async def _transcribe(crew: Crew, context: ToolContext, name: str, data: bytes) -> str:
    from openai import OpenAIError

    if (service := crew.config.services.transcription) is None:
        raise Unreadable(crew.say(_NO_TRANSCRIBER))
    name = f"{PurePath(name).stem}.ogg" if data.startswith(b"OggS") else name  # .opus is refused
    longest = len(data) / 1000  # no speech codec goes below 8 kbit/s
    meter = crew.models.metered(
        context.store, context.task, service.model, purpose="transcription", audio_seconds=longest
    )
    try:
        async with meter:
            transcriptions = crew.models.client(service.model).audio.transcriptions
            heard = await transcriptions.create(
                model=service.model.partition("/")[2], file=(name, data)
            )
    except OpenAIError:
        raise Unreadable(crew.say(_NO_SPEECH)) from None
    if not heard.text.strip():
        raise Unreadable(crew.say(_NO_SPEECH))
    return str(heard.text)


async def _read_document(
    crew: Crew, context: ToolContext, name: str, saved: str, data: bytes
) -> Unpacked:
    if not documents.has_extra():
        raise Unreadable(crew.say(_NO_EXTRA))
    suffix, path = PurePath(name).suffix.lower(), f"{INBOX}/{saved}"
    try:
        text, scans = await asyncio.gather(
            documents.as_markdown(suffix, data),
            documents.scanned_pages(suffix, data, MAX_SCANNED_PAGES),
        )
    except TimeoutExpired:
        raise Unreadable(crew.say(_TOO_SLOW, seconds=f"{documents.SECONDS:g}")) from None
    if not (text or scans):
        raise Unreadable(crew.say(_NO_TEXT))
    lines, problem = [], ""
    if text:
        await asyncio.to_thread(receive, context.home, f"{saved}.md", text.encode())
        lines.append(_file_text(f"{path}, as text in {path}.md", text))
    if drawn := {page: picture for page, picture in scans.items() if picture}:
        lines.append(f"[Scanned pages of {path}, as images: {', '.join(map(str, drawn))}]")
    if unseen := len(scans) - len(drawn):
        lines.append(f"[Its other {unseen} scanned page(s) are not shown]")
        problem = crew.say(_TOO_MANY_PAGES, name=name, count=len(scans), most=len(drawn))
    images = [await keep_picture(context, picture) for picture in drawn.values()]
    return Unpacked("\n".join(lines), tuple(images), problem)


def _safe_name(name: str) -> str:
    return re.sub(r"[^\w.-]+", "_", re.split(r"[/\\]", name)[-1])[-60:].lstrip(".") or "file"
