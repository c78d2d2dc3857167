"""Dataclasses to and from JSON, by way of `json`: pydantic's own refuses half a surrogate pair."""

import json
from functools import cache
from typing import Any, TypeVar, cast

from pydantic import TypeAdapter

T = TypeVar("T")


@cache
def _adapter(shape: Any) -> TypeAdapter[Any]:
    return TypeAdapter(shape)


def from_json(shape: type[T], text: str) -> T:
    return cast(T, _adapter(cast(Any, shape)).validate_python(json.loads(text)))


def as_fields(value: Any, exclude_defaults: bool = False) -> Any:
    return _adapter(value.__class__).dump_python(value, exclude_defaults=exclude_defaults)
