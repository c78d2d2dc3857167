"""From a request in a Feishu group to a deployment, on a real Gitea."""

# ruff: noqa: F811

import pytest

from tests.gateway.templates.stage import CUE, Cast, bot, reached, use_simulator
from tests.real.delivery import CLONE, PROJECT, deliver, packages, price_test, prices  # noqa: F401
from tests.real.gitea import gitea  # noqa: F401
from tests.simulators.model import call
from tests.support.wire import until


@pytest.mark.parametrize("killed", [False, True], ids=["undisturbed", "killed after every step"])
async def test_a_request_is_delivered(site, model, feishu, gitea, packages, killed):
    await deliver(site, model, feishu, gitea, packages, killed=killed)


def write(path, content="Notes"):
    return call("write", path=path, content=content)


def commit(first, content):
    return [
        call("exec", command=first, cwd=CLONE),
        write(f"{CLONE}/prices.py", content),
        call("exec", command=f"cd {CLONE} && .venv/bin/python -m unittest test_prices"),
        call("exec", command="git add -A && git commit -m 'Change the rules'", cwd=CLONE),
        call("pull_request", repo="shop", title="Rules", body=""),
    ]


async def test_init_makes_a_team_whose_feature_has_two_pull_requests(
    site, model, feishu, gitea, packages
):
    """Nothing that `init` proposes is changed, and the repository ignores no `.venv`."""
    seed = {"prices.py": prices(), "test_prices.py": price_test("10.00"), ".gitignore": "*.pyc\n"}
    seed["requirements.txt"] = f"--index-url {packages.url}/simple/\ncents==1.0\n"
    gitea.commit("main", seed)
    init = ("init", "--team", "dev-team", "--language", "zh", "--repo", gitea.remote)
    refused = await site.cli(*init)
    assert refused.code and "token" in refused.err and not (site.path / "crewgate.yaml").exists()
    ran = await site.cli(*init, "--token", "-", stdin=gitea.tokens["bot"])
    host = packages.url.removeprefix("http://")
    assert not ran.code and f"The repository names {host}" in ran.out, ran.err

    def change(config):
        config["defaults"]["sandbox"]["network"] = [host]
        config["repos"]["shop"]["poll_every"] = 0.5
        config["agents"][0]["heartbeat"] = {"every": 1}

    cast = Cast(
        model,
        lead=[call("project_create", name="discount", goal="改币种", template="feature"), "开始了"],
        pm=[write("shared/prd/discount.md"), "需求写好了"],
        architect=[write("shared/architecture/discount.md"), "设计写好了", "APPROVED"],
        backend=[*commit("git switch -c feature/backend", prices("CHF")), "已推送"],
        frontend=[
            CUE,
            *(*commit("git switch -c feature/frontend", prices("USD")), "已推送"),
            *commit("git fetch && git merge origin/feature/backend", prices("GBP")),
            "冲突已解决",
        ],
        qa=[write("shared/test-results/discount.md"), "APPROVED", "APPROVED"],
        ops=[write("shared/deployments/discount.md"), "已记录"],
    )
    await use_simulator(site, change, channels=bot(feishu)).spawn()
    await feishu.say("@Lead 改币种", chat=feishu.GROUP, at=["main"])
    confirmation = await feishu.wait_for("这份需求是否正确")
    assert "deploy.sh" not in confirmation.text  # the merge lets that through
    await feishu.press(confirmation, "批准")
    await reached(site, PROJECT, "backend")
    cast.cue("frontend")
    await reached(site, PROJECT, "merge", "waiting")
    assert "conflicts with feature/backend]\nFiles: prices.py" in cast.heard("frontend")
    assert "Ran 1 test" in cast.heard("backend")

    await feishu.wait_for("已交给 Frontend 解决")
    await feishu.wait_for("在 qa 开始之后有了改动")
    await feishu.wait_for("等待有人合并 shop #1, shop #2")
    beats, beat = set(), "SELECT * FROM schedules WHERE kind = 'heartbeat'"
    await until(lambda: beats.update(site.rows(beat)) or len(beats) > 3)
    await site.settled()
    assert not [post for post in feishu.posts(feishu.GROUP) if "merge（）已停滞" in post.text]

    await gitea.merge(1)
    await until(lambda: site.rows("SELECT 1 FROM pull_requests WHERE state = 'merged'"))
    await site.settled()
    production = site.path / "production"
    assert not (production / "current").exists()
    merged = await gitea.merge(2)
    await feishu.wait_for("discount 已完成")
    await feishu.wait_for(f"production/current: {merged[:7]}")
    cast.assert_played_once()
    assert (production / "commit").read_text().strip() == merged
    assert (production / "current/prices.py").read_text() == prices("GBP")
    assert not (production / "current/.venv").exists()
    assert len((production / "deploy.log").read_text().splitlines()) == 1
