"""An agent's pull requests on a real Gitea, with the real tools and the console's card."""

import sqlite3
from contextlib import closing

from tests.real.gitea import gitea  # noqa: F401
from tests.simulators.model import call
from tests.support.repos import in_clone, pull_request, start_team
from tests.support.wire import until


async def has_noticed(forge, commit):
    return (await forge.api("GET", "git/refs/pull/1/head"))[0]["object"]["sha"] == commit


async def test_a_red_build_the_button_and_more_work_on_the_merged_branch(gitea, site, model):  # noqa: F811
    def answer(asked):
        if not asked.results:
            edit = "git switch -q feature/cart || git switch -qc feature/cart; echo x >> cart.txt"
            return call("exec", command=f"cd repos/shop; {edit}; git add .; git commit -m Cart")
        if "Pull request" in asked.results[-1]:
            return asked.results[-1]
        return call("pull_request", repo="shop", title="Add a cart")

    async def card_with(text):
        cards = (each for each in (await site.api.get("/chat"))["items"] if each["slot"])
        return next((each for each in cards if text in each["text"]), None)

    model.answer = answer
    agent = {"id": "main", "repos": {"shop": "write"}, "tools": {"allow": ["exec", "group:repo"]}}
    repos = {"shop": gitea.repo_config(check="test -s cart.txt")}
    await site.configure(agents=[agent], repos=repos).start()
    await site.chat("Add a cart")
    first = gitea.head("feature/cart")
    [stale] = (await until(lambda: card_with(first[:7])))["buttons"]

    await gitea.api("POST", f"statuses/{first}", state="failure", context="ci", description="Boom")
    await until(lambda: any("Boom" in each.last for each in model.asked))
    await site.settled()
    second = gitea.head("feature/cart")
    assert f"latest commit is `{second[:7]}`" in (await site.chat(stale["command"]))[0]["text"]

    await until(lambda: has_noticed(gitea, second))
    [button] = (await card_with(second[:7]))["buttons"]
    assert "Merged #1 into `main`." in [each["text"] for each in await site.chat(button["command"])]

    await site.chat("Add more")
    assert {each["number"]: each["merged"] for each in await gitea.pulls()} == {1: True, 2: False}
    assert second[:7] in (await card_with("Merged #1"))["text"]
    assert await card_with("Pull request #2")


async def test_a_merge_is_found_after_a_crash_that_lost_its_pull_request(gitea, site):  # noqa: F811
    await start_team(site, gitea.repo_config())
    await in_clone(site, "git switch -qc feature/购物车; touch a; git add a; git commit -qm A")
    assert "#1 is open" in await pull_request(site)
    await site.stop()
    with closing(sqlite3.connect(site.path / ".crewgate/crewgate.db")) as database, database:
        database.execute("DELETE FROM pull_requests")
    theirs = gitea.commit("feature/购物车", {"a": "A person's"})
    await until(lambda: has_noticed(gitea, theirs))
    merged = await gitea.merge(1, "squash")
    await gitea.api("DELETE", "branches/feature/购物车")
    await site.start()
    assert "#1 has already been merged" in await pull_request(site)
    [(details,)] = site.rows("SELECT details FROM pull_requests")
    assert merged in details and not gitea.head("feature/购物车")
