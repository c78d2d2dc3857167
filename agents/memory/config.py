"""The keys for shared memory and the team context."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator

from crewgate.schema import Many, Section

CONTEXT = "context"  # the name under which the team context is read and changed


def memory_name(name: str) -> str:
    name = name.removesuffix(".md")
    if not re.fullmatch(r"\w[\w-]{0,63}", name):
        raise ValueError("a shared memory's name holds up to 64 letters, digits, - and _")
    return name


def _not_reserved(name: str) -> str:
    if name == CONTEXT:
        raise ValueError("`context` is the team context, which all read; choose another name")
    return name


SharedMemoryName = Annotated[str, AfterValidator(memory_name), AfterValidator(_not_reserved)]


class TeamContext(Section):
    values: dict[str, Any] = {}
    writers: Many[str] = ()
