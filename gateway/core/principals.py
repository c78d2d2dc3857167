"""Who is calling: what every operation of the API, the console and the CLI acts for."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from crewgate.message import Sender
from crewgate.phrases import Reason
from store.visibility import EVERYTHING, Visible

# How a principal's id begins, before a name in `people` or the name of a script's token.
PERSON_PREFIX, SCRIPT_PREFIX = "person:", "script:"


@dataclass(frozen=True, kw_only=True)
class Principal:
    """Anyone who is signed in. Unless it is an `Admin`, it is a member."""

    id: str  # the same in all of one person's sessions and tokens
    name: str
    sees: Visible
    person: str = ""  # their name in `people`
    accounts: Mapping[str, Sender] = field(default_factory=dict)  # by channel
    credential: str = ""  # the session or API token in use; empty for the gateway's token

    @property
    def admin(self) -> bool:
        return isinstance(self, Admin)

    @property
    def sender(self) -> Sender:
        """As they speak in the console's own chats."""
        return Sender(self.id, self.name)

    @property
    def signature(self) -> Reason:
        """The name that their decisions and changes carry."""
        is_operator = self.id == OPERATOR.id
        return Reason(self.name, "控制台用户") if is_operator else Reason.verbatim(self.name)


@dataclass(frozen=True, kw_only=True)
class Admin(Principal):
    """An operation that takes this type cannot be called for a member, even by a page."""

    sees: Visible = EVERYTHING


OPERATOR = Admin(id="operator", name="Operator")  # holds the gateway's token


def is_program(principal_id: str) -> bool:
    """Whether it came with a token that names no person."""
    return principal_id == OPERATOR.id or principal_id.startswith(SCRIPT_PREFIX)
