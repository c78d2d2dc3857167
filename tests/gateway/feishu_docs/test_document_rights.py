"""Whose rights a read has, and who else could learn what it finds."""

import asyncio
import tarfile
from dataclasses import replace

from gateway.data.backups import back_up, restore
from gateway.feishu_docs.asker import asker_of
from gateway.feishu_docs.records import GRANTS
from gateway.team.folder import Folder
from tests.simulators.feishu_docs import BOT, FakeWorkspace
from tests.simulators.model import call
from tests.support.puppet import Puppet
from tests.support.tool_calls import last_context
from tests.support.wire import until

ANN, BOB, EVE, GROUP = (getattr(FakeWorkspace, name) for name in ("ANN", "BOB", "EVE", "GROUP"))
DENIED = "may not read this document"
PLANNER = {"id": "planner", "tools": {"allow": "group:projects"}, "talks_to": "*"}


async def test_what_only_the_bot_can_see_reaches_no_prompt(office, site, model, feishu):
    secret, listed = feishu.add("SALARIES"), feishu.add("the handbook")
    reads = [call("feishu_read", url=secret), call("feishu_read", url=listed)]
    order = Puppet.order(reads[0])
    site.write("workflows/staged.yaml", f"steps: [{{id: read, agent: pm, task: '{order}'}}]")
    await office.start(documents=listed)

    assert "declined to consent. Its owner can share" in await office.consent(
        secret, "access_denied"
    )
    assert "someone else used their consent card" in await office.consent(secret, "on_cfo")
    await office.card("nothing was authorised")
    assert DENIED in await office.consent(secret)
    assert DENIED in await office.read(listed)  # the list gives no person more rights

    def refusals():
        return sum(DENIED in "".join(asked.results) for asked in model.asked_of("pm"))

    await office.order(call("delegate", agent="pm", task=order))
    await until(lambda: refusals() == 1)
    await site.settled()
    model.answer = lambda a: (
        f"@pm {order}" if a.last.endswith("pass it on") else office.puppet.answer(a)
    )
    await feishu.say("pass it on", chat=GROUP)
    await until(lambda: refusals() == 2)
    await site.settled()
    await feishu.say("/workflow run staged", user=EVE, chat=GROUP)  # an admin has no more rights
    feishu.answer_card(await office.card("your consent", EVE), EVE)
    await until(lambda: refusals() == 3)
    await site.settled()

    since = len(model.asked)
    await office.use(call("schedule", action="add", text=order, after="1h", run=True))
    await site.execute("UPDATE chat_schedules SET due = due - 3600")
    await office.use(call("schedule", action="add", text="wake the timer", after="2h"))
    await until(lambda: any(DENIED in "".join(asked.results) for asked in model.asked[since:]))
    await site.settled()

    # A reviewer's comment runs on the account of whoever asked for the pull request.
    task, gateway = (await last_context(site)).task, site.gateway
    review = replace(task, origin=replace(task.origin, relayed=True))
    assert asker_of(gateway.team, gateway.accounts, task, "lead").ids
    assert not asker_of(gateway.team, gateway.accounts, review, "lead").ids

    refused, allowed = await office.puppet.all(*reads, agent="pm")  # a program, not a person
    assert "only the links under `documents`" in refused
    assert "the handbook" in allowed
    made = await site.api.post("/tokens", name="script", person="Eve")
    script = await site.api.post("/tokens", name="nightly", admin=True)
    site.http.headers["Authorization"] = f"Bearer {script['token']}"
    assert "the handbook" in (await office.puppet.all(reads[1], agent="pm", chat="nightly"))[0]
    site.http.headers["Authorization"] = f"Bearer {made['token']}"
    await site.api.post("/chat", text=Puppet.order(reads[1]), agent="pm")  # with Eve's own rights
    await until(lambda: refusals() == 4)
    assert "SALARIES" not in office.prompts

    # Eve withdraws in the console, when the app is no longer in use.
    await site.stop()
    await office.start(enabled=False)
    site.http.headers["Authorization"] = f"Bearer {made['token']}"
    assert len(await site.gateway.store.read(GRANTS.all)) == 2
    await site.api.post("/chat", text="/feishu forget", agent="pm")
    [kept] = await site.gateway.store.read(GRANTS.all)
    assert kept.endswith(ANN)


async def test_a_group_learns_only_what_it_may_read_or_the_asker_allows(
    office, site, model, feishu
):
    await office.start()
    shared, open_to_all = (
        feishu.add("ours", members={GROUP: "view"}),
        feishu.add("all", reach="tenant_readable"),
    )
    assert "ours" in await office.read(shared, chat=GROUP)
    assert "\nall\n" in await office.read(open_to_all, chat=GROUP)

    # Only Ann may read this one, and only she may let the group learn it, not Eve, an admin.
    own = feishu.add("DIARY", owner=ANN, title="Ann's")
    await office.order(call("feishu_read", url=own), chat=GROUP)
    card = await office.card("Ann's")
    await feishu.say(card.buttons["Allow"]["command"], user=EVE)
    await feishu.wait_for("No such read is waiting for you")
    await feishu.press(card, "Refuse")
    await until(lambda: "has not agreed" in office.prompts)
    await site.settled()

    # The bot manages this Base, and would see rows that are hidden from the group's members.
    rows = [("mine", 0), ("HIDDEN ROW", 0)]
    base = feishu.add(rows, "bitable", members={GROUP: "view"}, rows_for={ANN: 1})
    await office.order(call("feishu_read", url=base), chat=GROUP)
    feishu.answer_card(await office.card("your consent"), ANN)
    await feishu.press(await office.card("Allow it?"), "Allow")
    assert "| mine |" in (await office.results())[0]
    await site.settled()

    # Nothing is proved by a wiki's shortcut, nor for a group with outsiders.
    feishu.user_scopes.clear()
    shortcut = feishu.add(own.rpartition("/")[2], "wiki", reach="tenant_readable", is_shortcut=True)
    assert "could not be asked for" in await office.read(shortcut, user=BOB, chat=GROUP)
    lapsed = feishu.add("DIARY", reach="anyone_readable", external_access="closed")
    assert "could not be asked for" in await office.read(lapsed, user=BOB, chat=GROUP)
    told = [post for post in feishu.posts(GROUP) if "needs a word from" in post.text]
    assert len(told) == 2  # Ann's two reads; no card went to Bob
    feishu.modes[GROUP] = {"external": True}
    assert "could not be asked for" in await office.read(shared, user=BOB, chat=GROUP)
    behind_a_password = feishu.add("DIARY", reach="anyone_readable")
    await office.order(*[call("feishu_read", url=behind_a_password)] * 2, chat=GROUP)
    card = await office.card("Allow it?")
    await until(lambda: len(site.rows("SELECT 1 FROM tasks WHERE waits_for = 'consent'")) == 2)
    await feishu.press(card, "Refuse")
    assert ["has not agreed" in each for each in await office.results()] == [True, True]
    await site.settled()
    assert sum("Allow it?" in text for text in feishu.texts()) == 3  # one card for the two reads
    assert "DIARY" not in office.prompts
    assert "HIDDEN ROW" not in office.prompts


async def test_consent_survives_a_restart_stays_secret_and_can_be_withdrawn(
    office, site, feishu, tmp_path, capfd
):
    await office.start()
    plan = feishu.add("the plan\n" * 1300, members={}, unlisted=(ANN,))
    read = call("feishu_read", url=plan)
    await office.order(read, read)
    card = await office.card("your consent")
    await until(lambda: len(site.rows("SELECT 1 FROM tasks WHERE waits_for = 'consent'")) == 2)
    await feishu.say("/status")
    assert (await feishu.wait_for("lead: waiting for its asker")).text.count("waiting") == 1
    [waiting] = (await site.api.get("/requests"))["items"]
    await until(lambda: not site.rows("SELECT 1 FROM tasks WHERE state = 'running'"))
    assert "has a card about a document" in (await site.http.get(f"/requests/{waiting['id']}")).text
    await site.stop()
    feishu.answer_card(card, ANN)
    await office.start()
    assert [each.count("the plan") for each in await office.results()] == [1300, 1300]
    assert len(feishu.devices) == 1
    await site.settled()

    feishu.user_tokens.clear()
    feishu.refresh_errors.append(20050)
    assert "Try again later" in await office.read(plan)
    assert "the plan" in await office.read(plan)
    feishu.user_tokens.clear()
    feishu.refresh_tokens.clear()
    assert "the plan" in await office.consent(plan)
    feishu.user_tokens.clear()
    feishu.refresh_errors.append(20074)  # the app's switch for refreshing is off
    assert "the plan" in await office.consent(plan)
    await feishu.say("/feishu")
    await feishu.wait_for("Agents may read")

    await asyncio.to_thread(back_up, Folder(site.path), backup := tmp_path / "backup.tar.gz")
    await feishu.say("/feishu forget")
    await feishu.wait_for("withdrawn")
    assert "declined" in await office.consent(plan, "access_denied")
    await site.stop()
    await asyncio.to_thread(restore, Folder(site.path), backup, force=True)
    await office.start()
    await feishu.say("/feishu")
    await feishu.wait_for("holds no consent")
    assert "in time" in await office.consent(plan, "expired_token")

    with tarfile.open(backup) as archive:
        assert not [name for name in archive.getnames() if "consent" in name]
        kept = [archive.extractfile(each).read() for each in archive if each.isfile()]
    kept += (path.read_bytes() for path in site.path.rglob("*") if path.is_file())
    kept += (text.encode() for text in (office.prompts, *capfd.readouterr(), *feishu.texts()))
    assert not [secret for secret in feishu.issued if secret.encode() in b"".join(kept)]


async def test_several_nodes_refresh_a_token_once(office, cluster, feishu):
    from gateway.feishu_docs.asker import Asker, bot_of
    from gateway.feishu_docs.consent import Consent

    office.configure()
    nodes = await cluster.start("all", "worker")
    feishu.gateway_url = nodes[0].url
    await office.order(
        call("feishu_read", url=feishu.add("plan", members={BOT: "view"}, unlisted=(ANN,)))
    )
    feishu.answer_card(await office.card("your consent"), ANN)
    assert "plan" in (await office.results())[0]

    def consent_on(gateway):
        asker = Asker("main", bot_of(gateway.accounts, "main"), (ANN,), False, "", True, "")
        return Consent(gateway.team, gateway.store, asker)

    consents = [consent_on(node.gateway) for node in nodes * 3]
    stale = await consents[0].drive()
    fresh = await asyncio.gather(*(each.drive(stale) for each in consents))
    assert {each.user_token for each in fresh} == {feishu.issued[-2]} != {stale.user_token}
    assert feishu.refreshes == 1


async def test_an_admin_who_joins_a_turn_reads_with_their_own_rights(office, site, model, feishu):
    plan, diary = feishu.add("THE PLAN"), feishu.add("ANN'S DIARY")
    await office.start()
    read_diary = call("feishu_read", url=diary)
    handed_on = call("delegate", agent="pm", task=Puppet.order(read_diary))
    steps = [read_diary, handed_on, call("feishu_read", url=plan)]

    async def work(asked):
        if len(model.asked) == 1:
            await feishu.say(f"also read {diary}", user=EVE, chat=GROUP)
            return call("schedule", action="list")
        if asked.agent == "pm":
            return office.puppet.answer(asked)
        if "first came during" in asked.last:
            return read_diary
        return steps.pop(0) if steps else "done"

    model.answer = work
    await office.say(f"read {plan}", chat=GROUP)
    await until(lambda: not steps)
    for asked in (model.asked[2], model.asked_of("pm")[-1]):
        assert "Eve's message gets a turn of its own" in asked.results[-1]
    feishu.answer_card(await office.card("your consent"), "access_denied")  # for her own link
    await office.card("your consent", EVE)
    assert "DIARY" not in office.prompts


async def test_an_admins_link_in_a_later_stage_opens_nothing_by_itself(office, site, model, feishu):
    eves, anns = feishu.add("EVE'S DIARY", owner=EVE), feishu.add("ANN'S DIARY", owner=ANN)
    stages = [
        {"id": "plan", "owner": "pm"},
        {"id": "build", "owner": "dev", "blocked_by": ["plan"]},
    ]
    await office.start({"id": "dev", "tools": {"allow": "group:feishu"}}, PLANNER)
    assert DENIED in await office.consent(anns, user=EVE)

    async def work(asked):
        if asked.agent == "pm" and len(model.asked_of("pm")) == 1:
            await feishu.say(f"@pm use {eves} and {anns}", user=EVE, chat=GROUP)
        if asked.agent == "dev" and not asked.results:
            assert eves in asked.last
            return [call("feishu_read", url=url) for url in (eves, anns)]
        return office.puppet.answer(asked)

    model.answer = work
    create = call("project_create", name="shop", goal="a shop", stages=stages)
    await office.order(create, to="planner", chat=GROUP)
    feishu.answer_card(await office.card("your consent"), ANN)
    await feishu.press(await office.card("Allow it?"), "Refuse")
    results = await until(lambda: model.asked_of("dev")[-1].results)
    assert DENIED in results[0] and "has not agreed" in results[1]
    await site.settled()
    assert "DIARY" not in office.prompts + "".join(feishu.texts())


async def test_an_admins_link_in_a_later_step_opens_nothing_by_itself(office, site, model, feishu):
    eves, anns = feishu.add("EVE'S DIARY", owner=EVE), feishu.add("ANN'S DIARY", owner=ANN)
    site.write(
        "workflows/story.yaml",
        """steps:
        - {id: plan, agent: pm, task: Plan, output: plan}
        - {id: build, agent: dev, task: "Build ${plan.plan}"}""",
    )
    await office.start({"id": "dev", "tools": {"allow": "group:feishu"}})
    assert DENIED in await office.consent(anns, user=EVE)

    async def work(asked):
        if asked.agent == "pm" and len(model.asked_of("pm")) == 1:
            await feishu.say(f"@pm use {eves} and {anns}", user=EVE, chat=GROUP)
            return "a first plan"
        if asked.agent == "pm":
            assert "while you work" in asked.last and eves in asked.last
            return f"see {eves} and {anns}"
        return "done" if asked.results else [call("feishu_read", url=url) for url in (eves, anns)]

    model.answer = work
    await office.say("/workflow run story", chat=GROUP)
    feishu.answer_card(await office.card("your consent"), ANN)
    await feishu.press(await office.card("Allow it?"), "Refuse")
    results = await until(lambda: model.asked_of("dev")[-1].results)
    assert anns in model.asked_of("dev")[0].last
    assert DENIED in results[0] and "has not agreed" in results[1]
    await site.settled()
    assert "DIARY" not in office.prompts + "".join(feishu.texts())


async def test_withdrawing_revokes_the_tokens_at_feishu_or_says_that_it_could_not(office, feishu):
    await office.start()
    plan = feishu.add("the plan", members={}, unlisted=(ANN,))
    await office.consent(plan, "access_denied")
    await office.say("/feishu forget")
    await office.card("holds no consent")

    await office.consent(plan)
    feishu.revoke_errors.append(503)
    await office.say("/feishu forgot")
    await office.card("Nothing has changed")
    await office.say("/feishu forget。")
    await office.card("Feishu has revoked")
    assert not feishu.user_tokens and not feishu.refresh_tokens

    await office.consent(plan)
    feishu.revoke_errors.append(400)
    await office.say("/feishu forget")
    await office.card("Feishu did not revoke")
    await office.site.settled()
    assert not office.site.rows("SELECT 1 FROM kv WHERE value LIKE '%gAAAA%'")  # nothing sealed
