"""/model."""

from tests.simulators.model import failure
from tests.support.any_chat import PlatformChat
from tests.support.wire import until

TEAM = [{"id": "main", "fallbacks": "fake/spare"}]


async def test_an_admin_switches_one_chat_and_back(any_chat, site, model):
    model.answer = lambda asked: (
        failure(404, "No such model") if asked.agent == "typo" else f"from {asked.agent}"
    )
    await any_chat.start(TEAM)
    say = any_chat.say
    assert "fake/main" in await say("/model")
    assert "stays as it was" in await say("/model fake/typo")
    assert "provider/model" in await say("/model nowhere/big")
    assert "from main" in await say("hello")
    assert "uses" in await say("/model fake/big")
    assert "fake/big" in await say("/model")
    assert "from big" in await say("hello")
    assert "from main" in str(await site.chat("hello", chat="another"))
    assert "its own model" in await say("/model default")
    assert "from main" in await say("hello")


async def test_a_colleague_may_only_look(platform_chat, model):
    await platform_chat.start()
    bob = platform_chat.platform.BOB
    assert "fake/main" in await platform_chat.say("/model", user=bob)
    assert "Only an admin" in await platform_chat.say("/model fake/big", user=bob)
    assert not model.asked


async def test_a_model_that_the_caps_cannot_count_is_not_used(site, model):
    far = {"far": {"base_url": "https://models.invalid/v1", "api_key": "key"}}
    await site.configure(TEAM, providers=far, budget={"daily": 5}).start()
    assert "price is not known" in str(await site.chat("/model far/big"))
    assert not model.asked


async def test_a_choice_outlives_a_restart_but_not_its_provider(site, model):
    other = {"other": {"base_url": f"{model.url}/v1", "api_key": "key"}}
    await site.configure(providers=other).start()
    await site.chat("/model other/big")
    for providers, expected in ((other, "big"), ({}, "main")):
        await site.stop()
        await site.configure(providers=providers).start()
        await site.chat("hello")
        assert model.asked[-1].agent == expected
    assert "is not used" in str(await site.chat("/model"))


async def test_work_that_waits_for_a_provider_goes_on_with_the_new_model(site, telegram, model):
    model.answer = lambda asked: (
        failure(503, retry_after=50) if asked.agent == "main" else f"from {asked.agent}"
    )
    await PlatformChat(site, telegram).start()
    await telegram.say("hello")
    await until(lambda: site.rows("SELECT 1 FROM tasks WHERE waits_for = 'provider'"))
    await telegram.say("/model fake/big")
    await telegram.wait_for("from big")
