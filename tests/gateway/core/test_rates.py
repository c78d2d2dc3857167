"""Senders and webhooks that go past their rate."""

import asyncio

import migrations
from store import rates
from store.engine import open_store
from tests.support.wire import until


async def test_a_bucket_gives_out_exactly_its_tokens_and_refills(database_url):
    store = open_store(database_url)
    migrations.upgrade(store.engine)

    def spend(tx, at):
        tx.steady = 1_800_000_000 + at
        return rates.spend(tx, "key", 7, 70)

    async def granted(at):
        return sum(await asyncio.gather(*(store.run(spend, at) for _ in range(12))))

    assert [await granted(at) for at in (0, 9, 30, 10_000)] == [7, 0, 3, 7]
    await store.close()


async def test_a_sender_past_the_rate_is_told_once_and_can_still_stop(site, model, telegram):
    bots = {name: telegram.account(name, groups="*") for name in ("main", "second")}
    site.configure(channels={"telegram": bots}, rates={"sender": {"most": 2, "per": "1h"}})
    await site.start()
    for number in range(5):
        await telegram.say("small talk", chat=telegram.GROUP)
        await telegram.say(f"n{number}", chat=telegram.GROUP, at=["main", "second"])
        await site.settled()
    await telegram.say("from Bob", chat=telegram.GROUP, user=telegram.BOB, at=["main"])
    await site.settled()
    await telegram.say("/stop", chat=telegram.GROUP)
    await until(lambda: "No task is running" in telegram.texts()[-1])
    assert [asked.last.split()[-1] for asked in model.asked] == ["n0", "n1", "Bob"]
    assert sum("more than 2 messages in 3600 s" in text for text in telegram.texts()) == 1


async def test_a_webhook_past_the_rate_gets_429_and_leaves_no_receipt(site):
    hooks = {name: {"secret": "s3cret"} for name in ("loud", "quiet")}
    site.configure(channels={"webhook": hooks}, rates={"webhook": {"most": 2, "per": "1h"}})
    await site.start()

    async def send(account, key):
        headers = {"Authorization": "Bearer s3cret", "Idempotency-Key": key}
        return await site.http.post(f"/channels/webhook/{account}", content=key, headers=headers)

    answers = [await send("loud", key) for key in "aabc"] + [await send("quiet", "a")]
    assert [each.status_code == 429 for each in answers] == [False, False, False, True, False]
    assert "more than 2 events in 3600 s" in answers[3].json()["detail"]
    assert site.rows("SELECT count(*) FROM receipts") == [(3,)]
