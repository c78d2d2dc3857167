"""Calls the Cloud API, and says what each failure means.

pywa's own client costs several times the CPU of a whole message, so it only reads errors here.
"""

from typing import Any

from pywa import errors
from pywa.utils import Version

from channels import http
from channels.whatsapp import WINDOW_CLOSED, Settings
from crewgate.errors import DeliveryError
from crewgate.phrases import Reason

OUTSIDE_WINDOW = 131047

_TRANSIENT = (errors.ThrottlingError, errors.ServiceUnavailable, errors.AccountInMaintenanceMode)
_PAIR_SECONDS = 6.0  # after a burst, one person may get one message in this time


class Client:
    def __init__(self, settings: Settings) -> None:
        self.session = http.new_session(settings.proxy)
        self.headers = {"Authorization": f"Bearer {settings.token.get_secret_value()}"}
        self._url = f"{settings.base_url}/v{Version.GRAPH_API.value}"

    async def call(self, method: str, path: str, **request: Any) -> Any:
        """Raises `DeliveryError`."""
        response, answer = await http.call(
            "WhatsApp", self.session, method, self._url + path, headers=self.headers, **request
        )
        if response.ok:
            return answer
        try:
            error = errors.WhatsAppError.from_dict(answer["error"])
        except (LookupError, TypeError, AttributeError, ValueError):
            raise http.outage("WhatsApp", response.status) from None
        raise _delivery_error(error, response.status)


def _delivery_error(error: errors.WhatsAppError, status: int) -> DeliveryError:
    if error.code == OUTSIDE_WINDOW:
        return DeliveryError(WINDOW_CLOSED, outcome="absent")
    if status == 401 or isinstance(error, errors.ExpiredAccessToken | errors.AuthException):
        reason = Reason(
            "WhatsApp refuses the token; make a system user's token that does not expire",
            "WhatsApp 拒绝了令牌，请创建一个永不过期的系统用户令牌",
        )
        return DeliveryError(reason, outcome="retry")  # replies wait for a new one
    if isinstance(error, _TRANSIENT):
        wait = _PAIR_SECONDS if isinstance(error, errors.TooManyMessages) else None
        return DeliveryError(
            Reason(f"WhatsApp: {error.message}", f"WhatsApp：“{error.message}”"),
            outcome="retry",
            wait=wait,
        )
    if status >= 500 or error.is_transient:
        return http.outage("WhatsApp", status)
    return DeliveryError(
        Reason(
            f"WhatsApp: {error.details or error.message}",
            f"WhatsApp：“{error.details or error.message}”",
        ),
        outcome="rejected",
    )
