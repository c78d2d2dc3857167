"""Finds the extras that a team cannot start without, and imports none of them."""

from collections.abc import Iterator
from importlib.util import find_spec

from crewgate.errors import CrewgateError
from gateway.team.loading import Team
from gateway.team.settings import ProcessSettings


def missing_extras(team: Team, settings: ProcessSettings) -> Iterator[str]:
    for channel, name, account in team.config.accounts():
        try:
            account.require_sdk()
        except CrewgateError as error:
            yield f"{channel}.{name}: {error}"
    drivers = {"psycopg": settings.uses_postgres, "redis": settings.redis_url}
    if any(used and not find_spec(module) for module, used in drivers.items()):
        yield "PostgreSQL and Redis need crewgate's `cluster` extra. Install it."
