"""With the default tools an agent can send a file, to its own chat alone."""

from tests.simulators.model import call
from tests.support.tool_calls import use

HAND_BACK = [call("write", path="a.csv", content="a,1"), call("message", files=["a.csv"])]
TEAM = [{"id": "lead", "talks_to": "dev"}, {"id": "dev"}]


async def test_an_agent_hands_back_a_file(any_chat, model):
    model.answer = lambda asked: "Here." if asked.results else HAND_BACK
    await any_chat.start()
    await any_chat.say("make a table")
    assert await any_chat.files() == [("a.csv", b"a,1")]


async def test_delegates_and_steps_send_files_but_do_not_talk(any_chat, site, model):
    def answer(asked):
        if asked.results:
            return "Done."
        if asked.agent == "lead":
            return call("delegate", agent="dev", task="make it")
        return [*HAND_BACK, call("message", text="psst")]

    model.answer = answer
    site.write("workflows/make.yaml", "steps: [{id: a, agent: dev, task: go}]")
    await any_chat.start(TEAM)
    assert "psst" not in await any_chat.say("go") + await any_chat.say("/workflow run make it")
    assert await any_chat.files() == [("a.csv", b"a,1")] * 2


async def test_other_chats_need_the_tool_to_be_allowed(site):
    places = {"news": {"channel": "local", "chat": "news"}}
    await site.configure([TEAM[0] | {"posts_to": places}, TEAM[1]]).start()
    calls = (call("message", text="psst", to=to) for to in ("news", "internal://agent/dev"))
    assert all("but not to" in result for result in await use(site, *calls))
    assert not site.rows("SELECT 1 FROM messages WHERE text = 'psst'")
