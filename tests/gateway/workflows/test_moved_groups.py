"""What is aimed at a group's new id joins the room that the group had under its old one."""

from tests.support.workflows import TEAM, in_group, run_flow, to_group, write_flow


async def moved_room(site, telegram):
    await site.start()
    await telegram.upgrade(telegram.BASIC_GROUP, telegram.GROUP)
    await telegram.say("hello", chat=telegram.GROUP, at=["main"])
    await site.settled()
    [(room,)] = site.rows("SELECT DISTINCT room FROM messages")
    assert telegram.BASIC_GROUP in room
    return room


async def test_a_heartbeat_posts_in_the_groups_one_room(site, model, telegram):
    beat = {"every": 0.1, "deliver_to": to_group(telegram)}
    in_group(site, telegram, [TEAM[0] | {"heartbeat": beat}])
    model.answer = lambda asked: "The disk is full" if "[Heartbeat]" in asked.last else "Hi"
    room = await moved_room(site, telegram)
    site.write("agents/lead/HEARTBEAT.md", "Look at the disk.")
    await telegram.wait_for("The disk is full", telegram.GROUP)
    assert site.rows("SELECT DISTINCT room FROM messages") == [(room,)]


async def test_a_workflow_posts_and_asks_in_the_groups_one_room(site, telegram):
    steps = [
        {"id": "say", "message": "Ready", "channel": "telegram", "target": telegram.GROUP},
        {"id": "ask", "approve": "Ship it?"},
    ]
    write_flow(in_group(site, telegram), steps, deliver_to=to_group(telegram))
    room = await moved_room(site, telegram)
    await run_flow(site)
    await telegram.wait_for("Ship it?", telegram.GROUP)
    assert site.rows("SELECT DISTINCT room FROM messages") == [(room,)]


async def test_a_board_goes_on_in_a_group_that_moves_under_it(site, telegram):
    def board(chat):
        return (
            f"deliver_to: {{channel: telegram, chat: {chat}}}\n"
            "stages: {a: {approve: Start}, b: {owner: writer, blocked_by: a}}"
        )

    site.write("projects/early/STATUS.yaml", board(telegram.BASIC_GROUP))
    await in_group(site, telegram).start()
    await telegram.wait_for("Project early", telegram.BASIC_GROUP)
    await site.stop()
    room = await moved_room(site, telegram)
    await telegram.say("/approve", chat=telegram.GROUP)
    await telegram.wait_for("early is complete", telegram.GROUP)
    await telegram.wait_for("2 of 2", telegram.GROUP)
    site.write("projects/late/STATUS.yaml", board(telegram.GROUP))
    await telegram.wait_for("Project late", telegram.GROUP)
    assert site.rows("SELECT DISTINCT room FROM messages") == [(room,)]
