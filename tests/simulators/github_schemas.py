"""GitHub's published schemas, as githubkit has them. Imported late, since that is slow."""

import json
from datetime import datetime
from importlib import import_module
from types import NoneType
from typing import Annotated, Literal, get_args, get_origin

from pydantic import BaseModel

VERSION = "2022-11-28"
_BLANKS = {str: "x", int: 1, float: 1, bool: False, datetime: "2026-01-01T00:00:00Z", list: []}


def _model(name):
    return getattr(import_module(f"githubkit_schemas.v{VERSION.replace('-', '_')}.models"), name)


def checked(name, value):
    """Refuses a field that is missing, of the wrong type, or unknown."""
    _model(name).model_validate_json(json.dumps(value), strict=True, extra="forbid")
    return value


def reply(name, /, **fields):
    """A valid object with these fields. The others that it needs get blank values."""
    return checked(name, _filled(_model(name), fields))


def _filled(model, given):
    value = dict(given)
    for name, field in model.model_fields.items():
        key, kinds = field.alias or name, _choices(field.annotation)
        inner = next((k for k in kinds if isinstance(k, type) and issubclass(k, BaseModel)), None)
        if inner and isinstance(given.get(key), dict):
            value[key] = _filled(inner, given[key])
        elif key not in given and field.is_required():
            value[key] = (
                None if NoneType in kinds else _filled(inner, {}) if inner else _blank(kinds[0])
            )
    return value


def _choices(kind):
    if get_origin(kind) is Annotated:
        return _choices(get_args(kind)[0])
    is_union = get_origin(kind) not in (None, Literal, list, dict)
    return [one for each in get_args(kind) for one in _choices(each)] if is_union else [kind]


def _blank(kind):
    return get_args(kind)[0] if get_origin(kind) is Literal else _BLANKS[get_origin(kind) or kind]
