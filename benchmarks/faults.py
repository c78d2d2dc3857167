"""5,000 Feishu messages through two ingress nodes and three workers, each killed and frozen.

Redis is flushed and restarted, and PostgreSQL is stopped without a checkpoint, twice each. It takes
some minutes. Usage: python -m benchmarks.faults [SEED]
"""

import sys
import time

from benchmarks.harness import report, run, scratch_site
from tests.simulators.feishu import FakeFeishu
from tests.support.faults import ROLES, Trial, Verdict
from tests.support.nodes import Cluster
from tests.support.postgres import Postgres
from tests.support.redis import Redis

FAULTS = [(name, node) for name in ("kill", "freeze") for node in range(len(ROLES))]
FAULTS += 2 * [("flush_redis",), ("restart_redis",), ("restart_postgres",)]


async def main():
    seed, started = int(sys.argv[1]) if sys.argv[1:] else 1, time.monotonic()
    with Postgres(fsync=True) as postgres, Redis() as redis:
        async with (
            scratch_site() as site,
            FakeFeishu() as feishu,
            Cluster(site, postgres.new_database(), redis.url) as cluster,
        ):
            trial = Trial(cluster, feishu, postgres, redis, seed, chats=200)

            def say(fault):
                print(f"{time.monotonic() - started:5.0f} s  {fault}", flush=True)

            try:
                verdict = await trial.run(5000, FAULTS, say)
            finally:
                cluster.show_logs()
            [(taken_back,)] = cluster.rows("SELECT count(*) FROM tasks WHERE crashes > 0")
    report("messages", trial.sent, "")
    report("posts", len(feishu.posted), "")
    report("tasks taken back from a lost worker", taken_back, "", at_least=1)
    report("posts lost", verdict.lost, "")
    report("posts repeated", verdict.repeated, "")
    report("posts out of order", verdict.out_of_order, "")
    report("time", time.monotonic() - started, "s")
    assert verdict == Verdict(0, 0, 0, []), verdict


if __name__ == "__main__":
    run(main)
