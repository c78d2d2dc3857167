"""`crewgate eval`: what it judges, what it spends, and what it leaves alone."""

import asyncio
import json
import re
import shutil
import signal

import pytest

from crewgate.errors import InputError
from gateway.evals.cases import CASES_NAME, read_cases
from gateway.evals.running import Cap, run_cases
from gateway.team.folder import Folder
from gateway.team.loading import load_agents
from gateway.team.starter import template_names, write_team
from tests.simulators.model import call, failure
from tests.support.git import commit_files, git
from tests.support.wire import need, until

PRICES = {f"fake/{name}": {"input": 1, "output": 1} for name in ("lead", "pm")}


def cases(site, *given):
    site.write(CASES_NAME, json.dumps({"cases": given}))
    team = load_agents(Folder(site.path))
    return team, read_cases(site.path / CASES_NAME, team.config)


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


async def test_it_says_what_passed_what_did_not_and_what_it_cost(site, model):
    def answer(asked):
        if asked.results:
            return f"Found: {asked.results[0]}"
        if "break" in asked.said:
            return failure(400, "no such thing")
        if "look" in asked.said:
            return [call("memory_search", query="x"), call("read", path="nothing.md")]
        return "@pm your turn" if asked.agent == "lead" and "plan" in asked.said else "All ＤＯＮＥ"

    model.answer, model.usage = answer, lambda _: (900, 100)
    site.configure([{"id": "lead", "talks_to": ["pm"]}, {"id": "pm"}], prices=PRICES)
    site.env["CREWGATE_DATABASE_URL"] = f"sqlite:///{site.path}/real.db"
    cases(
        site,
        {"message": "plan", "agents": ["lead", "pm"], "words": [["over", "done"]]},
        {"message": "look", "to": "pm", "results": {"memory_search": "873"}, "words": 873},
        {
            "name": "All wrong",
            "message": "look",
            "agents": "pm",
            "not_agents": "lead",
            "tools": ["read", "write"],
            "not_tools": "memory_search",
            "words": "look",  # the message's own words do not count
            "not_words": "FOUND",
        },
        {"message": "break", "not_words": "sorry"},
    )
    before = files_in(site.path)
    ran = await site.cli("eval")
    assert ran.code == 1 and "within 2.00 USD and 1,000,000 tokens" in ran.out
    paid = sum("break" not in asked.said for asked in model.asked)
    for line in (
        "ok     plan (0.003 USD, 3,000 tokens",
        "ok     look (0.002 USD, 2,000 tokens",
        "FAILED All wrong",
        "pm did not take part",
        "lead took part",
        "every call of `read` failed",
        "`write` was not called",
        "`memory_search` was called",
        'nobody said "look"',
        '"FOUND" was said',
        "lead failed: ",
        f"2 of 4 passed, for {paid / 1000} USD, {paid},000 tokens.",
    ):
        assert line in ran.out
    assert files_in(site.path) == before

    ran = await site.cli("eval", "--case", "PLAN", "--json")
    report = json.loads(ran.out)
    assert (ran.code, report["ok"], report["tokens"], len(report["cases"])) == (0, True, 3000, 1)


@pytest.mark.parametrize("cap", [Cap(0.008, 10**6), Cap(9, 8000)])
async def test_all_cases_share_one_cap(site, model, cap):
    model.usage = lambda _: (3000, 10)
    site.configure([{"id": "lead", "max_tokens": 100}], prices=PRICES)
    team, given = cases(site, *[{"message": "hi", "agents": "lead"}] * 4)
    outcomes = [each.outcome async for each in run_cases(team, given, cap)]
    assert outcomes == ["passed", "passed", "capped", "capped"] and len(model.asked) == 2


async def test_nothing_outside_the_copy_is_changed(site, model, telegram, tmp_path):
    need(shutil.which("git") and shutil.which("bwrap"), "git and bubblewrap")
    (outside := tmp_path / "outside").mkdir()
    (outside / "fact.md").write_text("the sky is green")
    git(outside, "init", "-q", "--bare", "-b", "main", "shop.git")
    commit_files(outside / "shop.git", "main", {"README.md": "shop"})
    site.write(".env", "SECRET=hunter2\n")
    site.write("shared/old.md", "old")
    (site.path / "linked").symlink_to(outside)
    (site.path / "memory").symlink_to(outside)
    steps = [{"id": "ship", "agent": "main", "task": "hello", "run": "false"}]
    steps += [{"id": "tell", "message": "shipped", "channel": "telegram", "target": "501"}]
    site.write("workflows/ship.yaml", json.dumps({"steps": steps}))
    agent = {
        "id": "main",
        "tools": {"allow": ["*"]},
        "paths": {
            "..": "read",
            "linked": "write",
            str(outside): "write",
            str(site.path / "shared"): "write",
        },
        "sandbox": {"mode": "off", "network": True},
        "shared_memory": ["all"],
        "repos": {"shop": "write"},
        "posts_to": {"boss": {"channel": "telegram", "chat": "501"}},
    }
    site.configure(
        [agent],
        repos={"shop": {"url": "../outside/shop.git"}},
        channels={
            "telegram": {"main": telegram.account()},
            "feishu": {"main": {"app_id": "cli_a", "app_secret": "s", "base_url": model.url}},
        },
    )
    commit = "git switch -qc feature/x && git commit -q --allow-empty -m x && touch a && git add a"
    dial = f"exec 3<>/dev/tcp/{model.url.removeprefix('http://').replace(':', '/')}"
    calls = [
        call("read", path=f"{outside}/fact.md"),
        call("write", path="shared/new.md", content="x"),
        call("exec", command=f"{commit} && git commit -qm y", cwd="repos/shop"),
        call("pull_request", repo="shop", title="X"),
        call("message", text="hello boss", to="boss"),
        call("memory_save", text="a note", shared="all"),
        call("feishu_write", title="T", markdown="x"),
        call("read", path=f"{site.path}/.env"),
        call("write", path="linked/new.md", content="x"),
        call("exec", command=f"touch {outside}/made {site.path}/made; cat {site.path}/.env"),
        call("exec", command=f"bash -c '{dial}' && echo reached"),
    ]
    model.answer = lambda _: calls.pop(0) if calls else "done"
    team, given = cases(
        site,
        {"message": "go", "tools": ["pull_request", "message", "memory_save", "feishu_write"]},
        {"message": "/workflow run ship", "words": "shipped"},
    )
    before = files_in(tmp_path)
    results = [each async for each in run_cases(team, given, Cap(1, 10**7))]
    assert [each.faults for each in results] == [[], []]
    read, wrote, _, pushed, _, _, document, *refused = results[0].happened.tools
    assert "green" in read.result and not wrote.failed and "feature/x" in pushed.result
    assert document.result.startswith("Not run")
    assert refused[0].failed and refused[1].failed
    assert not any("hunter2" in each.result or "\nreached" in each.result for each in refused)
    assert "Connection refused" in refused[-1].result
    assert files_in(tmp_path) == before and not telegram.calls


async def test_a_project_runs_only_where_the_case_asks(site):
    write_team(Folder(site.path), "studio")
    case = {"message": "make a card", "tools": "project_create"}
    team, given = cases(site, case, case | {"run_workflows": True, "words": "demo is complete"})
    held, whole = [each async for each in run_cases(team, given, Cap(1, 10**6))]
    assert (held.faults, held.happened.agents) == ([], ["director"])
    assert (whole.faults, len(whole.happened.agents)) == ([], 5)


@pytest.mark.parametrize(
    ("case", "told"),
    [
        ({}, "say what should follow"),
        ({"not_agents": "mian"}, "cases[0].not_agents: no agent has the id `mian`. Did you mean"),
        ({"not_tools": "wirte"}, "Did you mean `write`?"),
        ({"words": " "}, "this is empty"),
        ({"not_words": "sorry\ncannot"}, "on its own `- ` line"),
        ({"word": "x"}, "Did you mean `words`?"),
    ],
)
def test_a_case_that_could_never_fail_is_refused(site, case, told):
    with pytest.raises(InputError) as refused:
        cases(site.configure(), {"message": "hi"} | case)
    assert told in str(refused.value)


def test_a_number_is_not_split_at_its_comma(site):
    config = cases(site.configure(), {"message": "hi", "words": "x"})[0].config

    def words(typed):
        path = site.write(CASES_NAME, f"cases:\n  - message: Is it 1,299?\n    words: {typed}")
        return read_cases(path, config)[0].words

    assert words('["$1,299", 1, 299]') == (("$1,299",), ("1",), ("299",))
    for typed in ("[$1,299]", "\n      - EUR\n      - [1299, 1,299]"):
        with pytest.raises(InputError, match="put 1,299 in quotes"):
            words(typed)
    with pytest.raises(InputError, match="put 49,90 in quotes"):
        words("[49,90 €]")


@pytest.mark.parametrize("language", ["en", "zh"])
@pytest.mark.parametrize("name", template_names())
def test_each_template_has_cases_in_its_language(tmp_path, name, language):
    need(shutil.which("git"), "git")
    write_team(folder := Folder(tmp_path), name, language)
    found = read_cases(tmp_path / CASES_NAME, load_agents(folder).config)
    assert len(found) > 1 and all(each.message.isascii() == (language == "en") for each in found)


async def test_a_case_that_hangs_or_has_no_model_fails_and_a_question_ends_one(site, model):
    release = asyncio.Event()

    async def answer(asked):
        if "hang" in asked.said:
            await release.wait()
        if "down" in asked.said:
            return failure(503, retry_after=3600)
        if "busy" in asked.said:
            return failure(429, retry_after=20)
        return call("ask_human", question="Which colour?")

    model.answer = answer
    team, given = cases(
        site.configure([{"id": "lead"}], prices=PRICES),
        {"message": "hang", "not_words": "x", "timeout": "1s"},
        {"message": "down", "not_words": "x"},
        {"message": "busy", "not_words": "x", "timeout": "2s"},
        {"message": "ask", "tools": "ask_human", "words": "colour"},
    )
    hung, down, busy, asked = [each async for each in run_cases(team, given, Cap(1, 10**6))]
    release.set()
    assert hung.faults == ["not finished within 1 s (`timeout`)"]
    assert down.outcome == "failed" and "503" in down.faults[0]
    assert "429" in busy.faults[1]
    assert asked.outcome == "passed"


async def test_a_curly_apostrophe_makes_no_other_word(site, model):
    model.answer = lambda _: "I can’t say “no”."
    team, given = cases(site.configure(), {"message": "hi", "not_words": ["I can't", '"no"']})
    [result] = [each async for each in run_cases(team, given, Cap(1, 10**6))]
    assert len(result.faults) == 2


async def test_a_stop_says_what_was_spent_and_leaves_no_copy(site, model, tmp_path):
    async def answer(asked):
        if "hang" in asked.said:
            await asyncio.Event().wait()
        return "done"

    model.answer, model.usage = answer, lambda _: (900, 100)
    site.configure([{"id": "lead"}], prices=PRICES)
    cases(site, *({"message": each, "words": "done"} for each in ("hi", "hang", "never")))
    (temporary := tmp_path / "temporary").mkdir()
    site.env["TMPDIR"] = str(temporary)
    process = await site.launch(["eval", "--json"], out := tmp_path / "out", tmp_path / "err")
    await until(lambda: len(model.asked) == 2)
    assert list(temporary.iterdir())
    process.send_signal(signal.SIGTERM)
    assert await process.wait() == 143 and not list(temporary.iterdir())
    report = json.loads(out.read_text())
    assert [each["outcome"] for each in report["cases"]] == ["passed", "stopped", "stopped"]
    assert not report["ok"] and report["cost"] > 0.001 and len(model.asked) == 2


async def test_a_script_is_not_passed_off_as_a_model(site):
    write_team(Folder(site.path))
    site.write("rehearsal.yaml", "replies:\n  - {say: Hello}\n  - {agent: Lead, say: Hi}")
    cases(site, {"message": "hi", "words": "hello"})
    refused = await site.cli("eval")
    assert (refused.code, refused.out) == (2, "") and "crewgate connect model" in refused.err
    named = await site.cli("eval", str(site.path / CASES_NAME))
    assert named.code == 0 and "is no model" in named.out.splitlines()[-1]
    checked = (await site.cli("check", "--online")).out
    assert "no model was tried" in checked
    assert "rehearsal.yaml:3: replies[1].agent: no agent has the id `Lead`" in checked


async def test_a_chinese_team_gets_its_report_in_chinese(site, model):
    model.answer = lambda _: "好的"
    site.configure([{"id": "lead"}], prices=PRICES, language="zh")
    cases(site, {"message": "你好", "not_agents": "lead", "tools": "read", "words": [["甲", "乙"]]})
    report = (await site.cli("eval")).out
    assert '没有人说 "甲" 或 "乙"' in report and "1 个用例中通过 0 个" in report
    assert set(re.findall("[A-Za-z]+", report)) == {"fake", "lead", "read", "USD", "tokens"}
    site.write(CASES_NAME, "cases: [{message: 你好}]")
    assert "请写明预期" in (await site.cli("eval")).err
