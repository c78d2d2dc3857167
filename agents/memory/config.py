"""The keys for shared memory and the team context."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator

from crewgate.phrases import Reason
from crewgate.schema import Invalid, Many, Section

CONTEXT = "context"  # the name under which the team context is read and changed


def memory_name(name: str) -> str:
    name = name.removesuffix(".md")
    if not re.fullmatch(r"\w[\w-]{0,63}", name):
        raise Invalid(
            Reason(
                "a shared memory's name holds up to 64 letters, digits, - and _",
                "共享记忆的名称最多 64 个字符，只能包含字母、数字、- 和 _",
            )
        )
    return name


def _not_reserved(name: str) -> str:
    if name == CONTEXT:
        raise Invalid(
            Reason(
                "`context` is the team context, which all read; choose another name",
                "`context` 是所有成员都会读取的团队上下文，请换一个名称",
            )
        )
    return name


SharedMemoryName = Annotated[str, AfterValidator(memory_name), AfterValidator(_not_reserved)]


class TeamContext(Section):
    values: dict[str, Any] = {}
    writers: Many[str] = ()
