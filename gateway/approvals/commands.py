"""/approve, /reject and /answer."""

from crewgate.phrases import Phrase
from gateway.approvals.answers import answer_command
from gateway.core.chat_commands import Command
from orchestration.verdicts import APPROVED, REJECTED


def _command(name: str, choice: str, purpose: Phrase) -> Command:
    """A stranger who presses a button is told why it does not count."""
    return Command(
        name,
        purpose,
        lambda tx, arrival, argument: answer_command(tx, arrival, choice, argument),
        for_strangers=True,
    )


COMMANDS = [
    _command("approve", APPROVED, Phrase("Approve what is waiting", "批准待审事项")),
    _command("reject", REJECTED, Phrase("Reject it, with your reasons", "拒绝，可附理由")),
    _command("answer", "", Phrase("Answer an agent's question", "回答成员的提问")),
]
