"""Carries a change of plain data over to ruamel's tree, which holds the comments."""

from difflib import SequenceMatcher
from typing import Any

from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.scalarstring import LiteralScalarString


def list_at(data: Any, key: str) -> list[Any]:
    """The list under a key that may be missing, or hold a single value."""
    if not isinstance(data.get(key), list):
        data[key] = [data[key]] if data.get(key) else []
    found: list[Any] = data[key]
    return found


def plain_copy(value: Any) -> Any:
    """With each alias written out, and without keys that are left empty."""
    if isinstance(value, dict):
        return {key: plain_copy(each) for key, each in value.items() if each is not None}
    if isinstance(value, list):
        return [plain_copy(each) for each in value]
    return value


def reconcile(node: Any, old: Any, wanted: Any) -> Any:
    """`node`, which reads as `old`, made to read as `wanted`. What is the same stays as typed."""
    if old == wanted:
        return node
    is_shared = getattr(getattr(node, "anchor", None), "value", None)
    if isinstance(node, CommentedMap) and isinstance(wanted, dict) and not is_shared:
        _reconcile_keys(node, old, wanted)
        return node
    if isinstance(node, CommentedSeq) and isinstance(wanted, list) and not is_shared:
        _reconcile_items(node, old, wanted)
        return node
    return _new_node(wanted)


def _reconcile_keys(node: CommentedMap, old: dict[str, Any], wanted: dict[str, Any]) -> None:
    own = {str(key): key for key, _ in node.non_merged_items()}
    for name in old.keys() - wanted.keys():
        if name in own:
            del node[own[name]]
        if name in node:  # inherited through `<<`
            node[name] = None
    for name, value in wanted.items():
        if value != old.get(name):
            key = own.get(name, name)
            node[key] = reconcile(node[key] if name in own else None, old.get(name), value)


def _identity(item: Any) -> str:
    """An entry that has an id or a name is still itself after an edit, and keeps its comments."""
    return repr(item.get("id") or item.get("name") or item if isinstance(item, dict) else item)


def _reconcile_items(node: CommentedSeq, old: list[Any], wanted: list[Any]) -> None:
    items = list(node)
    changes = SequenceMatcher(None, [*map(_identity, old)], [*map(_identity, wanted)], False)
    for _, start, end, first, last in reversed(changes.get_opcodes()):
        for index in reversed(range(start + last - first, end)):
            del node[index]
        for index, value in enumerate(wanted[first:last], start):
            if index < end:
                node[index] = reconcile(items[index], old[index], value)
            else:
                node.insert(index, _new_node(value))


def _new_node(value: Any) -> Any:
    """Short lists and mappings go on one line, as the templates have them."""
    node: CommentedMap | CommentedSeq
    if isinstance(value, dict):
        node = CommentedMap({key: _new_node(each) for key, each in value.items()})
    elif isinstance(value, list):
        node = CommentedSeq(map(_new_node, value))
    elif isinstance(value, str):
        is_text = "\n" in value and value.replace("\n", "").isprintable()
        return LiteralScalarString(value) if is_text else str(value)
    else:
        return float(value) if isinstance(value, float) else value
    if len(repr(value)) < 80 and "\\n" not in repr(value):
        node.fa.set_flow_style()
    return node
