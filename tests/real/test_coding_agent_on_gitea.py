"""dev-team's whole delivery on a real Gitea, with OpenCode as Backend."""

from tests.gateway.templates.stage import CUE, Until
from tests.real.delivery import CHECK, CLONE, deliver, packages  # noqa: F401
from tests.real.gitea import gitea  # noqa: F401
from tests.simulators.model import call


def in_opencode(work):
    def bash(command):
        return call("bash", command=command, workdir=CLONE, description="A step")

    opening = call("crewgate_pull_request", repo="shop", title="Discount", body="As asked.")
    return [
        CUE,
        bash(work.first),
        *(call("write", filePath=f"{CLONE}/{n}", content=text) for n, text in work.files.items()),
        bash(CHECK),
        bash("git add -A && git commit -m 'Give a discount'"),
        CUE,
        Until("is open at", opening),
        work.answer,
    ]


async def test_a_request_becomes_a_pull_request(site, model, feishu, gitea, packages):  # noqa: F811
    backend = {"runtime": "opencode", "commands": None}
    await deliver(site, model, feishu, gitea, packages, killed=False, lines=in_opencode, **backend)
    assert site.rows("SELECT DISTINCT purpose FROM calls WHERE agent = 'backend'") == [("program",)]
