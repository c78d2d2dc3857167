"""The line that opens a turn (`orchestration/situation.py`) is sent whole only when it has news.

This is decided as a history is sent, so no summary or omission can take away the whole line that
a short one relies on. It looks only backwards, so the cached prefix stays.
"""

import re

_LINE = re.compile(r"\[(\w+ [\d-]{10}) (\d\d:\d\d) ([^\]\n]+)\]")


class Situations:
    """Give it a history's opening texts in the order in which they are sent."""

    def __init__(self) -> None:
        self._told: tuple[str, ...] = ()

    def without_repeat(self, text: str) -> str:
        """With only the time of day, if the date, the place and the asker are as last told."""
        if not (line := _LINE.match(text)):
            return text
        before, self._told = self._told, line.group(1, 3)
        return f"[{line[2]}]{text[line.end() :]}" if before == self._told else text
