"""Reads a document, sheet or Base as pages of Markdown."""

from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from channels.feishu.drive import Drive
from channels.feishu.links import Link
from crewgate.errors import InputError

PAGE_CHARACTERS = 12_000
CELLS_PER_CALL = 20_000
_DATE_FIELDS = (5, 1001, 1002)  # a date, and the times of creation and of the last change


@dataclass(frozen=True, slots=True)
class Page:
    text: str
    has_more: bool


class _Line(NamedTuple):
    text: str
    header: str = ""  # its table's, for a page that starts with it


_Lines = AsyncGenerator[_Line]


async def read_page(drive: Drive, link: Link, number: int) -> Page:
    """Fetches no further than that page. Raises `InputError` for what cannot be read."""
    link = await drive.resolve(link)
    if not (reader := {"docx": _document, "sheet": _sheets, "bitable": _base}.get(link.type)):
        raise InputError(f"this wiki page holds a `{link.type}`, which cannot be read.")
    page, size, kept = 1, 0, list[str]()
    async with aclosing(reader(drive, link)) as lines:
        async for line in lines:
            for start in range(0, len(line.text) or 1, PAGE_CHARACTERS):
                piece = line.text[start : start + PAGE_CHARACTERS]
                if size and size + len(piece) > PAGE_CHARACTERS:
                    if page == number:
                        return Page("\n".join(kept), has_more=True)
                    page, size, kept = page + 1, 0, [line.header] if line.header else []
                kept.append(piece)
                size += len(piece) + 1
    if page < number:
        raise InputError(f"the last page is {page}.")
    return Page("\n".join(kept), has_more=False)


async def _document(drive: Drive, link: Link) -> _Lines:
    found = await drive.call(
        "GET", "/docs/v1/content", doc_token=link.token, doc_type="docx", content_type="markdown"
    )
    for line in found.get("content", "").splitlines():
        yield _Line(line)


async def _sheets(drive: Drive, link: Link) -> _Lines:
    listed = await drive.call("GET", f"/sheets/v3/spreadsheets/{link.token}/sheets/query")
    tabs = [tab for tab in listed["sheets"] if not tab.get("hidden")]
    for tab in _chosen(tabs, "sheet_id", link.sheet):
        yield _Line(f"## {tab['title']} (sheet={tab['sheet_id']})\n")
        if not (grid := tab.get("grid_properties")):
            yield _Line("(This tab is not a grid of cells, and cannot be read.)\n")
            continue
        rows, columns, header = grid["row_count"], grid["column_count"], ""
        step = max(CELLS_PER_CALL // columns, 1)
        for first in range(1, rows + 1, step):
            cells = f"{tab['sheet_id']}!A{first}:{_column(columns)}{min(first + step - 1, rows)}"
            found = await drive.call(
                "GET",
                f"/sheets/v2/spreadsheets/{link.token}/values/{cells}",
                valueRenderOption="FormattedValue",
                dateTimeRenderOption="FormattedString",
            )
            texts = [list(map(_text, row)) for row in found["valueRange"].get("values") or ()]
            width = max((n for row in texts for n, cell in enumerate(row, 1) if cell), default=0)
            for row in filter(any, texts):
                if header:
                    yield _Line(_row(row[:width]), header)
                else:
                    yield _Line(header := _header(row[:width]))
        yield _Line("")


async def _base(drive: Drive, link: Link) -> _Lines:
    path = f"/bitable/v1/apps/{link.token}"
    app = (await drive.call("GET", path))["app"]
    zone = ZoneInfo(app.get("time_zone") or "UTC")
    if app.get("is_advanced"):
        yield _Line("(This Base has advanced permissions, so rows and fields may be hidden.)\n")
    tables = [each async for each in drive.items("GET", f"{path}/tables", page_size="100")]
    for table in _chosen(tables, "table_id", link.table):
        yield _Line(f"## {table['name']} (table={table['table_id']})\n")
        below = f"{path}/tables/{table['table_id']}"
        fields = [each async for each in drive.items("GET", f"{below}/fields", page_size="100")]
        yield _Line(header := _header([_text(each["field_name"]) for each in fields]))
        view = {"view_id": link.view} if link.view and link.table else {}
        async for record in drive.items("POST", f"{below}/records/search", view, page_size="500"):
            values = record.get("fields") or {}
            cells = (_field(values.get(each["field_name"]), each["type"], zone) for each in fields)
            yield _Line(_row(cells), header)
        yield _Line("")


def _chosen(parts: list[dict[str, Any]], key: str, wanted: str) -> list[dict[str, Any]]:
    chosen = [each for each in parts if wanted in ("", each[key])]
    if wanted and not chosen:
        raise InputError(f"it shows no sheet or table `{wanted}`. Try the link without its query.")
    return chosen


def _column(number: int) -> str:
    before, letter = divmod(number - 1, 26)
    return (_column(before) if before else "") + chr(ord("A") + letter)


def _field(value: Any, kind: int, zone: ZoneInfo) -> str:
    if isinstance(value, dict) and "value" in value:  # a formula or lookup, with its result's type
        return ", ".join(_field(each, value.get("type", 0), zone) for each in value["value"] or ())
    if kind in _DATE_FIELDS and isinstance(value, int | float):
        return f"{datetime.fromtimestamp(value / 1000, zone):%Y-%m-%d %H:%M}"
    return _text(value)


def _text(value: Any) -> str:
    """A cell's value, on one line."""
    if isinstance(value, list):
        are_runs = all(isinstance(each, dict) and "text" in each for each in value)
        return ("" if are_runs else ", ").join(map(_text, value))
    if isinstance(value, dict):
        keys = ("text", "name", "full_address", "link_record_ids", "values", "type")
        text = _text(next(filter(None, map(value.get, keys)), None))
        return f"[{text}]({_text(value['link'])})" if value.get("link") else text
    return "" if value is None else "<br>".join(str(value).replace("|", r"\|").splitlines())


def _row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _header(cells: list[str]) -> str:
    return f"{_row(cells)}\n{_row(['---'] * len(cells))}"
