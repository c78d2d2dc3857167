"""What the tools read and write, and how a team is set up for them."""

import asyncio
import base64
import gzip
import json
import re
from urllib.parse import parse_qs, urlsplit

import pytest

from crewgate.errors import InputError
from gateway.app import load_team
from gateway.feishu_docs.capability import FeishuDocuments
from gateway.setup.bots import plan_bots
from gateway.setup.feishu import register
from gateway.team.folder import Folder
from store import platform_calls
from tests.simulators.feishu_cards import Refusal
from tests.simulators.feishu_docs import BOT, TENANT_SCOPES, USER_SCOPES, FakeWorkspace
from tests.simulators.model import call
from tests.support.wire import until

ANN, GROUP = FakeWorkspace.ANN, FakeWorkspace.GROUP


async def test_each_kind_is_read_in_pages_where_sharing_proves_the_right(
    office, site, model, feishu
):
    await office.start()
    lines = [f"line {n} " + "字" * 90 for n in range(200)]
    long = feishu.add("\n".join(lines), owner=ANN)
    wiki = feishu.add(long.rpartition("/")[2], "wiki", members={ANN: "view", BOT: "view"})
    feishu.refusals["content"].append(Refusal(99991400, "frequency limit"))
    feishu.tokens.clear()
    first, second = await office.read(long), await office.read(wiki, 2)
    assert first.endswith("page=2]")
    assert first.splitlines()[1:-1] + second.splitlines()[1:] == [*lines, "[End]"]

    cells = [["Task", "Who"], ["a|b", "x\ny"], *([f"t{n}", n] for n in range(700))]
    sheet = feishu.add(cells, "sheet", reach="tenant_readable")
    base = feishu.add([(f"bug{n}", 0) for n in range(600)], "bitable", reach="anyone_readable")
    asks = [(sheet, 1), (f"{base}?table=tbl1", 2), (long, 3), (f"{sheet}?sheet=s2", 1), ("x", 1)]
    found = await office.use(*(call("feishu_read", url=url, page=page) for url, page in asks))
    assert "| Task | Who |\n| --- | --- |\n| a\\|b | x<br>y |\n" in found[0]
    assert "| t699 | 699 |" in found[0]
    assert found[1].splitlines()[1] == "| Name | Due |"
    assert "| bug599 | 1970-01-01 08:00 |" in found[1]
    for result, why in zip(found[2:], ("last page is 2", "no sheet", "whole link"), strict=True):
        assert why in result
    assert not feishu.devices
    for kind in ("slides", "wiki/space", "share/base"):
        assert f"`{kind}`, cannot be" in await office.read(f"https://acme.feishu.cn/{kind}/Abc1")

    feishu.apps["main"].scopes.remove("docs:document.content:read")
    assert "lacks a scope; `crewgate check --online`" in await office.read(long)
    counted = await site.gateway.store.read(platform_calls.this_month)
    uncounted = site.gateway.accounts.lines["feishu", "main"].uncounted_calls
    assert counted.get("feishu", 0) + uncounted == len(feishu.calls)

    assert "cannot open" not in office.prompts
    await feishu.say(f"@ops see {long}", chat=GROUP)
    [asked] = await until(lambda: model.asked_of("ops"))
    assert "you cannot open that link" in asked.last
    assert "feishu_read" not in asked.tools


async def test_a_document_is_made_once_in_order_and_shared(office, site, feishu):
    table = "|Key|Value|\n|---|---|\n" + "\n".join(f"|k{n}|v{n}|" for n in range(300))
    write = call(
        "feishu_write", title="PRD", markdown=f"# Goal\n\n- one\n\n`code`\n\n{table}\n\nEnd"
    )
    office.model.answer = lambda asked: "done" if asked.results else [write, write]
    cut = asyncio.Event()

    async def stall():
        cut.set()
        await asyncio.Event().wait()

    async def time_out():
        raise Refusal(0, "gateway timeout", 504)

    feishu.after["create"].append(stall)
    feishu.after["insert"].append(time_out)
    feishu.gateway_url = (await office.configure().spawn()).url
    await office.order(chat=GROUP)
    await until(cut.is_set)
    await site.kill()
    await office.start()
    first, again = await office.results()

    [(token, made)] = feishu.documents.items()
    assert first == again
    assert first.startswith(feishu.link(token))
    assert (made.title, made.reach, made.members) == ("PRD", "closed", {ANN: "edit", GROUP: "view"})
    body = [each for each in made.outline() if each not in ("Key", "Value")]  # each part's header
    assert body == [
        "# Goal",
        "- one",
        "`code`",
        *(f"{c}{n}" for n in range(300) for c in "kv"),
        "End",
    ]

    await site.settled()
    office.model.answer = office.puppet.answer
    assert "# Goal" in await office.read(feishu.link(token), user=feishu.BOB, chat=GROUP)
    short = call("feishu_write", title="Notes", markdown="text")
    feishu.refusals["add_member"].append(Refusal(1063002, "permission denied"))
    assert "NOT shared with the person who asked" in (await office.use(short))[0]
    assert "nobody could open it" in (await office.puppet.all(short, agent="pm"))[0]
    assert len(feishu.documents) == 2


async def test_a_draft_that_the_list_showed_too_late_becomes_the_next_document(office, feishu):
    async def time_out():
        raise Refusal(0, "gateway timeout", 504)

    await office.start()
    feishu.list_lags = True
    feishu.after["create"].append(time_out)
    for title in ("One", "Two", "Three", "Four"):
        await office.use(call("feishu_write", title=title, markdown=f"text of {title}"))
        feishu.list_lags = title == "One"
    made = [(each.title, *each.outline(), each.reach) for each in feishu.documents.values()]
    assert made == [(t, f"text of {t}", "closed") for t in ("Three", "One", "Two", "Four")]
    assert feishu.calls.count("files") == 3


async def test_scopes_are_asked_for_and_checked_only_for_tools_in_use(office, site, feishu):
    folder = Folder(site.path)

    async def asked_for():
        feishu.scan()
        await register(
            plan_bots(folder, "feishu", (), "", True)[0], feishu.url, (said := []).append
        )
        [addons] = parse_qs(urlsplit(re.search(r"http\S+", said[-1])[0]).query)["addons"]
        return json.loads(gzip.decompress(base64.urlsafe_b64decode(addons + "==")))["scopes"]

    site.configure(channels={"feishu": {"main": feishu.account()}})
    plain = await asked_for()
    assert not plain.get("user")
    assert not list(FeishuDocuments.trials(load_team(folder)))

    office.configure()
    scopes = await asked_for()
    assert set(scopes["tenant"]) - set(plain["tenant"]) == TENANT_SCOPES
    assert set(scopes["user"]) == USER_SCOPES
    assert (await next(FeishuDocuments.trials(load_team(folder)))).ok
    feishu.user_scopes.remove("offline_access")
    finding = await next(FeishuDocuments.trials(load_team(folder)))
    assert not finding.ok
    assert "auth?q=offline_access&token_type=user" in finding.text

    office.configure(documents=["doxcn123"])
    with pytest.raises(InputError, match="write the whole link"):
        load_team(folder)
