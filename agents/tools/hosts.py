"""An entry of `hosts` or of `sandbox.network`."""

import re
from typing import Annotated

from pydantic import AfterValidator

from crewgate.phrases import Reason
from crewgate.schema import Invalid

_HOST = re.compile(r"(?P<host>(\*\.)?[\w.-]+|\[[0-9a-f:.]+\])(:(?P<port>\d{1,5}))?")


def is_host(entry: str) -> bool:
    return len(entry) < 260 and bool(_HOST.fullmatch(entry.lower()))


def host_and_port(entry: str) -> tuple[str, int | None]:
    """An entry, taken apart."""
    if not (match := _HOST.fullmatch(entry.lower())):
        raise Invalid(
            Reason(
                "write a host such as wiki.internal, *.corp, 10.0.0.5:8080 or [::1]",
                "请写主机名，例如 wiki.internal、*.corp、10.0.0.5:8080 或 [::1]",
            )
        )
    return match["host"].strip("[]").rstrip("."), int(match["port"]) if match["port"] else None


def _host(entry: str) -> str:
    host_and_port(entry)
    return entry


Host = Annotated[str, AfterValidator(_host)]
