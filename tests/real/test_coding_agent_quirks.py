"""What one real program does differently, and its preset or the proxy makes up for."""

import json

import pytest

from tests.real.coding_kinds import ClaudeCode, Codex, OpenCode, QwenCode
from tests.simulators.anthropic import tool_use
from tests.simulators.model import call, failure
from tests.support.coding_agents import questions, texts
from tests.support.wire import until

HELP = {"description": "Help", "prompt": "Write a.txt."}
DETOURS = {
    "claude": [tool_use("Agent", subagent_type="general-purpose", **HELP)],
    "qwen": [
        call("skill", skill="simplify"),
        call("agent", subagent_type="general-purpose", run_in_background=False, **HELP),
    ],
    "opencode": [call("task", subagent_type="general", **HELP)],
}


def only(*kinds):
    return pytest.mark.parametrize("coder", kinds, indirect=True, ids=lambda each: each.runtime)


@only(ClaudeCode, QwenCode, OpenCode)
async def test_no_sub_agent_or_skill_skips_or_swallows_an_approval(site, coder):
    await coder.configure(confirm=["edit"]).start()
    coder.script(*DETOURS[coder.runtime], lambda: coder.write("a.txt", "unasked\n"))
    posts = await site.chat("get help", "coder")

    assert not (coder.folder / "a.txt").exists()
    assert await questions(site) and "a.txt" in posts[-1]["text"]


@only(ClaudeCode)
async def test_a_wait_changes_no_commands_folder_and_each_one_asks(site, coder):
    await coder.configure(commands=["mkdir *", "touch *"]).start()
    coder.script(
        coder.run("mkdir sub && cd sub"), coder.run("touch here"), coder.run("ls"), "Done."
    )

    assert texts(await site.chat("work", "coder")) == ["Done."]
    assert (coder.folder / "here").exists()  # as it would be in a new process
    assert "`commands` allows: mkdir *" in coder.heard[3]


@only(ClaudeCode)
async def test_a_model_that_it_does_not_know_gets_no_system_message(site, coder):
    coder.model = "own/another-makers-model"
    await coder.configure().start()
    coder.script(coder.run("echo $((6*7))-answer"), "Done.")

    assert texts(await site.chat("work", "coder")) == ["Done."]
    assert len(coder.server.asked) == 2 and "42-answer" in coder.heard[1]
    assert {each["role"] for each in json.loads(coder.heard[1])["messages"]} == {
        "user",
        "assistant",
    }


@only(ClaudeCode)
@pytest.mark.parametrize(
    ("tool", "path", "given", "shown"),
    [
        ("NotebookEdit", "notebook_path", {"cell_id": "a", "new_source": "two"}, "NotebookEdit"),
        (
            "Edit",
            "file_path",
            {"old_string": "one", "new_string": "two", "replace_all": True},
            "replace_all",
        ),
    ],
    ids=["notebook", "everywhere"],
)
async def test_each_kind_of_edit_asks_and_shows_its_reach(site, coder, tool, path, given, shown):
    await coder.configure(confirm=["edit"]).start()
    name = "a.ipynb" if tool == "NotebookEdit" else "a.json"
    cell = {"id": "a", "cell_type": "markdown", "source": ["one one"], "metadata": {}}

    def read():
        (coder.folder / name).write_text(
            json.dumps({"cells": [cell], "metadata": {}, "nbformat": 4})
        )
        return tool_use("Read", file_path=str(coder.folder / name))

    coder.script(read, lambda: tool_use(tool, **{path: str(coder.folder / name)}, **given))
    posts = await site.chat("change it", "coder")

    assert "two" not in (coder.folder / name).read_text()
    assert await questions(site) and shown in posts[-1]["text"]


@only(Codex)
@pytest.mark.parametrize("name", ["gpt-5.5", "gpt-5.6-terra"])
async def test_codex_is_offered_no_sub_agents(site, coder, name):
    coder.model = f"own/{name}"
    await coder.configure().start()
    await site.chat("hello", "coder")

    offered = json.dumps([asked.body for asked in coder.server.asked])
    assert "exec_command" in offered
    assert not any(words in offered for words in ("spawn_agent", "Multi-agent"))


@only(Codex, QwenCode)
async def test_a_refused_summary_of_its_history_is_no_answer(site, coder):
    await coder.configure().start()
    scripted, coder.server.usage = coder.server.answer, lambda asked: (990_000, 5)
    coder.server.answer = lambda asked: (
        scripted(asked) if coder.is_step(asked) else failure(400, "no such flag")
    )
    coder.script(coder.run("true"), "Done.")

    (notice,) = texts(await site.chat("work", "coder"))
    assert "could not finish" in notice and "no such flag" in notice


@only(QwenCode)
async def test_the_lock_of_a_killed_process_is_not_waited_for(site, coder):
    await coder.configure().start()
    coder.script("Hi there.", "Hello again.")
    await site.chat("hello", "coder")
    chats = ".crewgate/conversations/*/coder/sessions/*/.qwen/projects/*/chats/*.jsonl"
    (chat,) = await until(
        lambda: [c for c in site.path.glob(chats) if b"Hi there" in c.read_bytes()]
    )
    await site.stop()
    (lock := chat.with_suffix(".jsonl.archive-generation.lock")).mkdir(exist_ok=True)
    (lock / "mark").touch()  # so that Qwen Code cannot remove it
    await site.start()

    assert texts(await site.chat("again", "coder")) == ["Hello again."]
    assert not (lock / "mark").exists() and "Earlier in this" not in coder.heard[-1]
