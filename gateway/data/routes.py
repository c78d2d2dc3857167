"""`restore` writes to the database from another process, which sends no signals."""

from fastapi import APIRouter

from gateway.web.dependencies import TheStore
from store import outbox, tasks
from store.signals import MISSED

router = APIRouter(prefix="/api/v1", include_in_schema=False)


@router.post("/restored", status_code=204)
async def restored(store: TheStore) -> None:
    for topic in (tasks.lanes.topic, outbox.lanes.topic):
        store.announce(topic)
    store.announce(MISSED)
