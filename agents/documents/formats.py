"""Each format as Markdown. It runs as a script, so it imports nothing of ours."""

import base64
import io
import os
import re
import sys
from collections.abc import Sequence
from contextlib import suppress

_MAX_MEMORY = 2 << 30
_LONGEST = 50_000_000
_SCAN_TEXT = 100  # characters; a scanner may add a stamp or a page number
_SCAN_SIDE = 1700  # pixels
_UNSEEN = ["head", "title", "script", "style", "noscript", "template", "svg", "iframe", "nav"]
_FRONT_MATTER = re.compile(r"\A---\n\S.*?\n---\n", re.DOTALL)  # a rule has a blank line after it


def html(data: bytes, url: str) -> str:
    from html_to_markdown import ConversionOptions, PreprocessingOptions, convert

    options = ConversionOptions(
        base_url=url,
        skip_images=True,
        compact_tables=True,
        exclude_selectors=[*_UNSEEN, "[hidden]"],
        hidden_content="all",  # what a style hides is often a tab or a folded section
        preprocessing=PreprocessingOptions(enabled=False),  # some sites put a whole page in a form
    )
    page = convert(data.decode(), options)
    text = _FRONT_MATTER.sub("", page.content or "")  # the price of being given the title
    return f"{page.metadata.document.title or ''}\n\n{text.strip()}".strip()


def pdf(data: bytes) -> str:
    from pypdfium2 import PdfDocument

    pages = []
    for page in PdfDocument(data):
        pages.append(page.get_textpage().get_text_bounded())
        page.close()
    # PDFium marks a hyphen at the end of a line with \x02.
    return "\n\n".join(pages).replace("\r\n", "\n").replace("\x02", "-\n")


def scans(data: bytes, most: str) -> str:
    """A line for each page of a PDF that is a picture: its number, a colon, and a JPEG in base64."""
    from pypdfium2 import PdfDocument, PdfImage

    lines: list[str] = []
    for number, page in enumerate(PdfDocument(data), 1):
        text = page.get_textpage().get_text_bounded().strip()
        drawn = page.get_objects() if len(text) < _SCAN_TEXT else ()
        if any(not text or isinstance(each, PdfImage) for each in drawn):
            saved = io.BytesIO()
            if len(lines) < int(most):
                picture = page.render(scale=_SCAN_SIDE / max(page.get_size())).to_pil()
                picture.convert("RGB").save(saved, "JPEG", quality=75)
            lines.append(f"{number}:{base64.b64encode(saved.getvalue()).decode()}")
        page.close()
    return "\n".join(lines)


def xlsx(data: bytes) -> str:
    """A table for each sheet, under the letters and beside the numbers that name its cells."""
    from python_calamine import CalamineWorkbook

    book, lines = CalamineWorkbook.from_filelike(io.BytesIO(data)), []
    for name in book.sheet_names:
        sheet = book.get_sheet_by_name(name)
        rows: Sequence[Sequence[object]] = sheet.to_python(
            skip_empty_area=False, preserve_errors=True
        )
        if rows:
            letters = [_column(number) for number in range(len(rows[0]))]
            lines += [f"\n## {name}", _row("", *letters), "|-" * (len(letters) + 1) + "|"]
        lines += (_row(n, *row) for n, row in enumerate(rows, 1) if any(c != "" for c in row))
    return "\n".join(lines)


def _column(number: int) -> str:
    return (_column(number // 26 - 1) if number >= 26 else "") + chr(ord("A") + number % 26)


def _row(*cells: object) -> str:
    texts = (f"{cell:.15g}" if isinstance(cell, float) else str(cell) for cell in cells)
    return (
        f"| {' | '.join('<br>'.join(text.splitlines()).replace('|', '&#124;') for text in texts)} |"
    )


def docx(data: bytes) -> str:
    return _office("DocxConverter", data)


def pptx(data: bytes) -> str:
    return _office("PptxConverter", data)


def _office(converter: str, data: bytes) -> str:
    # markitdown imports numpy, whose buffers for each core would count against `_MAX_MEMORY`.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    from markitdown import StreamInfo, converters

    return str(getattr(converters, converter)().convert(io.BytesIO(data), StreamInfo()).markdown)


def _main(suffix: str, *details: str) -> None:
    if sys.platform == "linux":
        import resource

        with suppress(ValueError):  # a lower limit is in force
            resource.setrlimit(resource.RLIMIT_DATA, (_MAX_MEMORY, _MAX_MEMORY))
    output, sys.stdout = sys.stdout.buffer, sys.stderr  # some parsers print
    text = globals()[suffix[1:]](sys.stdin.buffer.read(), *details)
    rest = "\n[The rest is too long to convert.]" if len(text) > _LONGEST else ""
    output.write((text[:_LONGEST] + rest).encode(errors="replace"))
    output.flush()


if __name__ == "__main__":
    _main(*sys.argv[1:])
