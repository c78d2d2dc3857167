"""A failed run reaches the group, and its author."""

import asyncio
import json
from datetime import UTC, datetime
from urllib.parse import urlencode

import pytest
from structlog.testing import capture_logs

from channels.github import Settings
from store.engine import StoreUnavailable
from tests.payloads.github import REPOSITORY, events_of_no_failure, pull_request_event, run_event
from tests.payloads.job_logs import JOB_LOGS
from tests.simulators.github import FakeGitHub, deliver
from tests.simulators.model import call, failure
from tests.support.wire import sample, sample_path, until


@pytest.fixture
async def github():
    async with FakeGitHub() as server:
        yield server


@pytest.fixture
def team(site, telegram, github, model):
    model.answer = lambda _: "Restore the check, @Ann @all"

    def configure(language="en", **settings):
        to = {"channel": "telegram", "chat": telegram.GROUP}
        tools = {"allow": ["ci_failure", "delegate"]}
        return site.configure(
            [{"id": "lead"}, {"id": "ci", "name": "CI", "tools": tools, "talks_to": "lead"}],
            channels={
                "telegram": {"main": telegram.account(groups="*")},
                "github": {"ci": github.account(deliver_to=to, **settings)},
            },
            language=language,
            bindings=[{"agent": "ci", "match": {"channel": "github"}}],
            people=[
                {"name": "Ann", "admin": True, "telegram": telegram.ANN, "github": "ann"},
                {"name": "Bob", "telegram": telegram.BOB, "github": "BOB"},
            ],
        )

    return configure


async def test_a_signed_failure_is_posted_once_however_often_it_is_delivered(team, telegram, model):
    site = await team().spawn()
    answers = await asyncio.gather(*(deliver(site, run_event(), delivery="d1") for _ in range(5)))
    assert {answer.status_code for answer in answers} == {200}
    await site.settled()
    await site.kill()
    await site.spawn()
    await deliver(site, run_event(), delivery="d1")
    await deliver(site, urlencode({"payload": json.dumps(run_event())}).encode())
    await site.settled()
    [card] = telegram.posts(telegram.GROUP)
    assert all(
        part in card.text for part in (REPOSITORY, "Test", "master", "assert 1 == 2", "Restore")
    )
    assert ([asked.agent for asked in model.asked], card.edits) == (["ci"], 0)


async def test_bad_requests_are_refused_and_other_events_dropped(team, telegram):
    site = await team().start()
    assert (await deliver(site, run_event(), secret="wrong")).status_code == 401
    assert (await deliver(site, b"{not json")).status_code == 400
    assert (await deliver(site, b" " * (26 << 20))).status_code == 413
    for name, payload in [*events_of_no_failure(), ("something_new", {"repository": 5})]:
        assert (await deliver(site, payload, name)).status_code == 200
    assert site.rows("SELECT DISTINCT tier FROM receipts") == [("ignored",)]


async def test_published_events_are_dropped_until_the_run_in_one_has_failed(team, telegram):
    names = [path.name for path in sample_path("github").glob("*.json")]
    site = await team().start()
    for name in names:
        answer = await deliver(site, sample(f"github/{name}"), name.split(".")[0])
        assert answer.status_code == 200
    assert site.rows("SELECT DISTINCT tier FROM receipts") == [("ignored",)]
    assert len(names) > 10
    failed = sample("github/workflow_run.completed.json")
    failed["workflow_run"]["conclusion"] = "failure"
    await deliver(site, failed)
    assert "master" in (await telegram.wait_for("assert 1 == 2")).text


async def test_check_tries_the_token_and_each_repository(github):
    async def passes(**settings):
        adapter = Settings(**github.account(**settings)).open(None)
        try:
            return [finding.ok for finding in await adapter.check()]
        finally:
            await adapter.close()

    assert await passes() == await passes(base_url=f"{github.url}/api/v3") == [True]
    assert await passes(token="expired") == [False]
    assert await passes(repos=[REPOSITORY, "octo-org/typo"]) == [True, False]


async def test_an_event_named_in_events_reaches_the_agent(team, telegram, model):
    site = await team(events=["pull_request.opened"]).start()
    for action in ("opened", "closed"):
        await deliver(site, payload := pull_request_event(action), "pull_request")
    await site.settled()
    assert payload["pull_request"]["title"] in model.asked[0].last
    assert len(telegram.posted) == 1


async def test_only_the_author_of_the_file_named_in_the_failure_is_mentioned(
    team, telegram, github
):
    github.log = b"FAILED tests/test_login.py::test_it - `@Ann` [x](tg://user?id=501)\n"
    github.commit("0ld0000", "eve", "Add the test", "tests/test_login.py")
    github.commit("b0b0000", "bob", "Drop a check @Ann", "src/login.py")
    github.commit("a440000", "ann", "Mend a typo", "README.md")
    github.runs = [run_event("success", head_sha="0ld0000")["workflow_run"]]
    await deliver(await team().start(), run_event())
    card = await telegram.wait_for("b0b0000")
    assert card.mentions == [telegram.BOB]
    assert "Kind: test" in card.text


async def test_repeats_update_one_card_and_a_success_marks_it_fixed(team, telegram, github, model):
    site = await team().start()

    async def report(*arguments, **run):
        await deliver(site, run_event(*arguments, **run))
        await site.settled()
        return telegram.posted[0].text

    await report(id=10)
    assert "Failed 2 times" in await report(id=11)
    assert "CI failed" in await report("success", id=9)
    assert "CI failed" in await report("success", id=12, head_branch="other")
    assert "Fixed" in await report("success", id=13)
    assert (len(telegram.posted), len(model.asked)) == (1, 1)
    assert "Fixed" in await report(id=14)
    assert "CI failed" in telegram.posted[1].text


async def test_a_reply_to_the_card_continues_with_its_agent_and_its_log(team, telegram, model):
    await deliver(site := await team().start(), run_event())
    card = await telegram.wait_for("CI failed")
    await site.settled()
    model.answer = lambda a: (
        a.results[0] if a.results else call("ci_failure", repository=REPOSITORY, run=7)
    )
    await telegram.say("look again", chat=telegram.GROUP, reply_to=card)
    await telegram.wait_for("Failed jobs: ubuntu")
    assert model.asked[1].agent == "ci"
    assert "[step] Run pytest" in model.asked[1].last


async def test_the_agent_may_delegate_its_advice(team, telegram, model):
    def answer(asked):
        if asked.agent == "lead":
            return "Revert it"
        return asked.results[0] if asked.results else call("delegate", agent="lead", task="why?")

    site, model.answer = await team().start(), answer
    await deliver(site, run_event())
    assert "CI failed" in (await telegram.wait_for("Revert it")).text


async def test_the_plain_alert_goes_out_without_logs_or_a_model(team, telegram, github, model):
    github.log, model.answer = None, lambda _: failure(404)
    await deliver(site := await team().start(), run_event())
    await site.settled()
    [card] = telegram.posted
    assert "CI failed" in card.text
    assert "No log: GitHub answered 410" in card.text
    assert "404" in card.text.partition("No advice: ")[2]


async def test_a_slow_model_does_not_hold_up_the_alert(team, telegram, model, set_constant):
    set_constant("gateway.ci.pipeline.CARD_SECONDS", 0.05)

    async def answer(_):
        await telegram.wait_for("CI failed")
        return "Late advice"

    site, model.answer = await team().start(), answer
    await deliver(site, run_event())
    assert (await telegram.wait_for("Late advice")).edits == 1
    assert len(telegram.posted) == 1


async def test_the_model_gets_at_most_8_kb_for_each_log(team, github, model):
    site = await team().start()
    for number, log in enumerate(JOB_LOGS.values(), 1):
        github.log = log
        await deliver(site, run_event(id=number))
        await site.settled()
    errors = "did not answer", "the basket is empty", "was not declared", "shop:0.0 not found"
    assert all(error in asked.last for error, asked in zip(errors, model.asked, strict=True))
    assert max(asked.size for asked in model.asked) <= 8000


async def test_polling_announces_only_new_failures_across_a_restart(team, telegram, github):
    github.finish(1, "before")
    site = await team(mode="polling", repos=REPOSITORY, every=0.05, secret=None).start()
    await until(lambda: github.polls > 1)
    github.finish(2, "during")
    await telegram.wait_for("during")
    await site.stop()
    github.finish(3, "meanwhile")
    await site.start()
    await telegram.wait_for("meanwhile")
    await site.settled()
    assert len(telegram.posted) == 2


async def test_polling_follows_a_long_run_that_newer_ones_push_off_the_list(
    team, telegram, github, set_constant
):
    set_constant("channels.github.polling.PAGE", 2)
    slow = run_event(None, id=1, head_branch="slow", status="in_progress")["workflow_run"]
    github.runs = [slow]
    site = await team(mode="polling", repos=REPOSITORY, every=0.02).start()
    await until(lambda: github.polls > 1)
    github.runs[:0] = [run_event("success", id=n)["workflow_run"] for n in (4, 3, 2)]
    await until(lambda: site.rows("SELECT 1 FROM kv WHERE value LIKE '%stragglers%:[1]%'"))
    slow |= {"status": "completed", "conclusion": "failure"}
    await telegram.wait_for("slow")


@pytest.mark.parametrize("mode", ["polling", "webhook"])
async def test_a_rerun_far_down_the_list_is_announced(team, telegram, github, set_constant, mode):
    set_constant("channels.github.polling.PAGE", 2)
    set_constant("channels.github.polling.OLDER_PAGE_SECONDS", 0)
    for number in range(1, 12):
        github.finish(number, f"branch{number}", days_ago=3)
    for run in github.runs:
        run["created_at"] = run["updated_at"]
    github.runs[-2]["run_attempt"] = 2  # before the gateway's time
    site = await team(mode=mode, repos=REPOSITORY, every=0.02).start()
    if mode == "polling":
        await until(lambda: github.polls > 8)
    else:
        await deliver(site, run_event("success", id=11))
        await site.stop()
    now = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
    github.runs[-1] |= {"run_attempt": 2, "updated_at": now, "head_branch": "again"}
    if mode == "webhook":
        await site.start()
    await telegram.wait_for("again")
    await site.settled()
    assert len(telegram.posted) == 1


async def test_a_failure_whose_webhook_found_the_gateway_down_is_announced(team, telegram, github):
    redelivered = github.finish(1, "redelivered", days_ago=2)
    github.finish(2, "before", days_ago=1)
    await deliver(site := await team().start(), github.finish(3, "heard"))
    await deliver(site, redelivered)
    await site.settled()
    await site.stop()
    assert github.polls == 0
    github.finish(4, "meanwhile")
    await site.start()
    await telegram.wait_for("meanwhile")
    await site.settled()
    assert (len(telegram.posted), github.polls) == (3, 1)


async def test_what_an_expired_token_could_not_fetch_is_announced_with_a_new_one(
    team, telegram, github
):
    github.finish(1, "meanwhile", days_ago=1)
    site = await team(token="expired").start()
    await site.gateway.accounts.lines["github", "ci"].remember(f"heard:{REPOSITORY}", "2020")
    await site.stop()
    with capture_logs() as logs:
        await site.start()
        await until(lambda: any(each["event"] == "cannot catch up" for each in logs))
    await deliver(site, github.finish(2, "heard"))
    await site.settled()
    await site.stop()
    await team().start()
    await telegram.wait_for("meanwhile")
    await site.settled()
    assert len(telegram.posted) == 2


async def test_a_failure_that_met_a_database_outage_is_fetched_without_a_restart(
    team, telegram, github, monkeypatch
):
    site, failures = await team().start(), [StoreUnavailable("away") for _ in range(2)]
    accept = site.gateway.intake.accept

    async def away_at_first(*given):
        if failures:
            raise failures.pop()
        await accept(*given)

    monkeypatch.setattr(site.gateway.intake, "accept", away_at_first)
    github.finish(1, "unheard")
    assert (await deliver(site, run_event(id=1))).status_code == 503
    await telegram.wait_for("unheard")


async def test_catching_up_reaches_back_no_further_than_receipts(team, telegram, github):
    github.finish(1, "forgotten", days_ago=8)
    github.finish(2, "meanwhile", days_ago=5)
    site = await team().start()
    await site.gateway.accounts.lines["github", "ci"].remember(f"heard:{REPOSITORY}", "2020")
    await site.stop()
    await site.start()
    await telegram.wait_for("meanwhile")
    await site.settled()
    assert len(telegram.posted) == 1


async def test_neither_a_job_without_a_log_nor_a_netrc_hides_the_error(
    team, telegram, github, tmp_path, monkeypatch
):
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login ann password pw")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    github.lost_runners = 1
    await deliver(await team().start(), run_event())
    assert "assert 1 == 2" in (await telegram.wait_for("CI failed")).text


async def test_stop_in_the_chat_does_not_lose_the_alert(team, telegram, model):
    site, model.answer = await team().start(), lambda _: asyncio.Event().wait()
    await deliver(site, run_event())
    await until(lambda: model.asked)
    await telegram.say("/stop", chat=telegram.GROUP)
    await telegram.wait_for("CI failed")
    await site.settled()
    assert site.rows("SELECT 1 FROM tasks WHERE ended_at IS NULL") == []


async def test_long_advice_leaves_the_card_one_message(team, telegram, model):
    site, model.answer = await team().start(), lambda _: "Look closely. " * 500
    for number in (10, 11):
        await deliver(site, run_event(id=number))
        await site.settled()
    [card] = telegram.posted
    assert "Failed 2 times" in card.text


async def test_a_log_that_is_too_slow_is_named_as_the_cause(team, telegram, github, set_constant):
    set_constant("channels.github.evidence.PATIENCE", 0.2)
    github.log_hangs = True
    await deliver(await team("zh").start(), run_event())
    assert "没有日志：GitHub 响应太慢" in (await telegram.wait_for("CI 失败")).text


async def test_a_card_sent_to_a_moved_groups_new_id_takes_replies(team, telegram, model):
    site = await team().start()
    await telegram.upgrade(telegram.BASIC_GROUP, telegram.GROUP)
    await deliver(site, run_event())
    card = await telegram.wait_for("CI failed")
    await site.settled()
    await telegram.say("why?", chat=telegram.GROUP, reply_to=card)
    await site.settled()
    assert [asked.agent for asked in model.asked] == ["ci", "ci"]


async def test_a_success_that_a_workflow_takes_still_marks_the_card_fixed(team, telegram):
    trigger = {"webhook": "github", "filter": {"conclusion": "success"}}
    flow = {"trigger": trigger, "steps": [{"id": "cheer", "agent": "lead"}]}
    (site := team()).write("workflows/passed.yaml", json.dumps(flow))
    await deliver(await site.start(), run_event(id=10))
    await site.settled()
    await deliver(site, run_event("success", id=11))
    await site.settled()
    assert len((await site.api.get("/runs"))["items"]) == 1
    assert "Fixed" in telegram.posted[0].text
