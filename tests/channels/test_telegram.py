"""What is Telegram's own, beyond the contract suite."""

import asyncio
import json

import aiohttp
import pytest
from aiohttp import web

from crewgate.errors import DeliveryError
from crewgate.message import Address, Attachment, Outbound
from tests.payloads.telegram import FORUM, TOPIC, error, forum_updates
from tests.support.teams import TEAM
from tests.support.wire import LocalServer, free_port, until


def handing_off(asked):
    if asked.agent != "lead":
        return f"{asked.agent} is done"
    return "Summary" if "is done" in asked.last else "@PM spec it, @Dev build it"


def one_bot_each(site, telegram, group):
    bots = {agent["id"]: telegram.account(agent["id"], groups=[group]) for agent in TEAM}
    bindings = [{"agent": name, "match": {"channel": "telegram", "account": name}} for name in bots]
    people = [{"name": "Ann", "telegram": telegram.ANN}]
    return site.configure(TEAM, channels={"telegram": bots}, bindings=bindings, people=people)


async def send(line, text, chat="501", **post):
    address = Address("telegram", "main", chat, line.settings.kind_of(chat), post.pop("thread", ""))
    for part in line.adapter.render(Outbound(address, text, **post)):
        await line.adapter.send(address, part, "key")


async def test_the_starter_case_with_one_bot_on_the_real_server(site, model, telegram):
    model.answer = handing_off
    account = telegram.account(groups=[telegram.GROUP], allow_from=[telegram.ANN], streaming=True)
    await site.configure(TEAM, channels={"telegram": {"main": account}}).spawn()
    await telegram.say("@Lead build a login system", chat=telegram.GROUP)
    await telegram.wait_for("Summary")
    first, *answers, last = telegram.texts(telegram.GROUP)
    assert (first, last) == ("Lead\n@PM spec it, @Dev build it", "Lead\nSummary")
    assert sorted(answers) == ["Dev\ndev is done", "PM\npm is done"]
    await telegram.say("/agent pm")
    await telegram.say("between us")
    await telegram.wait_for("pm is done", telegram.ANN)
    assert "login" not in model.asked[-1].everything
    assert "9000:secret" not in site.log_file.read_text()


async def test_the_starter_case_with_a_bot_each_on_the_real_server(site, model, telegram):
    model.answer = handing_off
    await one_bot_each(site, telegram, telegram.GROUP).spawn()
    await until(lambda: all(bot.menus for bot in telegram.bots.values()))
    await telegram.say("build a login system", chat=telegram.GROUP, at=["lead"])
    await telegram.wait_for("Summary")
    first, *answers, last = telegram.posts(telegram.GROUP)
    assert (first.bot, last.bot, last.text) == ("lead", "lead", "Summary")
    assert first.mentions == [str(telegram.bots[name].id) for name in ("pm", "dev")]
    assert sorted((p.bot, p.text) for p in answers) == [
        ("dev", "dev is done"),
        ("pm", "pm is done"),
    ]
    await telegram.say("between us", bot="pm")
    assert (await telegram.wait_for("pm is done", telegram.ANN)).bot == "pm"
    assert "login" not in model.asked[-1].everything


async def test_bots_that_number_a_basic_group_differently_see_one_message(site, model, telegram):
    model.answer = lambda asked: f"{asked.agent} here"
    await one_bot_each(site, telegram, group := telegram.BASIC_GROUP).start()
    asked = await telegram.say("@Dev hello", chat=group)
    answer = await telegram.wait_for("dev here")
    await site.settled()
    assert answer.bot == "dev" and answer.reply_to in ("", asked)
    await telegram.say("and more", chat=group, reply_to=answer)
    await site.settled()
    assert [each.agent for each in model.asked] == ["dev", "dev"]


async def test_a_command_for_one_bot_is_answered_by_that_bot_alone(site, telegram):
    await one_bot_each(site, telegram, telegram.GROUP).start()
    await telegram.say("/id@stranger_bot", chat=telegram.GROUP)
    await telegram.say("/id@PM_bot", chat=telegram.GROUP)
    await site.settled()
    assert [(post.bot, telegram.ANN in post.text) for post in telegram.posted] == [("pm", True)]


async def test_an_agent_whose_name_ends_in_bot_can_be_typed(join, site, model, telegram):
    await join(
        telegram,
        [{"id": "lead"}, {"id": "code", "name": "CodeBot"}],
        {"defaults": {"talks_to": "*"}},
    )
    await telegram.say("@CodeBot hello", chat=telegram.GROUP)
    await site.settled()
    assert [asked.agent for asked in model.asked] == ["code"]


async def test_forum_updates_are_answered_where_they_were_written(join, site, telegram):
    await join(telegram, groups="*", require_mention=False)
    for update in forum_updates():
        await telegram.push(update)
        await site.settled()
    assert [(post.chat, post.thread) for post in telegram.posted] == [
        (str(FORUM), str(thread)) for thread in ("", "", TOPIC, TOPIC)
    ]


async def test_the_general_topics_id_is_left_out(join, telegram):
    await send(await join(telegram), "hello", telegram.GROUP, thread="1")
    assert "message_thread_id" not in telegram.posted[0].raw


async def test_a_bad_update_blocks_nothing(join, site, model, telegram):
    await join(telegram)
    bad = [{"message": {"text": "x"}}, {"message": 5}, {"callback_query": []}, {"novelty": {}}]
    await asyncio.gather(
        *map(telegram.push, bad), telegram.say("odd", entities=[{}]), telegram.say("fine")
    )
    await site.settled()
    assert [asked.last.split()[-1] for asked in model.asked] == ["fine"]


async def test_update_ids_may_start_again_after_an_idle_spell(join, telegram, set_constant):
    set_constant("channels.telegram.channel.POLL_SECONDS", 0.05)
    telegram.update_ids = iter([900, 3])
    await join(telegram)
    await telegram.say("/id")
    polls = telegram.calls["getUpdates"]
    await until(lambda: telegram.calls["getUpdates"] > polls + 1)
    await telegram.say("/id")
    await until(lambda: len(telegram.posted) == 2)


async def test_another_poller_is_explained(join, telegram):
    line = await join(telegram)
    await until(lambda: line.up and telegram.bots["main"].poll)
    async with aiohttp.request("POST", f"{telegram.url}/bot9000:secret/getUpdates", json={}):
        pass
    await until(lambda: "another program is polling" in line.error)
    await until(lambda: line.up)


async def test_a_reload_never_runs_two_pollers(join, site, telegram, quick_reload):
    first = await join(telegram)
    await telegram.say("/id")
    config = json.loads((site.path / "crewgate.yaml").read_text())
    site.write("crewgate.yaml", json.dumps(config | {"timezone": "Asia/Tokyo"}))
    await until(lambda: "Tokyo" in str(site.gateway.team.config.timezone))
    assert site.gateway.accounts.lines["telegram", "main"] is first
    config["channels"]["telegram"]["main"]["allow_from"] = [telegram.BOB]
    site.write("crewgate.yaml", json.dumps(config))
    await until(
        lambda: (new := site.gateway.accounts.lines.get(("telegram", "main"))) and new is not first
    )
    await telegram.say("/id", user=telegram.BOB)
    await telegram.wait_for(telegram.BOB)
    assert telegram.conflicts == 0


async def test_polling_takes_over_from_a_webhook(join, telegram):
    telegram.account()
    telegram.bots["main"].webhook = {"url": "https://old.example/hook"}
    line = await join(telegram)
    await until(lambda: line.up)
    assert not telegram.bots["main"].webhook


async def test_a_webhook_is_registered_and_needs_its_secret(join, site, telegram):
    line = await join(telegram, mode="webhook", secret="s3cret", webhook_url="https://a.example/t")
    await until(lambda: line.up)
    webhook, path = telegram.bots["main"].webhook, "/channels/telegram/main"
    assert (webhook["url"], webhook["secret_token"]) == ("https://a.example/t", "s3cret")
    right = {"X-Telegram-Bot-Api-Secret-Token": "s3cret"}
    wrong = {"X-Telegram-Bot-Api-Secret-Token": "other"}
    tried = [({}, b"{}"), (wrong, b"{}"), (right, b"{"), (right, b" " * (2 << 20)), (right, b"{}")]
    answers = [await site.http.post(path, headers=h, content=body) for h, body in tried]
    assert [answer.status_code for answer in answers] == [401, 401, 400, 413, 200]
    webhook["url"] = site.url + path
    await telegram.say("/id")
    await telegram.redeliver()
    await site.settled()
    assert len(telegram.posted) == 1 and not telegram.calls["getUpdates"]


async def test_a_webhook_that_the_user_registered_is_left_alone(join, site, telegram):
    line = await join(telegram, mode="webhook", secret="s3cret")
    url = f"{site.url}/channels/telegram/main"
    telegram.bots["main"].webhook = {"url": url, "secret_token": "s3cret"}
    await telegram.say("/id")
    await telegram.wait_for(telegram.ANN)
    assert all(finding.ok for finding in await line.adapter.check())
    assert not telegram.calls["setWebhook"] + telegram.calls["deleteWebhook"]


async def test_the_menu_is_in_english_and_chinese(join, telegram):
    await join(telegram, config={"language": "zh"})
    menus = telegram.bots["main"].menus
    await until(lambda: len(menus) == 3)
    assert menus[""] == menus["zh"] != menus["en"]
    assert {"help", "stop", "agent"} <= {each["command"] for each in menus["en"]}


async def test_refused_entities_fall_back_to_plain_text_that_notifies_nobody(join, telegram):
    telegram.refuses_entities = True
    await send(await join(telegram), "**See** [this](https://example.com), @somebody")
    (post,) = telegram.posted
    assert post.text == "See this (https://example.com), @\u2060somebody"
    assert not post.mentions


@pytest.mark.parametrize(
    ("refusal", "outcome", "wait"),
    [
        (error(400, "Bad Request: message is too long"), "rejected", None),
        (error(429, "Too Many Requests: retry after 9", retry_after=9), "retry", 9),
        (error(403, "Forbidden: user is deactivated"), "absent", None),
        (error(400, "Bad Request: wrong file_id"), "rejected", None),
    ],
)
async def test_errors_are_classified(join, telegram, refusal, outcome, wait):
    refusing = LocalServer()

    async def refuse(request):
        return web.json_response(refusal, status=refusal["error_code"])

    refusing.app.router.add_post("/{path:.*}", refuse)
    async with refusing:
        with pytest.raises(DeliveryError) as failure:
            await send(await join(telegram, base_url=refusing.url), "hello")
    assert (failure.value.outcome, failure.value.wait) == (outcome, wait)


async def test_a_long_reply_arrives_once_and_in_order_under_the_flood_limit(
    join, site, model, telegram
):
    telegram.flood = (2, 1)
    model.answer = lambda _: "\n\n".join(letter * 4000 for letter in "abcd")
    await join(telegram)
    await telegram.say("@Lead go on", chat=telegram.GROUP)
    await site.settled()
    assert telegram.texts() == [f"Lead\n{letter * 4000}" for letter in "abcd"]


async def test_a_refused_connection_is_retried_and_names_no_token(join, telegram):
    line = await join(telegram, base_url=f"http://127.0.0.1:{free_port()}")
    with pytest.raises(DeliveryError, match="cannot reach Telegram") as failure:
        await send(line, "hello")
    assert failure.value.outcome == "retry"
    assert "secret" not in await until(lambda: line.error)


async def test_calls_go_through_the_proxy(join, telegram):
    # The simulator takes a proxy's absolute URLs too, and nothing listens at `base_url`.
    await join(telegram, base_url="http://telegram.test", proxy=telegram.url)
    await telegram.say("/id")
    await telegram.wait_for(telegram.ANN)


async def test_a_send_to_a_moved_group_follows_it(join, site, model, telegram):
    def upgrade(_):
        telegram.moved[telegram.BASIC_GROUP] = "-100999"
        return "followed"

    model.answer = upgrade
    await join(telegram)
    await telegram.say("@Lead hello", chat=telegram.BASIC_GROUP)
    await telegram.wait_for("followed", "-100999")


async def test_what_cannot_be_fetched_is_refused_with_a_reason(join, telegram):
    line = await join(telegram)
    for attachment, reason in [
        (Attachment("other", "", "sticker"), "cannot be read .sticker"),
        (Attachment("file", "big", size=21 << 20), "larger than 20 MB"),
        (Attachment("file", "expired"), "(?i)wrong file_id"),
    ]:
        with pytest.raises(DeliveryError, match=reason) as failure:
            await line.adapter.fetch(Address("telegram", "main", "501"), attachment)
        assert failure.value.outcome == "rejected"
    assert telegram.calls["getFile"] == 1


async def test_a_picture_that_telegram_refuses_goes_as_a_file(join, telegram, tmp_path):
    (good := tmp_path / "a.png").write_bytes(b"\x89PNG")
    (odd := tmp_path / "b.png").write_bytes(b"odd")
    await send(await join(telegram), "", telegram.GROUP, thread="33", files=(str(good), str(odd)))
    assert [("photo" in post.raw, post.thread) for post in telegram.posted] == [
        (True, "33"),
        (False, "33"),
    ]


async def test_a_preview_is_a_draft_in_a_direct_chat_and_edits_in_a_group(join, telegram):
    line = await join(telegram)
    ids = []
    for address in (("501", "direct"), (telegram.GROUP, "group", "33")):
        draft = line.adapter.draft(Outbound(Address("telegram", "main", *address), ""), "")
        await draft.seen()
        ids.append(await draft.prepare())
        for text in ("**Hal", "**Half** way"):
            await draft.show(text)
        await until(lambda: address[0] in telegram.typing)  # noqa: B023
        await draft.close("")
    (post,) = telegram.posted
    assert telegram.drafts == [("501", "**Hal"), ("501", "Half way")]
    assert (ids, post.text, post.thread) == (["", post.id], "Half way", "33")


async def test_check_explains_privacy_mode_and_a_missing_group(join, telegram):
    line = await join(telegram, groups=[telegram.GROUP, "-100123:topic:7"])
    telegram.bots["main"].privacy = True
    telegram.removed.add(("main", "-100123"))
    findings = await line.adapter.check()
    assert any("/setprivacy" in finding.text for finding in findings)
    missing, deaf = [finding.text for finding in findings if not finding.ok]
    assert "not in group -100123" in missing and "make it an admin" in deaf
