"""One exam for every chat adapter: the real gateway and SDK against the platform's simulator."""

from pkgutil import resolve_name

import pytest

from channels.protocol import Editor
from crewgate.errors import DeliveryError
from crewgate.message import Address, Button, Outbound
from store.engine import StoreUnavailable
from tests.channels.documents import FAMILY, FORGERIES, words
from tests.support.wire import until

SIMULATORS = {
    "discord": "FakeDiscord",
    "feishu": "FakeFeishu",
    "slack": "FakeSlack",
    "telegram": "FakeTelegram",
    "whatsapp": "FakeWhatsApp",
}


def on(*names):
    return pytest.mark.parametrize("platform", [n for n in SIMULATORS if n in names], indirect=True)


everywhere = on(*SIMULATORS)
# WhatsApp has no groups, edits or connection.
in_groups = on(*SIMULATORS.keys() - {"whatsapp"})


@pytest.fixture
async def platform(request, site, set_constant):
    set_constant("gateway.core.outbox_sender.LONGEST_PAUSE", 0.05)  # between a reply's attempts
    simulator = resolve_name(f"tests.simulators.{request.param}:{SIMULATORS[request.param]}")
    async with simulator() as server:
        yield server
        await site.kill()


@pytest.fixture
async def line(platform, join, model):
    model.answer = lambda asked: f"heard {asked.last.split()[-1]}"
    made = await join(platform)
    await until(lambda: made.up)
    return made


def place(platform, chat=None):
    direct = Address(platform.channel, "main", platform.direct_chat(platform.ANN))
    return Address(platform.channel, "main", chat, "group") if chat else direct


async def post(line, outbound, key="key"):
    parts = enumerate(line.adapter.render(outbound))
    return [await line.adapter.send(outbound.address, part, f"{key}-{n}") for n, part in parts]


def last_words(platform):
    return [text.split()[-1] for text in platform.texts()]


@everywhere
async def test_a_redelivered_message_is_answered_once(platform, line, site):
    await platform.say("one")
    await platform.wait_for("heard one", platform.direct_chat(platform.ANN))
    await platform.redeliver()
    await platform.say("two")
    await platform.wait_for("heard two")
    await site.settled()
    assert last_words(platform) == ["one", "two"]
    assert site.rows("SELECT count(*) FROM receipts") == [(2,)]


@everywhere
async def test_a_message_that_could_not_be_stored_comes_again(platform, line, site, monkeypatch):
    intake, failures = site.gateway.intake, [StoreUnavailable("away")]
    accept = intake.accept

    async def away_once(*given):
        if failures:
            raise failures.pop()
        await accept(*given)

    monkeypatch.setattr(intake, "accept", away_once)
    await platform.say("precious")
    await platform.wait_for("heard precious")
    assert not failures


@everywhere
async def test_a_stranger_reaches_no_model(platform, line, site, model):
    await platform.say("let me in", user=platform.EVE)
    await platform.wait_for("crewgate pair approve", platform.direct_chat(platform.EVE))
    assert not model.asked


@in_groups
async def test_own_and_other_bots_messages_wake_nobody(platform, line, site, model):
    await platform.say("@PM", chat=platform.GROUP)
    await platform.echo(await platform.wait_for("heard"))
    await platform.say("@PM beep", user=platform.OTHER_BOT, chat=platform.GROUP, at=["main"])
    await platform.say("small talk", chat=platform.GROUP)
    await platform.say("last", chat=platform.GROUP, at=["main"])
    await platform.wait_for("heard last")
    await site.settled()
    assert [asked.agent for asked in model.asked] == ["pm", "lead"]


@in_groups
async def test_two_agents_hand_off_under_their_own_names(platform, line, site, model):
    def answer(asked):
        if asked.agent == "pm":
            return "the spec"
        return "all done" if "the spec" in asked.last else "@PM write a spec"

    model.answer = answer
    await platform.say("@Lead a login page", chat=platform.GROUP)
    await platform.wait_for("all done")
    said = [("Lead", "write a spec"), ("PM", "the spec"), ("Lead", "all done")]
    for text, (name, content) in zip(platform.texts(platform.GROUP), said, strict=True):
        assert text.startswith(name) and content in text


@everywhere
async def test_long_unicode_text_arrives_whole_and_in_order(platform, line, site, model):
    prose = " ".join(f"W{n}W 汉字{FAMILY}" for n in range(900))
    code = "\n".join(f"x = 'W{n}W 😀'" for n in range(900, 1400))
    model.answer = lambda _: f"{prose}\n\n```python\n{code}\n```\n\nThe end"
    await platform.say("go on")
    await platform.wait_for("The end")
    whole = "".join(platform.texts())
    assert len(platform.posted) > 1
    assert words(whole) == words(prose + code)
    assert sum(text.count(FAMILY) for text in platform.texts()) == 900


@everywhere
async def test_failures_are_classified_for_the_outbox(platform, line):
    await platform.say("hello")
    await platform.wait_for("heard hello")
    outcomes = []
    for fault in ("rate_limit", "outage", "lost_answer"):
        platform.faults.append(fault)
        before = platform.attempts
        with pytest.raises(DeliveryError) as failure:
            await post(line, Outbound(place(platform), fault), fault)
        assert platform.attempts == before + 1, "the outbox alone retries"
        outcomes.append(failure.value.outcome)
    assert outcomes[0] == "retry" and outcomes[2] == "uncertain"
    assert outcomes[1] in ("retry", "uncertain")


@everywhere
async def test_a_reply_outlasts_a_rate_limit_and_an_outage(platform, line, site):
    platform.faults += ["outage", "rate_limit"]
    await platform.say("patience")
    await platform.wait_for("heard patience")
    await site.settled()
    assert (last_words(platform), platform.attempts) == (["patience"], 3)


@everywhere
async def test_a_lost_answer_repeats_a_reply_only_where_there_is_no_key(platform, line, site):
    platform.faults.append("lost_answer")
    await platform.say("again")
    await platform.wait_for("heard again")
    await site.settled()
    assert last_words(platform) == ["again"] * (1 if platform.SENDS_ONCE else 2)


@everywhere
async def test_a_revoked_token_is_reported_and_replies_wait_for_it(platform, line, site, model):
    def revoke(_):
        platform.revoked.add("main")
        return "kept for later"

    model.answer = revoke
    await platform.say("hello")
    ((reason,),) = await until(lambda: site.rows("SELECT error FROM outbox WHERE error <> ''"))
    problems = [finding.text for finding in await line.adapter.check() if not finding.ok]
    assert problems and not platform.posted
    values = dict(line.settings).values()
    secrets = [each.get_secret_value() for each in values if hasattr(each, "get_secret_value")]
    assert not any(
        f"{secret}/" in said or (len(secret) > 9 and secret in said)
        for secret in secrets
        for said in (reason, *problems)
    )
    platform.revoked.clear()
    await platform.wait_for("kept for later")
    assert all(finding.ok for finding in await line.adapter.check())


@in_groups
async def test_removal_from_a_chat_ends_the_retries(platform, line, site, model):
    def remove(_):
        platform.removed.add(("main", platform.GROUP))
        return "too late"

    model.answer = remove
    await platform.say("@Lead hello", chat=platform.GROUP)
    await until(lambda: site.rows("SELECT 1 FROM outbox WHERE state = 'failed'"))
    await site.settled()
    assert site.rows("SELECT state FROM outbox") == [("failed",)]
    assert not platform.posted


@in_groups
async def test_a_thread_is_its_own_conversation_and_keeps_its_replies(platform, line, model):
    model.answer = lambda asked: "heard inside" if "inside" in asked.last else "heard outside"
    await platform.say("@Lead inside", chat=platform.GROUP, thread=platform.THREAD)
    inside = await platform.wait_for("heard inside")
    await platform.say("@Lead outside", chat=platform.GROUP)
    outside = await platform.wait_for("heard outside")
    assert (inside.chat, inside.thread) == (platform.GROUP, platform.THREAD)
    assert (outside.chat, outside.thread) == (platform.GROUP, "")
    assert "inside" not in model.asked[-1].everything


@in_groups
async def test_a_reply_reaches_the_agent_that_wrote(platform, line, site, model):
    await platform.say("@Dev first", chat=platform.GROUP)
    first = await platform.wait_for("heard first")
    await site.settled()
    await platform.say("second", chat=platform.GROUP, reply_to=first.id)
    await platform.wait_for("heard second")
    assert [asked.agent for asked in model.asked] == ["dev", "dev"]


@everywhere
async def test_a_pressed_button_is_its_command_from_whoever_pressed(platform, line):
    await platform.say("hello")
    await platform.wait_for("heard hello")
    buttons = (Button("Who am I", "/id"), Button("Green", "green"))
    await post(line, Outbound(place(platform, platform.GROUP), "Choose", "Lead", buttons=buttons))
    question = await platform.wait_for("Choose")
    await platform.press(question, "Who am I")
    await platform.wait_for(platform.ANN, question.chat)
    await platform.press(question, "Green")
    await platform.wait_for("heard green", question.chat)


@in_groups
async def test_only_the_mentions_that_the_gateway_asks_for_notify(platform, line, site, model):
    forged = " ".join(FORGERIES)
    text = f"@Ann look: {forged}\n\n```\n{forged} @Ann\n```\n\n| {forged} |\n|-|\n| x |\n\nThe end"
    model.answer = lambda _: text
    await platform.say("@Lead hello", chat=platform.GROUP)
    await platform.wait_for("The end")
    assert [who for each in platform.posted for who in each.mentions] == [platform.ANN]


@in_groups
async def test_a_message_can_be_edited(platform, line):
    assert isinstance(line.adapter, Editor)
    draft = Outbound(place(platform, platform.GROUP), "Sure?", "PM", buttons=(Button("Yes", "y"),))
    (message_id,) = await post(line, draft)
    (part,) = line.adapter.render(Outbound(draft.address, "Settled", "PM"))
    for _ in range(2):  # a repeat changes nothing, and is no failure
        await line.adapter.edit(draft.address, message_id, part)
    (edited,) = platform.posted
    assert edited.text.endswith("Settled") and not edited.buttons


@everywhere
async def test_a_file_goes_out(platform, line, tmp_path):
    await platform.say("hello")
    await platform.wait_for("heard hello")
    (report := tmp_path / "报告 1.pdf").write_bytes(b"%PDF-1.4")
    await post(line, Outbound(place(platform), "Here", "PM", files=(str(report),)))
    assert [file for each in platform.posted for file in each.files] == [(report.name, b"%PDF-1.4")]
    report.unlink()
    with pytest.raises(DeliveryError) as failure:
        await post(line, Outbound(place(platform), "", files=(str(report),)), "gone")
    assert failure.value.outcome == "rejected"


@on("discord", "slack", "telegram", "whatsapp")
async def test_a_file_comes_in(platform, line, site):
    await platform.say("see", **platform.document("notes.txt", b"the file's words"))
    await platform.wait_for("heard")
    assert [path.read_bytes() for path in site.path.rglob("*notes.txt")] == [b"the file's words"]


@in_groups
async def test_a_cut_connection_heals_and_misses_nothing(platform, line):
    await platform.disconnect()
    await platform.say("back")
    await platform.wait_for("heard back")
    assert line.up


@in_groups
async def test_the_console_shows_a_group_as_the_platform_would(site, platform, set_constant):
    bob, group, channel = platform.BOB, platform.GROUP, platform.channel
    set_constant("channels.discord.readers.FRESH_SECONDS", 0)
    channels = {channel: {"main": platform.account(groups=[group])}}
    await site.configure(channels=channels, people=[{"name": "Bob", channel: bob}]).start()
    await until(lambda: site.gateway.accounts.lines[channel, "main"].up)
    token = (await site.api.post("/tokens", name="Bob", person="Bob"))["token"]
    as_bob, hides_history = {"authorization": f"Bearer {token}"}, channel in ("feishu", "telegram")

    async def reads_the_group(topic=""):
        chat = {"chat": f"{channel}::{group}{topic}"}
        answer = await site.http.get("/messages", params=chat, headers=as_bob)
        assert (platform.TITLE in answer.text) == answer.is_success
        return answer.is_success and answer.text

    await platform.say("before he came", chat=group)
    assert not await reads_the_group()
    await platform.say("hello", user=bob, chat=group)
    assert ("before he came" in await reads_the_group()) != hides_history
    await platform.leave(platform.EVE, group)
    assert await reads_the_group()
    await platform.leave(bob, group)
    if channel != "discord":
        await platform.say("/status", user=bob, chat=group)  # as an old card's button does
    await platform.say("now that he has gone", chat=group)
    assert not await reads_the_group()
    await platform.say("I am back", user=bob, chat=group)
    assert ("he has gone" in await reads_the_group()) != hides_history
    if channel == "discord":
        await platform.say("in here", user=bob, chat=group, thread=platform.THREAD, roles=["72"])
        for inside in ({bob}, set()):
            platform.in_private_thread = inside
            assert bool(await reads_the_group(f":topic:{platform.THREAD}")) == bool(inside)
        for who, what in ((platform.GUILD, "deny"), ("72", "allow"), (bob, "deny")):
            platform.overwrites.append({"id": who, "allow": "0", "deny": "0", what: str(1 << 16)})
            assert bool(await reads_the_group()) == (what == "allow")
        platform.overwrites.clear()
        platform.revoked = True  # so nobody can tell
        assert not await reads_the_group()
    if platform.channel == "telegram":  # in a large group
        left = {"status": "left", "user": {"id": int(bob), "first_name": "Bob"}}
        chat = {"id": int(group), "type": "supergroup"}
        await platform.push({"chat_member": {"chat": chat, "new_chat_member": left}})
        assert not await reads_the_group()
    if platform.channel == "slack":  # while the gateway is stopped
        await site.stop()
        platform.drops_events = True
        await platform.leave(bob, group)
        await platform.say("after the stop", chat=group)
        await site.start()
        await until(lambda: site.rows("SELECT 1 FROM messages WHERE text = 'after the stop'"))
        assert not await reads_the_group()
