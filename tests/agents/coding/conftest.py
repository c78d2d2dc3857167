import shutil

import pytest

from tests.simulators.model import FakeModel
from tests.support.coding_agents import Coder
from tests.support.wire import need


@pytest.fixture
async def coder(site):
    need(shutil.which("bwrap"), "bubblewrap")
    async with FakeModel() as server:
        yield Coder(site, server)
