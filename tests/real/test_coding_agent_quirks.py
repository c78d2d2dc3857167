"""What one real program does differently, and its preset or the proxy makes up for."""

import json

import pytest

from tests.real.test_coding_agents import ClaudeCode, OpenCode, QwenCode, coder  # noqa: F401
from tests.simulators.anthropic import tool_use
from tests.simulators.model import call
from tests.support.coding_agents import questions, texts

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
async def test_no_sub_agent_or_skill_skips_or_swallows_an_approval(site, coder):  # noqa: F811
    await coder.configure(confirm=["edit"]).start()
    coder.script(*DETOURS[coder.runtime], lambda: coder.write("a.txt", "unasked\n"))
    posts = await site.chat("get help", "coder")

    assert not (coder.folder / "a.txt").exists()
    assert await questions(site) and "a.txt" in posts[-1]["text"]


@only(ClaudeCode)
async def test_a_wait_changes_no_commands_folder_and_each_one_asks(site, coder):  # noqa: F811
    await coder.configure(commands=["mkdir *", "touch *"]).start()
    coder.script(
        coder.run("mkdir sub && cd sub"), coder.run("touch here"), coder.run("ls"), "Done."
    )

    assert texts(await site.chat("work", "coder")) == ["Done."]
    assert (coder.folder / "here").exists()  # as it would be in a new process
    assert "`commands` allows: mkdir *" in coder.heard[3]


@only(ClaudeCode)
async def test_a_model_that_it_does_not_know_gets_no_system_message(site, coder):  # noqa: F811
    coder.model = "own/another-makers-model"
    await coder.configure().start()
    coder.script(coder.run("echo $((6*7))-answer"), "Done.")

    assert texts(await site.chat("work", "coder")) == ["Done."]
    assert len(coder.server.asked) == 2 and "42-answer" in coder.heard[1]
    assert {each["role"] for each in json.loads(coder.heard[1])["messages"]} == {
        "user",
        "assistant",
    }


@only(QwenCode)
async def test_the_lock_of_a_killed_process_is_not_waited_for(site, coder):  # noqa: F811
    await coder.configure().start()
    await site.chat("hello", "coder")
    await site.stop()
    (chat,) = site.path.glob(".crewgate/conversations/*/coder/sessions/*/.qwen/**/chats/*.jsonl")
    (lock := chat.with_suffix(".jsonl.archive-generation.lock")).mkdir(exist_ok=True)
    (lock / "mark").touch()  # so that Qwen Code cannot remove it
    await site.start()
    coder.script("Hello again.")

    assert texts(await site.chat("again", "coder")) == ["Hello again."]
    assert not (lock / "mark").exists() and "Earlier in this" not in coder.heard[-1]
