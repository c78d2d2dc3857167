"""An edit names the revision that it started from, so that it never overwrites another's."""

import hashlib
import json
from typing import Annotated

from pydantic import Field

from crewgate.errors import CrewgateError
from crewgate.phrases import Reason
from gateway.web.api import Body

Revision = Annotated[str, Field(description="As it was read. If it has changed since, 409.")]
CHANGED_MEANWHILE = Reason(
    "Someone else has changed this since you opened it, so nothing was saved. "
    "Copy what you typed, and reload.",
    "在你打开之后，别人修改过这项内容，因此没有保存。请先复制你输入的内容，再刷新。",
)


class FromRevision(Body):
    revision: Revision


def revision_of(*shown: object) -> str:
    return hashlib.sha256(json.dumps(shown).encode()).hexdigest()[:16]


def require_revision(given: str, now: str) -> None:
    if given != now:
        raise CrewgateError(CHANGED_MEANWHILE)
