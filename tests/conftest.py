import os

import pytest
from hypothesis import settings

import migrations
from store.engine import open_store
from tests.simulators.anthropic import FakeAnthropic
from tests.simulators.model import FakeModel
from tests.simulators.telegram import FakeTelegram
from tests.support.gateways import KEY_VARIABLES, TOKEN, Site
from tests.support.postgres import Postgres

pytest_plugins = ["tests.support.cluster_fixtures", "tests.support.puppet"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def clean_environment():
    """No test may reach a real provider, proxy or team through the developer's variables."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if (
                name in KEY_VARIABLES
                or name.startswith("CREWGATE_")
                or name.lower().endswith("_proxy")
            ):
                patch.delenv(name)
        patch.setenv("CREWGATE_PORT", "0")
        patch.setenv("CREWGATE_TOKEN", TOKEN)
        yield


@pytest.fixture
async def model():
    async with FakeModel() as server:
        yield server


@pytest.fixture
async def claude():
    async with FakeAnthropic() as server:
        yield server


@pytest.fixture
async def telegram():
    async with FakeTelegram() as server:
        yield server


@pytest.fixture
async def feishu():
    from tests.simulators.feishu import FakeFeishu  # imports the SDK, which is slow

    async with FakeFeishu() as server:
        yield server


@pytest.fixture
async def site(tmp_path, model, monkeypatch):
    monkeypatch.setattr("gateway.core.runtime.DRAIN_SECONDS", 0.1)
    made = Site(tmp_path / "team", model)
    yield made
    await made.kill()


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture
async def store(database_url):
    opened = open_store(database_url)
    migrations.upgrade(opened.engine)
    yield opened
    await opened.close()


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/store.db"
    return request.getfixturevalue("postgres").new_database()
