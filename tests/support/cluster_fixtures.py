import pytest

from tests.support.nodes import Cluster
from tests.support.postgres import Postgres
from tests.support.redis import Redis


@pytest.fixture
def redis():
    with Redis() as server:
        yield server


@pytest.fixture(scope="session")
def mortal_postgres():
    """For tests that stop it."""
    with Postgres() as server:
        yield server


@pytest.fixture
async def cluster(site, mortal_postgres, redis):
    async with Cluster(site, mortal_postgres.new_database(migrated=True), redis.url) as made:
        yield made
        made.show_logs()


@pytest.fixture
def short_leases(set_constant):
    """For nodes in this process."""
    set_constant("store.leases.LEASE_SECONDS", 3.0)
