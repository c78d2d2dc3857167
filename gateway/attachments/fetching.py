"""Fetches what came with a message into the conversation's folder, then becomes the turn."""

import asyncio
import codecs
import errno
import mimetypes
import re
from dataclasses import dataclass, replace
from functools import partial
from pathlib import PurePath
from subprocess import TimeoutExpired

from agents import documents
from agents.media import keep_picture
from agents.pictures import BadPicture, image_suffix
from agents.scopes import INBOX, receive
from agents.tools.tool import ToolContext
from channels.protocol import MEGABYTE, Fetched, Fetcher
from crewgate.errors import DeliveryError, RetryLater
from crewgate.folders import stored_path
from crewgate.message import LOCAL, Attachment
from crewgate.phrases import Phrase
from gateway.core.accounts import Accounts
from orchestration.crew import Crew, Work
from orchestration.failures import notify
from orchestration.payloads import FetchPayload
from orchestration.turn_input import with_speaker
from store import tasks
from store.engine import Store
from store.sql import Tx
from store.tasks import Task

LARGEST_FILE = 50 * MEGABYTE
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


class Unreadable(Exception):
    """Says why, to the person who sent it."""


@dataclass(frozen=True, slots=True)
class Unpacked:
    text: str  # for the agent
    image: str = ""
    problem: str = ""  # for the person


def begin_fetching_attachments(accounts: Accounts, tx: Tx, crew: Crew, task: Task) -> Work | None:
    if task.agent not in crew.config.by_id:
        return tasks.reassign(tx, task, task.agent)
    return partial(_unpack_all, accounts, crew, task)


async def _unpack_all(accounts: Accounts, crew: Crew, task: Task, store: Store) -> None:
    context = ToolContext(crew.config, crew.folder, crew.config.by_id[task.agent], task, store)
    unpacked = []
    for number, attachment in enumerate(FetchPayload.of(task).attachments, 1):
        try:
            fetched = await _fetch(accounts, crew, task, attachment)
            unpacked.append(await _read(crew, context, attachment, fetched, number))
        except (Unreadable, OSError) as error:
            if isinstance(error, OSError) and error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            why = error if isinstance(error, Unreadable) else crew.say(_NO_ROOM)
            name = _safe_name(attachment.name or attachment.kind)
            problem = "" if attachment.kind == "quote" else crew.say(_UNREAD, name=name, why=why)
            unpacked.append(
                Unpacked(f"[{name} was attached but could not be read]", problem=problem)
            )
    await store.run(_hand_over, task, unpacked)


def _hand_over(tx: Tx, claim: Task, unpacked: list[Unpacked]) -> None:
    task = tasks.held(tx, claim)
    payload = FetchPayload.of(task)
    if problems := "\n\n".join(each.problem for each in unpacked if each.problem):
        notice = notify(tx, task, problems)
        if all(each.problem for each in unpacked) and not payload.has_text:
            tasks.end(tx, task, "done", problems, notice)
            return
    quoted: list[str] = []
    attached: list[str] = []
    for attachment, each in zip(payload.attachments, unpacked, strict=True):
        (quoted if attachment.kind == "quote" else attached).append(each.text)
    task.input = "\n".join([*quoted, task.input, *attached]).strip()
    replace(payload, images=tuple(each.image for each in unpacked if each.image)).put_in(task)
    tasks.reassign(tx, task, task.agent)


async def _fetch(accounts: Accounts, crew: Crew, task: Task, attachment: Attachment) -> Fetched:
    address = task.origin.address
    too_large = Unreadable(crew.say(_TOO_LARGE, most=LARGEST_FILE // MEGABYTE))
    if attachment.size > LARGEST_FILE:
        raise too_large
    if address.channel == LOCAL:  # an upload that the gateway itself has saved
        upload = stored_path(crew.folder, attachment.ref)
        return Fetched(await asyncio.to_thread(upload.read_bytes))
    channel = accounts.channel(address.channel, FetchPayload.of(task).fetch_with)
    if attachment.kind == "other" or not isinstance(channel, Fetcher):
        raise Unreadable(crew.say(_UNSUPPORTED))
    try:
        fetched = await channel.fetch(address, attachment)
    except DeliveryError as error:
        if error.outcome in ("retry", "uncertain") and task.attempts < _FETCH_ATTEMPTS:
            raise RetryLater(error.reason, error.wait) from None
        raise Unreadable(crew.say(error.reason)) from None
    if len(fetched.data) > LARGEST_FILE:
        raise too_large
    return fetched


async def _read(
    crew: Crew, context: ToolContext, attachment: Attachment, fetched: Fetched, number: int
) -> Unpacked:
    if attachment.kind in ("quote", "forward") and not fetched.data:
        heading = "[In reply to]" if attachment.kind == "quote" else "[Forwarded]"
        return Unpacked(with_speaker(heading, fetched.text[: 4 * _LONGEST_SHOWN]))
    data, name = fetched.data, _safe_name(attachment.name or fetched.name or attachment.kind)
    picture = image_suffix(data)
    if not PurePath(name).suffix:
        media_type = (fetched.media_type or attachment.media_type).partition(";")[0]
        name += picture or mimetypes.guess_extension(media_type) or ""
    quotes_voice = attachment.kind == "quote" and fetched.media_type == "audio/ogg"
    if attachment.kind == "voice" or quotes_voice:
        return Unpacked(
            with_speaker("[Voice message]", await _transcribe(crew, context, name, data))
        )
    saved = f"{context.task.message}-{number}-{name}"
    path = f"{INBOX}/{saved}"
    await asyncio.to_thread(receive, context.home, saved, data)
    if picture:
        try:
            return Unpacked(f"[Image: {path}]", image=await keep_picture(context, data))
        except BadPicture as bad:
            raise Unreadable(crew.say(_TOO_MANY_PIXELS if bad.too_large else _DAMAGED)) from None
    if PurePath(name).suffix.lower() in documents.SUFFIXES:
        text = await _document_text(crew, name, data)
        await asyncio.to_thread(receive, context.home, f"{saved}.md", text.encode())
        path = f"{path}, as text in {path}.md"
    else:
        decoder = codecs.getincrementaldecoder("utf-8-sig")("replace")
        text = decoder.decode(data[: 4 * _LONGEST_SHOWN])  # the cut may split a character
        if "\0" in text or text.count("\ufffd") > len(text) / 100:
            return Unpacked(f"[File: {path}, {len(data)} bytes, not UTF-8 text]")
    rest = "; only its start is shown" if len(text) > _LONGEST_SHOWN else ""
    return Unpacked(with_speaker(f"[File: {path}{rest}]", text[:_LONGEST_SHOWN]))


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


async def _document_text(crew: Crew, name: str, data: bytes) -> str:
    if not documents.has_extra():
        raise Unreadable(crew.say(_NO_EXTRA))
    try:
        text = await documents.as_markdown(PurePath(name).suffix.lower(), data)
    except TimeoutExpired:
        raise Unreadable(crew.say(_TOO_SLOW, seconds=f"{documents.SECONDS:g}")) from None
    if not text:
        raise Unreadable(crew.say(_NO_TEXT))
    return text


def _safe_name(name: str) -> str:
    return re.sub(r"[^\w.-]+", "_", re.split(r"[/\\]", name)[-1])[-60:].lstrip(".") or "file"
