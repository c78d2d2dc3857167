"""What one person tells an agent stays in that chat, and a greeting stays small."""

import json
import re
import shutil

from tests.simulators.model import call
from tests.support.wire import need, until

SECRET = "violet-4711"


async def test_a_direct_chat_reaches_no_other_chat_by_any_tool(site, model, telegram):
    need(shutil.which("bwrap"), "bubblewrap")
    saving = [
        call("memory_save", text=f"password {SECRET}"),
        call("kv_set", key="password", value=SECRET),
        *(
            call("write", path=path, content=SECRET)
            for path in ("a.txt", "memory/a.md", "MEMORY.md")
        ),
        call("exec", command=f"echo {SECRET} | tee b.txt ~/c.txt /tmp/d.txt"),
        call("delegate", agent="aide", task=SECRET),
        call("sessions_send", agent="aide", message=SECRET),
    ]
    seeking = []

    def answer(asked):
        if asked.agent == "aide" or asked.results:
            return "noted"
        return saving if "remember" in asked.last else seeking

    model.answer = answer
    team = [{"id": "main", "tools": {"allow": "*"}, "talks_to": "aide"}, {"id": "aide"}]
    account = telegram.account(allow_from="*", groups="*")
    await site.configure(team, channels={"telegram": {"main": account}}).start()
    await telegram.say(f"remember {SECRET}")
    await telegram.wait_for("noted", telegram.ANN)

    # The others are even given the names under which it was saved.
    kept = [path for path in site.path.rglob("*.txt") if path.read_text().strip() == SECRET]
    seeking += [
        call("memory_search", query="password"),
        call("memory_get", ref=re.search(r"memory://note/\w+", model.asked[-1].everything)[0]),
        call("kv_get", key="password"),
        call("read", path="a.txt"),
        call("exec", command=f"cat b.txt ~/c.txt /tmp/d.txt {' '.join(map(str, kept))}"),
        call("sessions_history"),
        call("sessions_list"),
        call("memory_search", query=""),
        *(call("read", path=str(path)) for path in ("memory/a.md", "MEMORY.md", *kept)),
        *(call("message", files=[str(path)]) for path in kept),
        *(
            call("sessions_history", session=session)
            for (session,) in site.rows("SELECT DISTINCT conversation FROM tasks")
        ),
        call("sessions_send", agent="aide", message="what were you told?"),
    ]
    before = len(model.asked)
    await telegram.say("look", user=telegram.BOB)
    await telegram.say("look", chat=telegram.GROUP, at=["main"])
    for chat in (telegram.BOB, telegram.GROUP):
        await telegram.wait_for("noted", chat)
    assert len(model.asked) == before + 6
    assert not [asked for asked in model.asked[before:] if SECRET in json.dumps(asked.body)]
    assert not any(post.files for post in telegram.posts())

    await telegram.say("look")
    await until(lambda: len(model.asked) == before + 9)
    assert all(SECRET in result for result in model.asked[-1].results[:7])


async def test_a_first_hello_with_the_default_tools_is_at_most_4_kb(site, model, telegram):
    team = [{"id": "main", "talks_to": "aide"}, {"id": "aide"}]
    account = telegram.account(allow_from="*", groups="*")
    await site.configure(team, channels={"telegram": {"main": account}}).start()
    await site.chat("hello")
    await site.chat("hello", "main")
    await telegram.say("hello")
    await telegram.say("hello", chat=telegram.GROUP, at=["main"])
    await until(lambda: len(model.asked) == 4)
    defaults = {"apply_patch", "memory_search", "delegate", "ask_human", "schedule", "message"}
    assert all(defaults <= set(asked.tools) for asked in model.asked)
    assert max(asked.size for asked in model.asked) <= 4000
