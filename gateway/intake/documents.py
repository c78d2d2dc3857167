"""Turns a PDF or Office file into Markdown, in a process that can be ended if a parser hangs."""

import io
import subprocess
import sys

SUFFIXES = (".pdf", ".docx", ".pptx", ".xlsx")
SECONDS = 60.0


def as_markdown(suffix: str, data: bytes) -> str:
    """Blocks. Empty if the file cannot be read. Raises `subprocess.TimeoutExpired`."""
    command = [sys.executable, "-P", __file__, suffix]
    done = subprocess.run(command, input=data, capture_output=True, timeout=SECONDS, check=False)
    return "" if done.returncode else done.stdout.decode(errors="replace")


def _convert(suffix: str) -> None:
    from markitdown import StreamInfo, converters

    output, sys.stdout = sys.stdout.buffer, sys.stderr  # some parsers print
    converter = getattr(converters, f"{suffix[1:].title()}Converter")()
    converted = converter.convert(io.BytesIO(sys.stdin.buffer.read()), StreamInfo(extension=suffix))
    output.write(converted.markdown.encode(errors="replace"))
    output.flush()


if __name__ == "__main__":
    _convert(sys.argv[1])
