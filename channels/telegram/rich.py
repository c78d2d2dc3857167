"""Reads a rich message, which has blocks in place of `text`. A paste from a web page is one."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

# The keys that hold a node's text, in reading order. An unknown type of node keeps its text too.
_WORDS = ("summary", "text", "alternative_text", "expression", "caption", "credit")


def markdown_of(block: Mapping[str, Any]) -> str:
    rows = (" | ".join(map(_inline, row)) for row in block.get("cells", ()))
    text = "\n".join(filter(None, (_inline(block), *map(markdown_of, _children(block)), *rows)))
    match block.get("type"):
        case "pre":
            return f"```{block.get('language', '')}\n{text}\n```"
        case "blockquote" | "expandable_blockquote" | "pullquote":
            return re.sub("(?m)^", "> ", text)
    if "label" not in block:
        return text
    box = ("[x] " if block.get("is_checked") else "[ ] ") if block.get("has_checkbox") else ""
    return f"{block['label']} {box}" + text.replace("\n", "\n  ")


def blocks_in(block: Mapping[str, Any]) -> Iterator[Any]:
    for child in _children(block):
        yield child
        yield from blocks_in(child)


def _children(block: Mapping[str, Any]) -> list[Any]:
    return [*block.get("blocks", ()), *block.get("items", ())]


def _inline(node: Any) -> str:
    if isinstance(node, str):
        return node
    if isinstance(node, list):
        return "".join(map(_inline, node))
    text = " ".join(_inline(node[key]) for key in _WORDS if node.get(key))
    if node.get("type") == "code":
        return f"`{text}`"
    return text if node.get("url", text) == text else f"[{text}]({node['url']})"
