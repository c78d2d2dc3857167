"""An entry of a list in crewgate.yaml, as settings with flat names such as `budget.daily`."""

import json
from collections.abc import Collection, Mapping
from typing import Annotated, Any

from pydantic import Field, JsonValue

from crewgate.errors import InputError
from crewgate.phrases import Reason
from crewgate.schema import nearest

Settings = dict[str, JsonValue]
SettingChanges = Annotated[
    Settings, Field(description="Only those to change, by the names read. Null removes one.")
]


def settings_of(entry: Mapping[str, Any], names: Collection[str]) -> Settings:
    """Null for one that the entry leaves to its default."""

    def value(name: str) -> Any:
        found: Any = entry
        for key in name.split("."):
            found = found.get(key) if isinstance(found, dict) else None
        return found

    return {name: value(name) for name in names}


def described(changes: Settings) -> str:
    """For the list of changes."""
    return ", ".join(
        f"{name}: {json.dumps(value, ensure_ascii=False)}" for name, value in changes.items()
    )


def change_settings(entry: dict[str, Any], changes: Settings, names: Collection[str]) -> None:
    for name, value in changes.items():
        if name not in names:
            hint = nearest(name, names)
            why = Reason(f"this cannot be set here. {hint}", f"不能在这里设置。{hint.zh}")
            raise InputError(why.about(name[:80]))
        key, _, inner = name.partition(".")
        if inner:
            within = entry.get(key, {}) | {inner: value}
            value = {each: kept for each, kept in within.items() if kept is not None} or None
        if value is None:
            entry.pop(key, None)
        else:
            entry[key] = value
