import gc
import os

import pytest
from hypothesis import settings

import migrations
from store.engine import open_store
from tests.simulators.anthropic import FakeAnthropic
from tests.simulators.model import FakeModel
from tests.simulators.telegram import FakeTelegram
from tests.support.gateways import KEY_VARIABLES, TOKEN, Site, empty_database
from tests.support.postgres import Postgres

pytest_plugins = [
    "tests.support.any_chat",
    "tests.support.cluster_fixtures",
    "tests.support.constants",
    "tests.support.puppet",
]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


gc.set_threshold(50_000, 20, 100)  # as the command does


def pytest_collection_finish():
    gc.freeze()  # what is imported stays, so the collector need not walk it


@pytest.fixture(scope="session", autouse=True)
def clean_environment():
    """No test may reach a real provider, proxy or team through the developer's variables."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if (
                name in KEY_VARIABLES
                or name.startswith(("CREWGATE_", "SSL_CERT_"))
                or name.lower().endswith("_proxy")
            ):
                patch.delenv(name)
        patch.setenv("CREWGATE_PORT", "0")
        patch.setenv("CREWGATE_TOKEN", TOKEN)
        yield


@pytest.fixture(autouse=True)
def short_wait_for_words(set_constant):
    set_constant("gateway.core.intake.utterances.WAIT_FOR_WORDS", 0.1)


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
async def site(tmp_path, model, set_constant):
    set_constant("gateway.core.runtime.DRAIN_SECONDS", 0.1)
    made = Site(tmp_path / "team", model, shortcuts=True)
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
    """Already migrated, unless the test is marked `blank_database`."""
    migrated = not request.node.get_closest_marker("blank_database")
    if request.param == "postgresql":
        return request.getfixturevalue("postgres").new_database(migrated)
    if migrated:
        (tmp_path / "store.db").write_bytes(empty_database())
    return f"sqlite:///{tmp_path}/store.db"
