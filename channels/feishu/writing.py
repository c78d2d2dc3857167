"""The steps that make a document from Markdown. Each can be taken up again after a crash."""

import hashlib
import uuid
from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import quote

from channels.feishu.drive import Drive
from channels.feishu.links import Link
from crewgate.errors import InputError

BLOCKS_PER_CALL = 1000
_DOCUMENTS = "/docx/v1/documents"
_MEMBER_TYPES = {"on_": "unionid", "ou_": "openid", "oc_": "openchat"}
_TEXT = 2

Block = dict[str, Any]
Tree = list[Block]  # a block at the top of the document, then all that lie within it


async def convert(bot: Drive, markdown: str) -> list[Tree]:
    """In the document's order, which is not that of Feishu's list of blocks."""
    body = {"content_type": "markdown", "content": markdown}
    found = await bot.call("POST", f"{_DOCUMENTS}/blocks/convert", body)
    blocks = {each["block_id"]: each for each in found.get("blocks") or ()}
    for block in blocks.values():
        block.pop("parent_id", None)
        block.get("table", {}).get("property", {}).pop("merge_info", None)  # it is read-only
    for image in found.get("block_id_to_image_urls") or ():  # its block would stay empty
        url, key = image["image_url"], image["block_id"]
        run = {"content": url, "text_element_style": {"link": {"url": quote(url, safe="")}}}
        text = {"elements": [{"text_run": run}]}
        blocks[key] = {"block_id": key, "block_type": _TEXT, "text": text}
    tops = (blocks[key] for key in found.get("first_level_block_ids") or ())
    trees = [tree for top in tops for tree in _split(top, blocks)]
    if any(len(tree) > BLOCKS_PER_CALL for tree in trees):
        raise InputError(f"one list item or quote holds over {BLOCKS_PER_CALL} blocks. Split it.")
    return trees


def _tree(top: Block, blocks: Mapping[str, Block]) -> Tree:
    tree = [top]
    for block in tree:
        tree += (blocks[key] for key in block.get("children") or ())
    return tree


def _split(top: Block, blocks: Mapping[str, Block]) -> Iterator[Tree]:
    """A table that is too large for one call becomes several, each with the header."""
    if len(whole := _tree(top, blocks)) <= BLOCKS_PER_CALL or "table" not in top:
        yield whole
        return
    shape, cells = top["table"]["property"], top["children"]
    width = shape["column_size"]
    header, *rows = (cells[start : start + width] for start in range(0, len(cells), width))

    def size(row: list[str]) -> int:
        return sum(len(_tree(blocks[key], blocks)) for key in row)

    room = BLOCKS_PER_CALL - 1 - size(header)
    for part in _batches([size(row) for row in rows], room):
        kept = header + [key for row in rows[part] for key in row]
        table = {"property": shape | {"row_size": len(kept) // width}}
        yield _tree(top | {"children": kept, "table": table}, blocks)


def _batches(sizes: Sequence[int], most: int, start: int = 0) -> Iterator[slice]:
    total = 0
    for index in range(start, len(sizes)):
        if total and total + sizes[index] > most:
            yield slice(start, index)
            start, total = index, 0
        total += sizes[index]
    if total:
        yield slice(start, len(sizes))


async def create(bot: Drive, title: str) -> str:
    made = await bot.call("POST", _DOCUMENTS, {"title": title}, once=True)
    return str(made["document"]["document_id"])


async def find(bot: Drive, title: str) -> str:
    """The id of the bot's own recent document with this title, or ""."""
    newest = await bot.call(
        "GET", "/drive/v1/files", order_by="CreatedTime", direction="DESC", page_size="200"
    )
    return next((each["token"] for each in newest.get("files") or () if each["name"] == title), "")


async def close_link(bot: Drive, document: str) -> None:
    """An organisation's default may open each new document to all its people."""
    path = f"/drive/v2/permissions/{document}/public"
    await bot.call("PATCH", path, {"link_share_entity": "closed"}, type="docx")


async def fill(bot: Drive, document: str, trees: Sequence[Tree], *, resumed: bool) -> None:
    path, done = f"{_DOCUMENTS}/{document}/blocks/{document}", 0
    if resumed:
        done = len([each async for each in bot.items("GET", f"{path}/children", page_size="500")])
    for part in _batches([len(tree) for tree in trees], BLOCKS_PER_CALL, done):
        body = {
            "index": part.start,
            "children_id": [tree[0]["block_id"] for tree in trees[part]],
            "descendants": [block for tree in trees[part] for block in tree],
        }
        digest = hashlib.sha256(f"{document}:{part.start}".encode()).digest()
        key = str(uuid.UUID(bytes=digest[:16], version=4))
        await bot.call("POST", f"{path}/descendant", body, once=True, client_token=key)


async def rename(bot: Drive, document: str, title: str) -> None:
    """A document's title is the text of its root block."""
    body = {"update_text_elements": {"elements": [{"text_run": {"content": title}}]}}
    await bot.call("PATCH", f"{_DOCUMENTS}/{document}/blocks/{document}", body)


async def share(bot: Drive, document: str, member: str, right: str) -> None:
    kind = _MEMBER_TYPES.get(member[:3], "userid")
    body = {"member_type": kind, "member_id": member, "perm": right}
    await bot.call("POST", f"/drive/v1/permissions/{document}/members", body, type="docx")


async def url_of(bot: Drive, document: str) -> str:
    return str((await bot.meta(Link("docx", document)))["url"])
