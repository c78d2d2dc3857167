"""Helpers for webhooks: checking secrets and signatures, and parsing the body."""

import hashlib
import hmac
from typing import Annotated, Any

from pydantic import AfterValidator, SecretStr

from channels.protocol import Refused
from crewgate.json_reader import TooDeep, read_json
from crewgate.phrases import Reason
from crewgate.schema import Invalid


def _not_blank(secret: SecretStr) -> SecretStr:
    if not (value := secret.get_secret_value().strip()):
        raise Invalid(Reason("this secret is empty; give it a value", "这个密钥是空的，请填入内容"))
    return SecretStr(value)


Secret = Annotated[SecretStr, AfterValidator(_not_blank)]


def same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode())


def is_signed(header: str, secret: SecretStr, body: bytes) -> bool:
    """Whether `header` is `sha256=` and the body's HMAC in hex."""
    digest = hmac.new(secret.get_secret_value().encode(), body, hashlib.sha256).hexdigest()
    return same(header, f"sha256={digest}")


def json_value(body: bytes | str, *, prune: bool = False) -> Any:
    try:
        return read_json(body, prune=prune)
    except TooDeep as error:
        raise Refused(400, f"the body is {error}") from None
    except ValueError:
        raise Refused(400, "the body is not valid JSON") from None


def json_object(body: bytes | str) -> dict[str, Any]:
    """Parses a platform's event, or raises `Refused`."""
    if not isinstance(value := json_value(body, prune=True), dict):
        raise Refused(400, "the body is not a JSON object")
    return value
