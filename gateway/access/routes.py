"""Admit people, and take admission away."""

from fastapi import APIRouter
from pydantic import BaseModel

from gateway.core.intake import admission
from gateway.web.api import Body
from gateway.web.dependencies import TheStore, TheTeam
from gateway.web.idempotency import Once
from store.admissions import Pairing

router = APIRouter(prefix="/api/v1/pairing", tags=["pairing"])


class Admissions(BaseModel):
    pending: list[Pairing]
    admitted: dict[str, str]


class Approval(Body):
    code: str
    admin: bool = False


class Revocation(Body):
    who: str


@router.get("")
async def admissions(store: TheStore) -> Admissions:
    """Who is waiting with a code, and who has been admitted."""
    return await store.run(
        lambda tx: Admissions(pending=admission.pending(tx), admitted=admission.admitted(tx))
    )


@router.post("/approve")
async def approve(approval: Approval, team: TheTeam, once: Once) -> Pairing:
    """Admit the person who was given this code."""
    language = team.config.language
    return Pairing(**await once.run(admission.approve, approval.code, approval.admin, language))


@router.post("/revoke")
async def revoke(revocation: Revocation, once: Once) -> list[str]:
    """Stop hearing a person or group, or withdraw a code."""
    return list(await once.run(admission.revoke, revocation.who))
