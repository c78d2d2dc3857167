"""The nodes of a cluster wait out a provider's outage together."""

from tests.simulators.model import failure


async def test_parked_work_outlives_a_node_and_each_chat_is_told_once(
    cluster, site, telegram, model, set_constant
):
    set_constant("orchestration.parking.NOTICE_SECONDS", 0.1)
    set_constant("orchestration.parking.LONGEST_PROBE_PAUSE", 0.2)
    echo, model.answer = model.answer, lambda _: failure(503)
    site.configure(
        channels={"telegram": {"main": telegram.account(allow_from="*", streaming=False)}},
        people=[{"name": "Eve", "admin": True, "telegram": telegram.EVE}],
    )
    _, leaving = await cluster.start("all", "worker")
    users = [str(9000 + number) for number in range(6)]
    for user in users:
        await telegram.say(f"from {user}", user=user)
    for user in users:
        await telegram.wait_for("is kept", user)
    await telegram.wait_for("fake is unavailable")
    await leaving.stop()
    model.answer = echo
    await telegram.wait_for("fake is back")
    await cluster.settled()
    for user in users:
        assert telegram.texts(user)[1:] == [f"echo: from {user}"]
    assert len(telegram.texts(telegram.EVE)) == 2
