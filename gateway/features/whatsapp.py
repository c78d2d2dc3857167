"""Posts that WhatsApp would not take go out when their person next writes."""

from dataclasses import replace

from channels.whatsapp import WINDOW_CLOSED
from gateway.features import Feature
from gateway.intake.arrivals import Arrival
from store import outbox
from store.sql import Tx


class WhatsAppWindow(Feature):
    def take_message(self, tx: Tx, arrival: Arrival) -> None:
        if arrival.address.channel == "whatsapp":
            for chat in arrival.inbound.sender.ids:  # a file may name them by any
                room = replace(arrival.address, chat=chat).room
                outbox.requeue_failed_with(tx, room, WINDOW_CLOSED)


FEATURE = WhatsAppWindow
