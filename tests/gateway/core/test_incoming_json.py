"""Half an emoji or deep nesting, in any JSON that comes in; and each event's own notes and files."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crewgate.json_reader import MAX_LEVELS, read_json
from gateway.web.api import JsonBody
from tests.simulators.model import call
from tests.support.webhooks import AS_JSON, HOOK, send_event
from tests.support.workflows import in_group, last_run, run_flow, script, write_flow

HALF = r'{"x": "a\ud83d", "\udc00": "\ud83d\ude00"}'


def nested(levels):
    return '{"x":' * levels + "1" + "}" * levels


@given(
    st.recursive(
        st.text() | st.integers(),
        lambda v: st.lists(v) | st.dictionaries(st.text(), v),
        max_leaves=5,
    )
)
def test_sound_json_is_read_as_it_is(value):
    assert read_json(json.dumps(value)) == value


def test_a_platforms_event_is_pruned_where_it_is_too_deep():
    event = read_json(f'{{"text": "hi", "card": {nested(400)}}}', prune=True)
    assert event["text"] == "hi" and read_json(json.dumps(event | {"card": event["card"]["x"]}))


@pytest.mark.parametrize("way", ["webhook", "api"])
async def test_a_workflow_takes_half_an_emoji_and_refuses_what_is_too_deep(site, way):
    def send(body):
        if way == "webhook":
            return send_event(site, body)
        return site.http.post(
            "/api/v1/workflows/flow/runs", content=f'{{"trigger": {body}}}', headers=AS_JSON
        )

    write_flow(site, [{"id": "a", "message": "${trigger}"}], trigger={"webhook": "alerts"})
    await site.configure(channels=HOOK).start()
    for body, read in (
        (HALF, {"x": "a?", "?": "😀"}),
        (deep := nested(MAX_LEVELS - 1), json.loads(deep)),
    ):
        (await send(body)).raise_for_status()
        assert json.loads((await last_run(site, "done"))["result"]) == read
    for levels in (MAX_LEVELS + 1, 400, 5000):
        refusal = await send(nested(levels))
        assert refusal.status_code == 400 and "nested too deeply" in refusal.text


async def test_every_request_body_is_made_well_formed(site):
    await site.configure().start()
    routers = [router for each in site.gateway.capabilities for router in each.routes()]
    routes = [route for router in routers for route in router.routes]
    bodies = [route.body_field.field_info.annotation for route in routes if route.body_field]
    models = [getattr(each, "__args__", [each])[0] for each in bodies]  # some may be None
    assert models and [each for each in models if not issubclass(each, JsonBody)] == []


async def test_half_an_emoji_in_a_steps_json_reaches_the_next_step(site, model):
    script(model, main=[HALF])
    write_flow(site, [{"id": "a", "agent": "main"}, {"id": "b", "message": "${a.output.x}"}])
    await site.configure().start()
    assert (await run_flow(site))["result"] == "a?"


@pytest.mark.parametrize("by_workflow", [False, True])
async def test_one_event_has_none_of_anothers_notes_or_files(site, model, by_workflow):
    keep = [call("memory_save", text="the secret"), call("write", path="f", content="the secret")]
    look = [call("memory_search", query="secret"), call("read", path="f")]
    model.answer = lambda a: "done" if a.results else keep if "[1]" in a.last else look
    if by_workflow:
        write_flow(site, [{"id": "a", "agent": "main"}], trigger={"webhook": "alerts"})
    await site.configure(
        [{"id": "main", "tools": {"allow": ["group:fs", "group:memory"]}}], channels=HOOK
    ).start()
    for body in ("[1]", "[2]"):
        await send_event(site, body)
        await site.settled()
    kept, found = model.asked[1].results, model.asked[3].results
    assert "Error" not in str(kept) and len(found) == 2 and "the secret" not in str(found)


async def test_a_tools_arguments_are_mended_or_refused_and_the_turn_goes_on(site, model):
    calls = [
        call("kv_set", key="half", value="a\ud83d"),
        call("kv_get", key="half"),
        call("kv_set", key="deep", value=json.loads(nested(MAX_LEVELS))),
    ]
    model.answer = lambda _: calls.pop(0) if calls else "done"
    await site.configure().start()
    assert (await site.chat("go"))[-1]["text"] == "done"
    assert "a?" in model.asked[2].last and model.asked[3].last.startswith("Error: the arguments")


async def test_a_platforms_odd_event_is_answered(site, telegram):
    await in_group(site, telegram).start()
    sender = {"id": int(telegram.EVE), "is_bot": False, "first_name": "Eve \ud83d"}
    odd = {"from": sender, "unknown": json.loads(nested(400))}
    await telegram.say("hello", chat=telegram.GROUP, at=["main"], **odd)
    assert "hello" in (await telegram.wait_for("echo:")).text
