"""Images, files, voice, and quoted or forwarded messages."""

from collections.abc import Mapping
from functools import partial

from gateway.attachments.whole_files import WholeFiles
from gateway.core.accounts import Accounts
from gateway.core.capability import Capability, Routers
from gateway.core.intake.arrivals import FETCH_ATTACHMENTS
from gateway.core.intake.gathering import GATHER, begin_gathering
from orchestration.crew import Kind
from orchestration.questions import QUESTION


class Attachments(Capability):
    def __init__(self, accounts: Accounts) -> None:
        self._accounts, self._whole = accounts, WholeFiles()

    def kinds(self) -> Mapping[str, Kind]:
        from gateway.attachments.answer_files import begin_fetching_answer
        from gateway.attachments.fetching import begin_fetching_attachments

        return {
            GATHER: begin_gathering,
            FETCH_ATTACHMENTS: partial(begin_fetching_attachments, self._accounts, self._whole),
            QUESTION: partial(begin_fetching_answer, self._accounts, self._whole),
        }

    def routes(self) -> Routers:
        from gateway.attachments import routes

        return [routes.router]
