from crewgate.message import Address
from store import pull_requests
from store.pull_requests import PullRequest
from store.tasks import Origin


async def test_only_open_pull_requests_come_due(store):
    def scene(tx):
        origin = Origin(Address("local", "", "team"), "scope", project="launch")
        where = {"repo": "shop", "branch": "feature/a", "base": "main", "commit": "abc"}
        who = {"agent": "dev", "conversation": "c", "request": "r", "allowance": "r"}
        pull = PullRequest(origin=origin, title="购物车", ci=[("tests", "failed")], **where, **who)
        pull_requests.lock(tx)
        pull_requests.save(tx, pull)
        assert pull_requests.due(tx) == pull_requests.of_project(tx, "launch") == [pull]
        pull_requests.look_in(tx, pull.id, 30)
        assert not pull_requests.due(tx) and round(pull_requests.seconds_to_next(tx)) == 30
        pull.state = "merged"
        pull_requests.save(tx, pull)
        assert pull_requests.seconds_to_next(tx) is None
        assert pull_requests.of_branch(tx, "shop", "feature/a") == pull

    await store.run(scene)
