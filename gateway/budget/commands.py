"""/cost."""

from crewgate.phrases import Phrase
from gateway.budget.cost_report import COST_REPORT, CostReportPayload
from gateway.core.chat_commands import Command
from gateway.core.intake.arrivals import Arrival
from store import tasks
from store.sql import Tx


def _cost(tx: Tx, arrival: Arrival, _: str) -> str:
    tasks.start(
        tx,
        arrival.origin,
        turns=0,
        request=arrival.request,
        kind=COST_REPORT,
        input=arrival.text,
        lane=f"/{COST_REPORT}|{arrival.address.room}",
        payload=CostReportPayload(whole_team=arrival.access.admin),
    )
    return ""


COMMANDS = [Command("cost", Phrase("Show what has been spent", "查看花费"), _cost)]
