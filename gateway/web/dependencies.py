"""What a route may ask for, by annotating a parameter. `gateway/app.py` provides each."""

from typing import Annotated, Any, Protocol, TypeVar

from fastapi import Depends, Request

from gateway.core.accounts import Accounts
from gateway.core.changes import Changes
from gateway.core.intake.accepting import Intake
from gateway.team.loading import CurrentTeam, Team
from store.engine import Store

T = TypeVar("T")


class Attend(Protocol):
    """Makes sure that new work runs even without a server; see `Gateway.attend`."""

    def __call__(self, room: str, *, request: str = "", sending: bool = False) -> None: ...


def part(request: Request, kind: type[T]) -> T:
    found: T = request.app.state.parts[kind]
    return found


def provided(kind: type) -> Any:
    async def find(request: Request) -> Any:
        return part(request, kind)

    return Depends(find)


async def _team(request: Request) -> Team:
    return part(request, CurrentTeam).team


TheStore = Annotated[Store, provided(Store)]
TheTeam = Annotated[Team, Depends(_team)]  # as it is when the request arrives
TheCurrentTeam = Annotated[CurrentTeam, provided(CurrentTeam)]
TheChanges = Annotated[Changes, provided(Changes)]
TheAccounts = Annotated[Accounts, provided(Accounts)]
TheIntake = Annotated[Intake, provided(Intake)]
TheAttend = Annotated[Attend, provided(Attend)]
