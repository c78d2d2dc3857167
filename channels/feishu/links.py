"""Links to documents, wiki pages, sheets and Bases."""

import re
from dataclasses import dataclass
from urllib.parse import parse_qs

_LINK = re.compile(
    r"https?://[^/\s]+/(docx|wiki|sheets|base)/([A-Za-z0-9]+)/?(?:\?([^#\s]*))?(?:#\S*)?"
)
_ON_FEISHU = re.compile(
    r"\.(?:feishu\.cn|larksuite\.com|larkoffice\.com)/(?:docx|wiki|sheets|base)/[A-Za-z0-9]"
)
_UNREADABLE = re.compile(
    r"/(docs?|file|slides|mindnotes?|minutes|drive/folder|wiki/space|share/base)/[A-Za-z0-9]"
)
_TYPES = {"sheets": "sheet", "base": "bitable"}


@dataclass(frozen=True, slots=True)
class Link:
    type: str  # as the API names it
    token: str
    sheet: str = ""
    table: str = ""
    view: str = ""

    def covers(self, other: "Link") -> bool:
        """A link to one tab, table or view covers no other."""
        parts = ((self.sheet, other.sheet), (self.table, other.table), (self.view, other.view))
        return self.token == other.token and all(ours in ("", theirs) for ours, theirs in parts)


def holds_link(text: str) -> bool:
    return bool(_ON_FEISHU.search(text))


def unreadable_kind(url: str) -> str:
    """Such as slides, an uploaded file, or a document of the old format."""
    return match[1] if (match := _UNREADABLE.search(url)) else ""


def parse_link(url: str) -> Link | None:
    """Its host is never contacted, so any will do."""
    if not (match := _LINK.fullmatch(url.strip())):
        return None
    query = parse_qs(match[3] or "")
    sheet, table, view = (query.get(name, [""])[0] for name in ("sheet", "table", "view"))
    return Link(_TYPES.get(match[1], match[1]), match[2], sheet, table, view)
