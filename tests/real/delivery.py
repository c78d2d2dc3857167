"""dev-team on a real Gitea: a request becomes a pull request, is reviewed, merged and deployed."""

import io
import zipfile
from dataclasses import dataclass

import pytest
from aiohttp import web

from gateway.team.starter import TeamRepository
from tests.gateway.templates.stage import CUE, Cast, Until, bot, crash, install, reached
from tests.simulators.model import call
from tests.support.wire import LocalServer, until

PROJECT, BRANCH, CLONE = "/projects/discount", "feature/discount", "repos/shop"
SETUP = "python3 -m pip install --quiet --target .packages -r requirements.txt"
CHECK = "PYTHONPATH=.packages python3 -m unittest"
_WHEEL = "cents-1.0-py3-none-any.whl"


def prices(currency="EUR", discount=0):
    return f'from cents import show\n\nRULES = "{currency}", {discount}\n\n\n' + (
        "def total(cents):\n    currency, discount = RULES\n"
        '    return f"{show(cents * (100 - discount) // 100)} {currency}"\n'
    )


def price_test(expected):
    return (
        "import unittest\n\nfrom prices import total\n\n\nclass Prices(unittest.TestCase):\n"
        f'    def test_total(self):\n        self.assertEqual(total(1000)[:-4], "{expected}")\n'
    )


@dataclass
class Work:
    """One round of Backend's: a command, then files to write, a commit and the pull request."""

    first: str
    files: dict[str, str]
    answer: str


ROUNDS = (
    Work(
        f"git switch -c {BRANCH}",
        {"prices.py": prices(discount=20), "test_prices.py": price_test("8.00")},
        "Everything is 20% off.",
    ),
    Work(
        "git fetch origin",
        {"prices.py": prices(discount=10), "test_prices.py": price_test("9.00")},
        "It is 10% now.",
    ),
    Work(
        "git fetch origin && git merge origin/main",
        {"prices.py": prices("CHF", 10)},
        "Both changes hold.",
    ),
)


def in_our_own_loop(work):
    """Backend's lines for a round. It stops at each of its two cues."""
    return [
        CUE,
        call("exec", command=work.first, cwd=CLONE),
        [call("write", path=f"{CLONE}/{name}", content=text) for name, text in work.files.items()],
        call("exec", command=CHECK, cwd=CLONE),
        call("exec", command="git add -A && git commit -m 'Give a discount'", cwd=CLONE),
        CUE,
        Until("is open at", call("pull_request", repo="shop", title="Discount", body="As asked.")),
        work.answer,
    ]


class PackageServer(LocalServer):
    """A Python package index that has one wheel."""

    def __init__(self):
        super().__init__()
        self.downloads = 0
        self.app.router.add_get("/simple/cents/", self._listing)
        self.app.router.add_get(f"/{_WHEEL}", self._wheel)

    async def _listing(self, request):
        return web.Response(text=f'<a href="/{_WHEEL}">{_WHEEL}</a>', content_type="text/html")

    async def _wheel(self, request):
        self.downloads += 1
        with zipfile.ZipFile(data := io.BytesIO(), "w") as wheel:
            wheel.writestr("cents.py", 'def show(cents):\n    return f"{cents / 100:.2f}"\n')
            for name, text in {
                "METADATA": "Metadata-Version: 2.1\nName: cents\nVersion: 1.0\n",
                "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
                "RECORD": "",
            }.items():
                wheel.writestr(f"cents-1.0.dist-info/{name}", text)
        return web.Response(body=data.getvalue())


@pytest.fixture
async def packages():
    async with PackageServer() as server:
        yield server


async def deliver(
    site, model, feishu, gitea, packages, *, killed, lines=in_our_own_loop, **backend
):
    """`lines` gives Backend's part for a `Work`, and `backend` changes its entry in `agents`."""
    seed = {"prices.py": prices(), "test_prices.py": price_test("10.00")}
    seed |= {".gitignore": ".packages/\n__pycache__/\n"}
    seed |= {"requirements.txt": f"--index-url {packages.url}/simple/\ncents==1.0\n"}
    gitea.commit("main", seed)
    settings = gitea.repo_config(setup=SETUP, check=CHECK)
    repository = TeamRepository("shop", settings, [CHECK])

    def change(config):
        config["defaults"]["sandbox"]["network"] = [packages.url.removeprefix("http://")]
        next(agent for agent in config["agents"] if agent["id"] == "backend").update(backend)

    cast = Cast(
        model,
        lead=[
            call("project_create", name="discount", goal="A discount", template="change"),
            "Begun.",
        ],
        backend=[line for work in ROUNDS for line in lines(work)],
        architect=[CUE, call("read_branch", repo="shop", branch=BRANCH), "APPROVED\nIt is tested."]
        * len(ROUNDS),
    )
    await install(
        site, "dev-team", change=change, repository=repository, channels=bot(feishu)
    ).spawn()

    async def step_done():
        if killed:
            await crash(site)

    async def work_a_round(answer):
        before = gitea.head(BRANCH)
        for _ in ("it has its task", "it has committed"):
            await cast.reaches_cue("backend")
            await step_done()
            cast.cue("backend")
        await until(lambda: gitea.head(BRANCH) != before)
        await until(gitea.pulls)
        if answer == ROUNDS[0].answer:  # in mid-call: Gitea has the pull request, and we may not
            await step_done()
        return gitea.head(BRANCH)

    async def review(round):
        await cast.reaches_cue("architect")
        await step_done()
        cast.cue("architect")
        await reached(site, PROJECT, "merge", "waiting", round)

    await feishu.say("@Lead give a discount", chat=feishu.GROUP, at=["main"])
    await feishu.wait_for("Begun.")
    first = await work_a_round(ROUNDS[0].answer)
    await feishu.wait_for("Pull request #1")
    await review(1)
    assert '+RULES = "EUR", 20' in cast.heard("architect") and packages.downloads
    await site.settled()
    await step_done()

    await gitea.review(1, "Too much.", lines=[("prices.py", 3, "Make it 10%.")])
    second = await work_a_round(ROUNDS[1].answer)
    assert "Make it 10%." in cast.heard("backend") and second != first

    async def answers():
        comments = await gitea.api("GET", "issues/1/comments")
        return [each for each in comments if ROUNDS[1].answer in each["body"]]

    await until(answers)
    await review(2)
    await site.settled()
    await step_done()

    gitea.commit("main", {"prices.py": prices("CHF")}, "Sell in francs")
    third = await work_a_round(ROUNDS[2].answer)
    assert "conflicts with it in:\n- 'prices.py'" in cast.heard("backend")
    await feishu.wait_for(ROUNDS[2].answer)
    await review(3)
    assert '+RULES = "CHF", 10' in cast.heard("architect")
    await site.settled()
    production = site.path / "production"
    assert not (production / "current").exists()

    if killed:
        await site.kill()
    await gitea.review(1, "Thanks.", "APPROVED")
    merged = await gitea.merge(1)
    gitea.commit("main", {"later.txt": "Not part of this deployment."})
    if killed:
        await site.spawn()
    await feishu.wait_for("discount is complete")
    await site.settled()
    await step_done()
    await site.settled()

    cast.assert_played_once()
    (pull,) = await gitea.pulls()
    assert pull["merged"] and pull["head"]["sha"] == third and len(await answers()) == 1
    assert (production / "commit").read_text().strip() == merged
    assert (production / "current/prices.py").read_text() == prices("CHF", 10)
    assert not (production / "current/later.txt").exists()
    assert len((production / "deploy.log").read_text().splitlines()) == 1
    (card,) = [post for post in feishu.posts(feishu.GROUP) if "#1 Discount" in post.text]
    assert "Merged #1" in card.text
    told = "\n".join(post.text for post in feishu.posts(feishu.GROUP))
    assert told.count("waits for a person to merge") == 3 and told.count("deploy has run") == 1
    assert told.count("are done again") == 2
    assert gitea.tokens["bot"] not in "".join(asked.everything for asked in model.asked)
