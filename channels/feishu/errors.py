"""Maps Feishu's error codes to delivery outcomes."""

from collections.abc import Mapping

from crewgate.errors import DeliveryError, DeliveryOutcome

STALE_TOKEN = frozenset({99991661, 99991663, 99991664, 99991665, 99991668, 99991671})
BAD_CARD = frozenset({230025, 230099, 11310, 200570, 200621, 300305})
NO_SCOPE = 99991672
BAD_PARAMETER = 230001  # the card, or anything else

NO_BOT = "the app has no bot; add the Bot feature and publish a version"
_CREDENTIALS = "the app_id or app_secret is wrong; copy them from Credentials & Basic Info"
_BLOCKED = "its content was blocked; phone numbers and e-mail addresses can cause this"
# A fault in the account is retried, so that replies wait for whoever mends it.
_KNOWN: Mapping[int, tuple[DeliveryOutcome, float | None, str]] = {
    **dict.fromkeys(STALE_TOKEN, ("retry", None, "the access token was refused")),
    **dict.fromkeys((10003, 10014, 99991543, 1000040345), ("retry", None, _CREDENTIALS)),
    99991662: ("retry", None, "the app is disabled; enable it in the admin console"),
    99991401: ("retry", None, "this machine's address is not on the app's IP allowlist"),
    **dict.fromkeys((99991400, 11232, 11247), ("retry", 1, "too many calls")),
    99991403: ("retry", 300, "the tenant's API calls for this month are used up"),
    **dict.fromkeys((230020, 11233), ("retry", 1, "too many messages in this chat")),
    230049: ("uncertain", 1, "the message is still being sent"),
    300317: ("retry", 1, "a later update of the card came first"),
    200810: ("retry", 1, "someone is pressing a button of the card"),
    230002: ("absent", None, "the bot is not in this chat"),
    232009: ("absent", None, "the group was disbanded"),
    **dict.fromkeys((230006, 11205), ("rejected", None, NO_BOT)),
    230053: ("absent", None, "this person has turned the bot's messages off"),
    230029: ("absent", None, "this person has left the company"),
    230011: ("rejected", None, "the message was recalled"),
    230013: ("rejected", None, "this person is outside the app's availability"),
    230022: ("rejected", None, _BLOCKED),
    230028: ("rejected", None, _BLOCKED),
    230025: ("rejected", None, "the message is too large"),
    234043: ("rejected", None, "files inside cards and forwarded messages cannot be downloaded"),
    99992361: ("rejected", None, "that open id belongs to another app; use the union id (on_...)"),
}


class FeishuError(DeliveryError):
    def __init__(self, code: int, message: str, status: int = 200, reset: str = "") -> None:
        by_status: DeliveryOutcome = "uncertain" if status >= 500 else "rejected"
        unknown = ("retry" if status in (408, 429) else by_status, None, message[:400])
        outcome, wait, reason = _KNOWN.get(code, unknown)
        if outcome == "retry" and reset.isdecimal():
            wait = min(float(reset), 3600) or wait
        detail = f"Feishu: {reason or 'refused'} ({f'code {code}' if code else f'HTTP {status}'})"
        super().__init__(detail, outcome=outcome, wait=wait)
        self.code, self.status = code, status
