"""Reads JSON from outside, so that whatever it gives can be stored, shown and sent on."""

import json
from typing import Any

MAX_LEVELS = 128  # pydantic reads 200, and what we store wraps a value in a few more


class TooDeep(ValueError):
    def __init__(self) -> None:
        super().__init__(f"nested too deeply: the greatest depth is {MAX_LEVELS} levels")


def read_json(raw: str | bytes, *, prune: bool = False, **options: Any) -> Any:
    """Like `json.loads`, then `well_formed`. Raises only `ValueError`."""
    try:
        return well_formed(json.loads(raw, **options), prune=prune)
    except RecursionError:
        raise TooDeep from None


def well_formed(value: Any, *, prune: bool = False) -> Any:
    """Replaces each lone surrogate, which UTF-8 cannot hold, with `?`, and limits the depth.

    Too deep a value raises `TooDeep`, or with `prune` is emptied below the limit. Prune a
    platform's events: it would send a refused one again, and hold up all behind it.
    """
    level: list[Any] = [[value]]
    texts = []
    for _ in range(MAX_LEVELS + 1):
        parents, level = level, []
        for parent in parents:
            for each in (*parent, *parent.values()) if isinstance(parent, dict) else parent:
                if isinstance(each, str):
                    if not each.isascii():
                        texts.append(each)
                elif isinstance(each, (dict, list)):
                    level.append(each)
        if not level:
            break
    if level and not prune:
        raise TooDeep
    for each in level:
        each.clear()
    try:
        "".join(texts).encode()
    except UnicodeEncodeError:
        return json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
    return value
