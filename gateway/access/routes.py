"""Admit people, and take admission away."""

from fastapi import APIRouter
from pydantic import BaseModel, Field

from gateway.core.credentials import end_those_of_removed
from gateway.core.intake import admission
from gateway.web.api import Body
from gateway.web.dependencies import TheAdmin, TheStore, TheTeam
from gateway.web.idempotency import Once
from store import audit
from store.admissions import Pairing
from store.sql import Tx

router = APIRouter(prefix="/api/v1/pairing", tags=["pairing"])


class Admissions(BaseModel):
    pending: list[Pairing]
    admitted: dict[str, str] = Field(description="By `channel:id`: admin, member or group.")
    names: dict[str, str] = Field(default={}, description="Of the admitted people, likewise.")


class Approval(Body):
    code: str
    admin: bool = False


class Revocation(Body):
    who: str


@router.get("")
async def admissions(who: TheAdmin, store: TheStore, team: TheTeam) -> Admissions:
    """Who is waiting with a code, and who has been admitted."""
    return await store.run(
        lambda tx: Admissions(
            pending=admission.strangers(tx, team),
            admitted=admission.admitted(tx),
            names=admission.names(tx),
        )
    )


@router.post("/approve")
async def approve(approval: Approval, who: TheAdmin, team: TheTeam, once: Once) -> Pairing:
    """Admit the person who was given this code."""

    def admit(tx: Tx) -> Pairing:
        made = admission.approve(tx, approval.code, approval.admin, team.config.language)
        action: audit.Action = "pairing.admin" if approval.admin else "pairing.approve"
        audit.record(tx, who.name, action, made.name, f"{made.channel}:{made.sender}")
        return made

    return Pairing(**await once.run(admit))


@router.post("/revoke")
async def revoke(revocation: Revocation, who: TheAdmin, team: TheTeam, once: Once) -> list[str]:
    """Stop hearing a person or group, or withdraw a code."""

    def remove(tx: Tx) -> list[str]:
        revoked = admission.revoke(tx, revocation.who)
        end_those_of_removed(tx, team)
        audit.record(tx, who.name, "pairing.revoke", ", ".join(revoked))
        return revoked

    return list(await once.run(remove))
