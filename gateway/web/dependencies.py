"""What a route may ask for, by annotating a parameter. `gateway/app.py` provides each."""

from collections.abc import Callable
from functools import cache
from inspect import signature
from typing import Annotated, Any, Protocol, TypeVar

from fastapi import Depends, Request

from crewgate.errors import ForbiddenError
from crewgate.phrases import Reason
from gateway.core.accounts import Accounts
from gateway.core.changes import Changes
from gateway.core.intake.accepting import Intake
from gateway.core.principals import Admin, Principal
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


async def _caller(request: Request) -> Principal:
    who: Principal = request.state.who
    return who


TheMember = Annotated[Principal, Depends(_caller)]  # or an admin. It opens the route to members
TheAdmin = Annotated[Admin, Depends(_caller)]
ADMINS_ONLY = Reason("Only an admin may see or do this.", "只有管理员可以查看或执行此操作。")


@cache
def is_for_members(endpoint: Callable[..., Any]) -> bool:
    return any(each.annotation is TheMember for each in signature(endpoint).parameters.values())


async def _admit(request: Request) -> None:
    if not (request.state.who.admin or is_for_members(request.scope["endpoint"])):
        raise ForbiddenError(ADMINS_ONLY)


# Stands before every route and page, so that one which does not take `TheMember` is for admins.
CLOSED_BY_DEFAULT = [Depends(_admit)]

TheStore = Annotated[Store, provided(Store)]
TheTeam = Annotated[Team, Depends(_team)]  # as it is when the request arrives
TheCurrentTeam = Annotated[CurrentTeam, provided(CurrentTeam)]
TheChanges = Annotated[Changes, provided(Changes)]
TheAccounts = Annotated[Accounts, provided(Accounts)]
TheIntake = Annotated[Intake, provided(Intake)]
TheAttend = Annotated[Attend, provided(Attend)]
