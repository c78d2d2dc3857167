"""Images, files, voice, and quoted or forwarded messages."""

from collections.abc import Mapping
from functools import partial

from gateway.features import Feature
from gateway.intake.arrivals import UNPACK
from orchestration.crew import Kind


class Attachments(Feature):
    def kinds(self) -> Mapping[str, Kind]:
        from gateway.intake.attachments import begin_unpacking

        return {UNPACK: partial(begin_unpacking, self.gateway)}


FEATURE = Attachments
