"""However a turn ends, its preview is not left half written."""

import asyncio

import pytest

from channels.feishu.drafts import CardDraft
from channels.previews import EditedMessage
from crewgate.errors import DeliveryError
from gateway.streaming.platform_previews import PlatformPreview
from store import outbox
from tests.simulators.feishu import MENTION_ONLY
from tests.simulators.feishu_api import CARDKIT
from tests.simulators.feishu_cards import Refusal
from tests.simulators.model import call, failure
from tests.support.wire import until


@pytest.fixture(params=["telegram", "feishu"])
def platform(request, set_constant, monkeypatch):
    set_constant("gateway.streaming.platform_previews.SLOWING", 0)  # only the first pause is left
    set_constant("gateway.streaming.platform_previews.TIDY_SECONDS", 0.02)
    set_constant("gateway.streaming.platform_previews.TYPING_AFTER_SECONDS", 0)
    set_constant("gateway.streaming.typing_indicators.SWEEP_SECONDS", 0.02)
    monkeypatch.setattr(CardDraft, "pace", 0)
    monkeypatch.setattr("channels.telegram.sending.EditedMessage", quick_message)
    return request.getfixturevalue(request.param)


def quick_message(*arguments, **settings):
    return EditedMessage(*arguments, **settings | {"pace": 0})


@pytest.fixture
def previewed(site, platform, model):
    """Returns once the group shows a preview. The model then goes on with `then`."""

    async def begin(then, **config):
        shown = []

        async def answer(asked):
            if not (asked.results or asked.is_greeting):
                return call("kv_get", key="k")
            if not shown:
                shown.append(await platform.wait_for("kv_get"))
            return await then(asked)

        model.answer = answer
        account = platform.account(groups="*", streaming=True)
        people = [{"name": "Ann", platform.channel: platform.ANN}]
        site.configure(channels={platform.channel: {"main": account}}, people=people, **config)
        await site.start()
        await platform.say("go", chat=platform.GROUP, at=["main"])
        return await until(lambda: shown and shown[0])

    return begin


def saying(answer):
    return lambda _: asyncio.sleep(0, answer)


def never(_):
    return asyncio.Event().wait()


async def test_no_reply_takes_the_preview_back(previewed, platform, site):
    preview = await previewed(saying("NO_REPLY"))
    assert await platform.wait_for("Nothing to add") is preview
    await site.settled()
    assert site.rows("SELECT name FROM slots UNION SELECT slot FROM previews") == []


async def test_a_failure_takes_the_preview_back_and_says_why(previewed, platform):
    preview = await previewed(saying(failure(400, "bad prompt")))
    assert await platform.wait_for("Not finished") is preview
    assert await platform.wait_for("bad prompt") is not preview


async def test_stop_takes_the_preview_back(previewed, platform, site, database_url, monkeypatch):
    monkeypatch.setenv("CREWGATE_DATABASE_URL", database_url)
    preview = await previewed(never)
    await platform.say("/stop", chat=platform.GROUP, at=["main"])
    assert await platform.wait_for("Not finished") is preview


async def test_an_answer_after_a_wait_is_a_new_message(previewed, platform):
    async def ask(asked):
        return "Blue it is" if "blue" in asked.last else call("ask_human", question="Colour?")

    preview = await previewed(ask)
    assert await platform.wait_for("To be continued") is preview
    question = await platform.wait_for("Colour?")
    await platform.say("blue", chat=platform.GROUP, at=["main"], reply_to=question)
    assert await platform.wait_for("Blue it is") is not preview


async def test_a_restart_takes_over_the_preview(previewed, platform, site, model):
    preview = await previewed(never)
    await site.stop()
    model.answer = lambda _: "The answer"
    await site.start()
    assert await platform.wait_for("The answer") is preview
    assert len(platform.posted) == 1


async def test_a_preview_whose_id_never_arrived_shows_no_half_answer(site, platform, model):
    async def answer(asked):
        if not asked.results:
            return call("kv_get", key="k")
        await until(lambda: platform.posted)
        return "The answer"

    model.answer, platform.faults = answer, ["lost_answer"]
    account = platform.account(groups="*", streaming=True)
    await site.configure(channels={platform.channel: {"main": account}}).start()
    await platform.say("go", chat=platform.GROUP, at=["main"])
    await site.settled()
    assert platform.texts() == ["…"] * (not platform.SENDS_ONCE) + ["The answer"]
    assert site.rows("SELECT platform_id FROM sent") == [(platform.posted[-1].id,)]


@pytest.mark.parametrize("platform", ["feishu"], indirect=True)
@pytest.mark.parametrize(("lacks", "repeat_gets"), [(set(), "a refusal"), ({CARDKIT}, "no id")])
async def test_a_card_whose_first_update_breaks_still_becomes_the_reply(
    site, platform, model, lacks, repeat_gets
):
    async def answer(asked):
        if not asked.results:
            return call("kv_get", key="k")
        await until(lambda: 2200 in platform.refused)
        return "The answer"

    model.answer, platform.repeat_gets = answer, repeat_gets
    platform.refusals["patch" if lacks else "change_card"] += [Refusal(2200, "internal", 500)]
    account = platform.account(scopes=MENTION_ONLY - lacks, groups="*", streaming=True)
    await site.configure(channels={"feishu": {"main": account}}).start()
    await platform.say("go", chat=platform.GROUP, at=["main"])
    await site.settled()
    assert platform.texts() == ["The answer"]


@pytest.mark.parametrize("platform", ["telegram"], indirect=True)
async def test_a_turn_that_ends_as_its_preview_begins_is_not_held_up(
    site, platform, model, set_constant, monkeypatch
):
    """The turn ends while the preview asks the store whether it may post."""
    asking, closing = asyncio.Event(), asyncio.Event()
    close = PlatformPreview.close

    async def slowly(transition, *arguments, **more):
        result = await run(transition, *arguments, **more)
        if transition == outbox.lanes.is_busy:
            asking.set()
            await closing.wait()
        return result

    async def answer(asked):
        return "The answer" if asked.results and await asking.wait() else call("kv_get", key="k")

    set_constant("gateway.streaming.platform_previews.CLOSING_SECONDS", 3600)
    monkeypatch.setattr(PlatformPreview, "close", lambda self: closing.set() or close(self))
    model.answer, account = answer, platform.account(groups="*", streaming=True)
    await site.configure(channels={"telegram": {"main": account}}).start()
    run, site.gateway.store.run = site.gateway.store.run, slowly
    await platform.say("go", chat=platform.GROUP, at=["main"])
    await site.settled()
    assert platform.texts() == ["The answer"]


@pytest.mark.parametrize("platform", ["feishu"], indirect=True)
async def test_a_reaction_that_outlived_its_process_is_taken_away(previewed, platform, site):
    await previewed(never)
    await until(lambda: platform.reactions)
    platform.refusals["unreact"] += [Refusal(2200, "internal error", 500)]
    await site.stop()
    assert platform.reactions
    site.configure(
        [{"id": "another"}], channels={"feishu": {"main": platform.account(streaming=True)}}
    )
    await site.start()
    await platform.wait_for("Not finished")
    await until(lambda: not site.rows("SELECT 1 FROM kv WHERE scope = 'signs'"))
    assert not platform.reactions


async def test_a_mention_in_a_previewed_reply_notifies_once(previewed, platform, site):
    await previewed(saying("Over to @Ann"))
    await site.settled()
    assert [len(post.mentions) for post in platform.posted[1:]] == [1], platform.posted


async def test_work_that_nobody_waits_for_has_no_preview(site, platform, model):
    async def answer(asked):
        await asyncio.sleep(0.1)
        return "NO_REPLY" if asked.results else call("kv_get", key="k")

    model.answer = answer
    hook = {"secret": "s", "deliver_to": {"channel": platform.channel, "chat": platform.GROUP}}
    channels = {platform.channel: {"main": platform.account(streaming=True)}}
    await site.configure(channels=channels | {"webhook": {"alerts": hook}}).start()
    await site.http.post(
        "/channels/webhook/alerts", content="fine", headers={"Authorization": "Bearer s"}
    )
    await site.settled()
    assert (len(model.asked), platform.posted) == (2, [])


async def test_a_preview_that_cannot_become_the_reply_points_to_it(
    previewed, platform, site, monkeypatch
):
    async def refusing_one_edit(_):
        adapter = site.gateway.accounts.channel(platform.channel, "main")
        edit = adapter.edit

        async def choosy(address, message, part):
            if "The answer" in repr(part):
                raise DeliveryError("too many tables", outcome="rejected")
            await edit(address, message, part)

        monkeypatch.setattr(adapter, "edit", choosy)
        return "The answer"

    await previewed(refusing_one_edit)
    await site.settled()
    assert platform.texts() == ["↓", "The answer"]
