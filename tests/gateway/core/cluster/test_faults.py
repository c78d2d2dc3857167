"""The short form of benchmarks/faults.py."""

import pytest

from tests.simulators.feishu import FakeFeishu
from tests.support.faults import Trial, Verdict

FAULTS = [
    ("kill", 0),
    ("freeze", 1),
    ("kill", 2),
    ("freeze", 3),
    ("flush_redis",),
    ("restart_redis",),
    ("restart_postgres",),
]


@pytest.mark.timeout(400)
async def test_nothing_is_lost_repeated_or_reordered(cluster, mortal_postgres, redis):
    async with FakeFeishu() as feishu:
        trial = Trial(cluster, feishu, mortal_postgres, redis, seed=7, chats=20)
        assert await trial.run(210, FAULTS) == Verdict(0, 0, 0, [])
    assert trial.sent == 210
    assert cluster.rows("SELECT DISTINCT state FROM tasks") == [("done",)]
