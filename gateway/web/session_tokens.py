"""Passes that stand in for the token where it should not go: in a printed link, in a cookie.

A pass is its expiry and a random number, signed with the token, so a new token ends them all.
Whether a link has been used or a session has ended is in `store.console_sessions`.
"""

import hmac
import secrets
import time
from typing import Literal

from channels.webhooks import same

Purpose = Literal["link", "session"]
LIFETIME: dict[Purpose, int] = {"link": 3600, "session": 30 * 86400}


def issue(token: str, purpose: Purpose) -> str:
    return _signed(token, purpose, f"{int(time.time()) + LIFETIME[purpose]}-{secrets.token_hex(8)}")


def is_valid(given: str, token: str, purpose: Purpose) -> bool:
    expiry = given.partition("-")[0]
    if not (expiry.isdecimal() and len(expiry) < 12 and int(expiry) > time.time()):
        return False
    return same(given, _signed(token, purpose, given.rpartition("-")[0]))


def sign_in_link(url: str, token: str) -> str:
    return f"{url}/?token={issue(token, 'link')}"


def _signed(token: str, purpose: Purpose, text: str) -> str:
    signature = hmac.new(token.encode(), f"{purpose} {text}".encode(), "sha256").hexdigest()
    return f"{text}-{signature[:32]}"
