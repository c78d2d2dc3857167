"""What is Slack's, Discord's or WhatsApp's own, beyond the contract suite."""

import asyncio
import sys

import pytest
from hypothesis import given, settings

from channels.discord import render as discord_render
from channels.slack import render as slack_render
from channels.whatsapp import messages as whatsapp_messages
from crewgate.errors import DeliveryError
from crewgate.message import Address, Attachment, Button, Mention, Outbound
from store import outbox
from store.outbox import Post
from tests.channels.documents import documents, words
from tests.simulators.discord import FakeDiscord
from tests.simulators.slack import FakeSlack
from tests.simulators.whatsapp import FakeWhatsApp
from tests.support.teams import TEAM
from tests.support.wire import until

PICTURE = "https://example.com/lead.png"
WITH_ICONS = [TEAM[0] | {"icon": PICTURE}, TEAM[1] | {"icon": "📋"}, TEAM[2] | {"icon": ":wrench:"}]


def simulated(simulator):
    @pytest.fixture
    async def fixture(site, model):
        model.answer = lambda asked: f"{asked.agent} here"
        async with simulator() as server:
            yield server
            await site.kill()

    return fixture


slack, discord, whatsapp = map(simulated, (FakeSlack, FakeDiscord, FakeWhatsApp))


async def test_a_deleted_message_is_not_shown_as_missed(join, site, model, slack, discord):
    for platform in (slack, discord):
        await join(platform)
        await platform.say("kept", chat=platform.GROUP)
        said = await platform.say("the secret", chat=platform.GROUP)
        if platform is slack:
            deleted = {"subtype": "message_deleted", "deleted_ts": said, "ts": "9.9"}
            await slack.event({"type": "message", "channel": slack.GROUP} | deleted)
        else:
            deleted = {"id": said, "channel_id": discord.GROUP, "guild_id": discord.GUILD}
            await discord.dispatch("MESSAGE_DELETE", deleted)
        await platform.say("@Lead hello", chat=platform.GROUP)
        await platform.wait_for("lead here")
        assert ["kept" in model.asked[-1].last, "secret" in model.asked[-1].last] == [True, False]
        await site.stop()


async def ask_each(platform, site):
    for name in ("Lead", "PM", "Dev"):
        await platform.say(f"@{name} hello", chat=platform.GROUP)
        await site.settled()
    return [post.raw for post in platform.posted]


@settings(max_examples=15)
@given(documents())
def test_any_markdown_is_within_each_platforms_limit_and_loses_no_word(text):
    post = Outbound(Address("any", "main", "1", "group"), text, "PM", (Mention("@Ann", "501"),))
    written = {
        4000: [slack_render.content(p, labelled=True)["text"] for p in slack_render.render(post)],
        2000: [
            discord_render.text_message(part, labelled=True).payload["content"]
            for part in discord_render.render(post)
        ],
        4096: [
            whatsapp_messages.content(p, "en")[1]["body"] for p in whatsapp_messages.render(post)
        ],
    }
    for most, texts in written.items():
        assert all(0 < len(each) <= most for each in texts)
        assert words(" ".join(texts)) == words(text)
    assert "<!" not in "".join(written[4000])


async def test_a_missing_extra_is_named_and_stops_no_other_account(site, telegram, monkeypatch):
    monkeypatch.setitem(sys.modules, "slack_sdk", None)
    accounts = {"slack": {"main": {"bot_token": "a", "app_token": "b"}}}
    accounts["slack"]["main"]["base_url"] = telegram.url
    await site.configure(channels=accounts | {"telegram": {"main": telegram.account()}}).start()
    lines = site.gateway.accounts.lines
    assert "`slack` extra" in await until(lambda: lines["slack", "main"].error)
    await until(lambda: lines["telegram", "main"].up)


async def test_slack_shows_each_agents_name_and_icon(join, site, slack):
    await join(slack, WITH_ICONS)
    shown = [
        (p["username"], p.get("icon_url"), p.get("icon_emoji"), p["text"])
        for p in await ask_each(slack, site)
    ]
    assert shown == [
        ("Lead", PICTURE, None, "lead here"),
        ("📋 PM", None, None, "pm here"),
        ("Dev", None, ":wrench:", "dev here"),
    ]


async def test_slack_labels_the_speaker_without_the_scope_and_check_says_so(join, slack):
    slack.scopes.remove("chat:write.customize")
    line = await join(slack)
    await slack.say("hello")
    assert (await slack.wait_for("lead here")).text == "*Lead*\nlead here"
    (problem,) = [finding.text for finding in await line.adapter.check() if not finding.ok]
    assert "chat:write.customize" in problem


async def test_slack_routes_by_team_and_reads_its_markup(join, model, slack):
    await join(slack, config={"bindings": [{"agent": "dev", "match": {"team": slack.TEAM}}]})
    await slack.push("events_api", {"event": {"type": "message"}})  # unreadable, yet acknowledged
    text = f"<@{slack.ME}> ask <@{slack.BOB}> if 1 &lt; 2 in <#C1|ops> <https://a.example|docs>"
    await slack.event(
        {"type": "message", "channel": slack.GROUP, "user": slack.ANN, "ts": "1.1", "text": text}
    )
    await slack.wait_for("dev here")
    assert "@crew ask @Bob if 1 < 2 in #ops [docs](https://a.example)" in model.asked[0].last


async def test_slack_gives_an_agent_the_message_that_a_thread_hangs_from(join, model, slack):
    await join(slack)
    parent = await slack.say("the build is red", user=slack.BOB, chat=slack.GROUP)
    await slack.say("@Dev why?", chat=slack.GROUP, thread=parent)
    assert (await slack.wait_for("dev here")).thread == parent
    assert "the build is red" in model.asked[0].last


async def test_slacks_one_slash_command_carries_ours(join, slack):
    await join(slack)
    command = {"command": "/crew", "channel_id": slack.GROUP, "user_id": slack.BOB}
    await slack.push("slash_commands", command | {"text": "id", "trigger_id": "1"})
    await slack.wait_for(slack.BOB)
    await slack.push("slash_commands", command | {"text": "plan it", "trigger_id": "2"})
    await slack.wait_for("lead here")


async def test_slack_renews_its_connection_without_going_down(join, slack):
    line = await join(slack)
    await until(lambda: line.up)
    since = line.since
    await slack.socket.send_json({"type": "disconnect", "reason": "refresh_requested"})
    await until(lambda: slack.calls["apps.connections.open"] == 2)
    await slack.say("hello")
    assert line.since == since


async def test_slacks_token_never_goes_to_another_host(join, slack, telegram):
    line = await join(slack)
    elsewhere = Attachment("file", f"{telegram.url}/file", "a.txt")
    with pytest.raises(DeliveryError, match="cannot be read"):
        await line.adapter.fetch(Address("slack", "main", "D1"), elsewhere)


async def test_an_echo_of_an_agents_post_is_not_even_recorded(join, site, slack, discord):
    for platform in (slack, discord):
        await join(platform)
        await platform.say("@PM hello", chat=platform.GROUP)
        await platform.echo(await platform.wait_for("pm here"))
        await site.stop()
    assert site.rows("SELECT sender FROM receipts ORDER BY sender") == [("501",), ("U501",)]


async def test_a_slow_reply_shows_a_sign_and_its_preview_becomes_the_reply(
    join, site, slack, discord
):
    for platform, signs in ((slack, slack.reactions), (discord, discord.typing)):
        line = await join(platform)
        post = Outbound(
            Address(platform.channel, "main", platform.GROUP, "group"), "", "PM", reply_to="1"
        )
        draft = line.adapter.draft(post, "")
        await draft.seen()
        await until(signs.copy)
        assert await draft.prepare() == await draft.prepare()
        await draft.show("Half way")
        await draft.close("")
        assert platform.texts() == ["PM\nHalf way"]
        await site.stop()
    assert slack.reactions == [("reactions.add", "1"), ("reactions.remove", "1")]


@pytest.fixture(params=["slack", "discord"])
def with_history(request):
    return request.getfixturevalue(request.param)


async def miss(platform, site, *texts, **where):
    """Stops the gateway for longer than the platform keeps its events."""
    await site.settled()
    await site.stop()
    await until(lambda: platform.socket is None)
    platform.session, platform.drops_events = None, True
    for text in texts:
        await platform.say(text, **where)
    platform.drops_events = False


def heard(site):
    rows = site.rows("SELECT text FROM messages WHERE text LIKE '%note %' ORDER BY id")
    return [text.split()[-1] for (text,) in rows]


async def test_what_was_said_while_stopped_is_caught_up_once_and_in_order(
    join, site, with_history, set_constant, monkeypatch
):
    set_constant("channels.discord.history.PAGE", 2)
    await join(platform := with_history)
    await platform.say("note 0", chat=platform.GROUP)
    await miss(platform, site, "note 1", "note 2", "@Dev note 3", chat=platform.GROUP)
    await site.start()
    await platform.wait_for("dev here", platform.GROUP)
    await miss(platform, site, "note 4", chat=platform.GROUP)
    monkeypatch.setattr("channels.backlog.Backlog.connected", lambda *_, **__: None)  # a long queue
    set_constant("channels.backlog.LIVE_WAIT", 60)
    await site.start()
    await platform.say("note 5", chat=platform.GROUP)
    assert heard(site) == list("012345") and len(platform.posted) == 1


async def test_a_gap_outlasts_failing_history_live_messages_and_a_restart(join, site, with_history):
    await join(platform := with_history)
    await platform.say("note 0")
    await miss(platform, site, "note 1")
    platform.history_is_down = True
    await site.start()
    await platform.say("note 2")
    await miss(platform, site)
    platform.history_is_down = False
    await site.start()
    await until(lambda: heard(site) == list("021"))


async def test_a_chat_that_first_spoke_during_a_stop_is_caught_up_through_rate_limits(
    join, site, with_history, set_constant
):
    set_constant("channels.discord.history.PAGE", 2)
    (platform := with_history).drops_events = True
    await platform.say("note 0, before the first start", chat=platform.GROUP)
    await asyncio.sleep(0.002)
    line = await join(platform)
    await until(lambda: line.up)
    await miss(platform, site, "note 1", "note 2", chat=platform.GROUP)
    platform.history_is_limited = True
    await site.start()
    await until(lambda: heard(site) == list("12"))


async def test_a_burst_keeps_its_order_and_every_one_of_many_chats_is_caught_up(
    join, site, discord
):
    await join(discord)
    await discord.say("note 0")
    others = (discord.say("hi", user=discord.OTHER_BOT, chat=str(n)) for n in range(1000, 1510))
    notes = (discord.say(f"note {n}", chat=discord.GROUP) for n in range(1, 9))
    await asyncio.gather(*others, *notes)
    await miss(discord, site, "note 9")
    await site.start()
    await until(lambda: heard(site) == list("0123456789"))


async def test_slack_edits_a_long_chinese_post_to_a_person(join, slack):
    line = await join(slack)
    person = Address("slack", "main", slack.ANN)
    part, *_ = line.adapter.render(Outbound(person, "汉字" * 1000))
    await line.adapter.edit(person, await line.adapter.send(person, part, ""), part)
    assert slack.posted[0].edits == 1


async def test_slack_catches_up_with_a_new_thread_under_an_agents_post(join, site, slack):
    await join(slack)
    await slack.say("@Dev hello", chat=slack.GROUP)
    post = await slack.wait_for("dev here")
    await slack.say("small talk", chat=slack.GROUP)
    await miss(slack, site, "and then?", chat=slack.GROUP, thread=post.id)
    await site.start()
    answer = await until(lambda: slack.posted[1:])
    assert [(each.text, each.thread) for each in answer] == [("Dev\ndev here", post.id)]


@pytest.mark.parametrize("state", ["active", "archived"])
async def test_discord_catches_up_with_a_new_thread_and_its_authors_roles(
    join, site, discord, state
):
    discord.threads_are = state
    binding = {"agent": "dev", "match": {"guild": discord.GUILD, "roles": ["72"]}}
    await join(discord, config={"bindings": [binding]})
    await discord.say("small talk", chat=discord.GROUP)
    where = {"chat": discord.GROUP, "thread": discord.THREAD}
    await miss(discord, site, "hello", at=["main"], roles=["72"], **where)
    await site.start()
    assert (await discord.wait_for("dev here")).thread == discord.THREAD


async def test_a_forward_arrives_as_a_quotation_with_its_file(
    join, site, model, slack, discord, whatsapp
):
    share = {"is_share": True, "text": "/stop"} | slack.document("s.txt", b"1")
    snapshot = {"message": {"content": "/stop"} | discord.document("d.txt", b"2")}
    for platform, text, more in (
        (slack, "", {"attachments": [share], "bot_id": None}),
        (discord, "", {"message_snapshots": [snapshot]}),
        (whatsapp, "/stop", {"context": {"forwarded": True}}),
    ):
        await join(platform)
        await platform.say(text, **more)
        await platform.wait_for("lead here")
        assert "[Forwarded]\n> /stop" in model.asked[-1].last
        await site.stop()
    assert sorted(path.read_bytes() for path in site.path.rglob("*[sd].txt")) == [b"1", b"2"]


async def test_discord_shows_each_agents_name_through_one_webhook(join, site, discord):
    await join(discord, [*WITH_ICONS[:2], {"id": "dev", "name": "Discord Dev", "aliases": "Dev"}])
    shown = [
        (p.get("username"), p.get("avatar_url"), p["content"])
        for p in await ask_each(discord, site)
    ]
    assert shown == [
        ("Lead", PICTURE, "lead here"),
        ("📋 PM", None, "pm here"),
        (None, None, "**Discord Dev**\ndev here"),  # a name that Discord bans
    ]


async def test_discord_replaces_a_deleted_webhook(join, site, discord):
    await join(discord)
    await discord.say("@Lead hello", chat=discord.GROUP)
    await site.settled()
    discord.webhooks.clear()
    assert [raw.get("username") for raw in await ask_each(discord, site)] == [
        "Lead",
        None,
        "PM",
        "Dev",
    ]


async def test_discord_labels_the_speaker_without_the_permission(join, discord):
    discord.may_manage_webhooks = False
    await join(discord)
    await discord.say("@PM hello", chat=discord.GROUP)
    assert (await discord.wait_for("pm here")).text == "**PM**\npm here"


async def test_discord_routes_by_guild_and_roles(join, site, model, discord):
    bindings = [
        {"agent": "pm", "match": {"guild": discord.GUILD}},
        {"agent": "dev", "match": {"guild": discord.GUILD, "roles": ["72"]}},
    ]
    await join(discord, config={"bindings": bindings}, groups=[discord.GUILD])
    asking = {"user": discord.BOB, "chat": discord.GROUP}
    await discord.say("hello", **asking, at=["main"], roles=["72"])
    await site.settled()
    await discord.say(f"<@&{discord.OWN_ROLE}> hello", **asking, mention_roles=[discord.OWN_ROLE])
    await site.settled()
    assert [asked.agent for asked in model.asked] == ["dev", "pm"]


async def test_discord_replays_what_was_said_during_a_restart(join, site, discord):
    await join(discord)
    await discord.say("/id")
    await site.settled()
    await site.stop()
    await until(lambda: discord.socket is None)
    missed = asyncio.create_task(discord.say("anyone?"))
    await site.start()
    await missed
    await discord.wait_for("lead here")
    assert discord.sessions == 1
    await until(lambda: site.rows("SELECT 1 FROM kv WHERE value = 's1'"))  # it has no gap
    await site.stop()
    await until(lambda: discord.socket is None)
    pages = discord.pages
    await site.start()
    await until(lambda: site.gateway.accounts.lines["discord", "main"].up)
    await discord.say("/id")
    assert (discord.sessions, discord.pages) == (1, pages)


async def test_discord_starts_anew_when_its_session_is_over(join, discord):
    line = await join(discord)
    await until(lambda: line.up)
    discord.session = None
    await discord.disconnect()
    await discord.say("hello")
    await discord.wait_for("lead here")
    assert discord.sessions == 2


async def test_discords_missing_intent_is_explained(join, discord):
    discord.may_read_content = False
    line = await join(discord)
    assert "Message Content Intent" in await until(lambda: line.error)
    assert [finding.text for finding in await line.adapter.check() if not finding.ok] == [
        line.error
    ]


async def test_whatsapps_webhook_needs_its_token_and_signature(join, site, model, whatsapp):
    await join(whatsapp)
    hello = {"hub.mode": "subscribe", "hub.challenge": "<b>1</b>"}
    tried = [hello | {"hub.verify_token": token} for token in (whatsapp.VERIFY, "wrong")]
    right, wrong = [await site.http.get("/channels/whatsapp/main", params=each) for each in tried]
    assert (right.text, wrong.status_code) == ("<b>1</b>", 401)
    assert right.headers["content-type"].startswith("text/plain")
    good = {"id": "1", "from": whatsapp.ANN, "type": "text", "text": {"body": "hello"}}
    assert await whatsapp.notify({"messages": [good]}, secret="wrong") == 401
    assert await whatsapp.notify({"messages": [good]}, number="another") == 200
    assert not site.rows("SELECT 1 FROM receipts")
    assert await whatsapp.notify({"messages": [{"type": "text"}, 5, good]}) == 200
    await until(lambda: model.asked)


async def test_whatsapp_answers_someone_who_hides_their_number(join, whatsapp):
    await join(whatsapp, allow_from="US.123")
    await whatsapp.say("hello", user="US.123")
    assert (await whatsapp.wait_for("lead here")).raw["recipient"] == "US.123"


async def test_whatsapp_takes_metas_largest_batch(join, whatsapp):
    await join(whatsapp)
    assert await whatsapp.notify({"statuses": [{"status": "read", "id": "w" * 2900}] * 1000}) == 200


@pytest.mark.parametrize("found_by", ["the gateway", "Meta", "Meta, later"])
async def test_a_post_outside_whatsapps_window_is_listed_and_goes_out_when_they_write(
    join, site, whatsapp, monkeypatch, found_by
):
    await join(whatsapp)
    if found_by != "Meta":
        await whatsapp.say("/id")
        await site.settled()
    with monkeypatch.context() as patch:
        patch.setattr("channels.whatsapp.channel.BOUNCE_SECONDS", 0)
        if found_by == "the gateway":
            patch.setattr("channels.whatsapp.window.WINDOW_SECONDS", -3600)
        digest = Post(Address("whatsapp", "main", f"+{whatsapp.ANN}"), "the digest", "pm", "PM")
        await site.gateway.store.run(outbox.add, digest)
        await site.settled()
        if found_by == "Meta, later":
            status = {"id": whatsapp.posted.pop().id, "recipient_id": whatsapp.ANN}
            failed = status | {"status": "failed", "errors": [{"code": 131047}]}
            assert await whatsapp.notify({"statuses": [status, 5, failed, failed]}) == 200
    ((reason,),) = site.rows("SELECT error FROM outbox WHERE state = 'failed'")
    assert "within 24 hours" in reason and "the digest" not in "".join(whatsapp.texts())
    await whatsapp.say("/id" if found_by == "Meta" else "good morning")
    await site.settled()
    assert "".join(whatsapp.texts()).count("the digest") == 1
    assert "the digest" in whatsapp.texts()[-2]
    assert not site.rows("SELECT 1 FROM outbox")


@pytest.mark.parametrize("name", ["slack", "discord", "whatsapp"])
async def test_every_one_of_many_choices_is_offered(
    join, site, model, name, slack, discord, whatsapp
):
    platform = {"slack": slack, "discord": discord, "whatsapp": whatsapp}[name]
    line = await join(platform)
    await platform.say("/id")
    await site.settled()
    buttons = tuple(Button(f"Choice {n}", f"pick {n}") for n in range(27))
    address = Address(name, "main", platform.direct_chat(platform.ANN))
    for n, part in enumerate(
        line.adapter.render(Outbound(address, "word " * 300, buttons=buttons))
    ):
        await line.adapter.send(address, part, f"key {n}")
    assert [label for post in platform.posted for label in post.buttons] == [
        b.label for b in buttons
    ]
    await platform.press(platform.posted[-1], "Choice 26")
    await platform.wait_for("lead here")
    assert model.asked[0].last.endswith("pick 26")
