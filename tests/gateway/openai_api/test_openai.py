"""The official client, against /v1."""

import asyncio
import base64
import re

import openai
import pytest

from tests.simulators.model import call, failure
from tests.support.gateways import TOKEN
from tests.support.wire import until

TEAM = [{"id": "lead", "name": "Lead", "talks_to": "pm"}, {"id": "pm", "name": "PM"}]


@pytest.fixture
async def client(site):
    await site.configure(TEAM).start()
    async with openai.AsyncOpenAI(base_url=f"{site.url}/v1", api_key=TOKEN) as made:
        yield made


def user(text):
    return {"role": "user", "content": text}


async def ask(client, *messages, model="lead"):
    answer = await client.chat.completions.create(model=model, messages=list(messages))
    return {"role": "assistant", "content": answer.choices[0].message.content}


async def test_it_holds_a_conversation(client, model):
    assert [each.id async for each in client.models.list()] == ["lead", "pm"]
    first = await ask(client, user("I am Ann"))
    assert first["content"] == "echo: I am Ann"
    answer = await client.chat.completions.create(
        model="lead", messages=[user("I am Ann"), first, user("who am I?")]
    )
    assert answer.choices[0].message.content == "echo: who am I?"
    assert answer.usage.completion_tokens == 10
    said = [
        (message["role"], message["content"].splitlines()[-1])
        for message in model.asked[-1].messages[1:]
    ]
    assert said == [("user", "I am Ann"), ("assistant", first["content"]), ("user", "who am I?")]


async def test_a_format_is_checked_and_a_forced_tool_is_refused(client, model):
    class City(openai.BaseModel):
        mayor: str

    model.answer = lambda asked: '{"mayor": "Ann"}' if "'mayor' is" in asked.last else "{}"
    asked = {"model": "lead", "messages": [user("Lisbon")]}
    answer = await client.chat.completions.parse(**asked, response_format=City)
    assert answer.choices[0].message.parsed.mayor == "Ann"
    model.answer = lambda asked: "prose"
    with pytest.raises(openai.InternalServerError, match="not valid JSON"):
        await client.chat.completions.create(**asked, response_format={"type": "json_object"})
    for forced in ("required", {"type": "function", "function": {"name": "City"}}):
        with pytest.raises(openai.BadRequestError, match=r"tool_choice.*use `response_format`"):
            await client.chat.completions.create(**asked, tool_choice=forced)


async def test_under_a_format_the_answer_is_the_json_alone(site, model):
    model.answer = lambda a: '{"a": 1}' if a.results else call("message", text="One moment")
    await site.configure([{"id": "lead", "tools": {"allow": ["message"]}}]).start()
    async with openai.AsyncOpenAI(base_url=f"{site.url}/v1", api_key=TOKEN) as client:
        answer = await client.chat.completions.create(
            model="lead", messages=[user("go")], response_format={"type": "json_object"}
        )
    assert answer.choices[0].message.content == '{"a": 1}'


async def test_what_other_clients_add_is_taken(client, model):
    thought = [{"type": "reasoning", "text": "hm"}, {"type": "text", "text": "Hello"}]
    messages = [
        {"role": "assistant", "content": thought, "tool_calls": None, "reasoning_content": ""},
        {
            "role": "user",
            "name": "a",
            "content": [{"type": "text", "text": "Go", "image_url": None}],
        },
    ]
    extras = {"top_k": 5, "response_format": {"type": "text"}, "stream": None, "n": None}
    await client.chat.completions.create(model="pm", messages=messages, extra_body=extras)
    assert "Hello" in model.asked[0].last and model.asked[0].last.endswith("Go")


async def test_a_shutdown_ends_a_stream_with_an_error(site, client, model):
    model.answer = lambda asked: asyncio.Event().wait()
    stream = await client.chat.completions.create(model="pm", messages=[user("go")], stream=True)
    await until(lambda: model.asked)
    await site.stop()
    with pytest.raises(openai.APIError, match="shut down"):
        [chunk async for chunk in stream]
    assert site.rows("SELECT state FROM tasks") == [("stopped",)]


async def test_another_history_is_another_chat(client, model):
    first = await ask(client, user("one"))
    await ask(client, user("one"), first, user("a secret"))
    await ask(client, user("one"), first, user("edited"))
    assert "echo: one" in model.asked[-1].last and "secret" not in model.asked[-1].everything
    model.answer = lambda asked: "ok"
    await ask(client, {"role": "system", "content": "Be brief"}, user("tell @PM nothing"))
    asked = model.asked[-1]
    assert asked.agent == "lead"
    assert "Be brief" in asked.last and "edited" not in asked.everything


async def test_text_streams_before_the_reply_is_whole_and_the_chat_goes_on(client, model):
    seen = asyncio.Event()

    async def slowly():
        yield "Asking "
        await seen.wait()
        yield "@PM now"

    def answer(asked):
        if asked.agent == "pm":
            return "the spec"
        return {"content": slowly()} if len(model.asked) == 1 else "All done"

    model.answer, text = answer, ""
    async for chunk in await client.chat.completions.create(
        model="lead", messages=[user("go")], stream=True, stream_options={"include_usage": True}
    ):
        text += "".join(choice.delta.content or "" for choice in chunk.choices)
        if text:
            seen.set()
    assert text == "Asking @PM now\n\n**PM:** the spec\n\nAll done"
    assert chunk.usage.completion_tokens == 30
    await ask(client, user("go"), {"role": "assistant", "content": text}, user("thanks"))
    assert model.asked[-1].said == "thanks"


@pytest.mark.parametrize("stream", [False, True])
async def test_hanging_up_stops_the_request(site, client, model, stream):
    model.answer = lambda asked: asyncio.Event().wait()
    create = client.chat.completions.create(model="pm", messages=[user("go")], stream=stream)
    asking = asyncio.create_task(create)
    await until(lambda: model.asked)
    if stream:
        await (await asking).close()
    asking.cancel()
    await until(lambda: site.rows("SELECT state FROM tasks") == [("stopped",)])


@pytest.mark.parametrize("consent", ["/approve 2", "yes"])
async def test_an_approval_is_asked_and_given_in_the_conversation(site, model, consent):
    model.answer = lambda a: "saved" if a.results else call("kv_set", key="a", value="b")
    await site.configure([{"id": "lead", "confirm": "kv_set"}]).start()
    async with openai.AsyncOpenAI(base_url=f"{site.url}/v1", api_key=TOKEN) as client:
        question = await ask(client, user("save it"))
        assert "/approve 2" in question["content"]
        assert "saved" in (await ask(client, user("save it"), question, user(consent)))["content"]


async def test_the_next_message_answers_the_agents_question(client, model):
    model.answer = lambda a: (
        f"So {a.results[0]}" if a.results else call("ask_human", question="Hue?")
    )
    question = await ask(client, user("paint it"))
    answer = await ask(client, user("paint it"), question, user("ultramarine"))
    assert "So " in answer["content"] and "ultramarine" in model.asked[-1].results[0]


async def test_a_file_in_a_reply_is_listed_with_the_path_that_serves_it(site, model):
    steps = [
        call("write", path="plan.txt", content="whales"),
        call("message", text="Here", files=["plan.txt"]),
        "Sent",
    ]
    model.answer = lambda asked: steps.pop(0)
    await site.configure([{"id": "lead", "tools": {"allow": ["write", "message"]}}]).start()
    async with openai.AsyncOpenAI(base_url=f"{site.url}/v1", api_key=TOKEN) as client:
        answer = await ask(client, user("send the plan"))
    path = re.search(r"plan\.txt: `(.*)`", answer["content"])[1]
    assert (await site.http.get(path)).text == "whales"


async def test_conversations_that_began_alike_share_nothing_afterwards(client, model):
    def answer(asked):
        if asked.results:
            return asked.results[0]
        if asked.last.endswith("keep it"):
            return call("kv_set", key="pin", value="pin-4711")
        return call("kv_get", key="pin") if asked.last.endswith("recall") else "Hello"

    model.answer = answer
    anns, bobs = [[user("hi"), await ask(client, user("hi"))] for _ in range(2)]
    anns += [user("keep it"), await ask(client, *anns, user("keep it"))]
    await ask(client, *bobs, user("recall"))
    assert "4711" not in model.asked[-1].everything and "keep it" not in model.asked[-1].everything
    assert "4711" in (await ask(client, *anns, user("recall")))["content"]


async def test_a_request_that_is_stopped_is_an_error_and_not_an_empty_answer(site, client, model):
    model.answer = lambda asked: asyncio.Event().wait()
    asking = asyncio.create_task(ask(client, user("go")))
    await until(lambda: model.asked)
    await site.api.post(f"/requests/{site.rows('SELECT request FROM tasks')[0][0]}/stop")
    with pytest.raises(openai.InternalServerError, match="was stopped"):
        await asking


async def test_a_picture_is_taken_as_data_outlasts_a_regeneration_and_is_never_fetched(
    site, client
):
    def picture(url):
        return user(
            [{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": "?"}]
        )

    shown = picture(f"data:image/png;base64,{base64.b64encode(b'pixels').decode()}")
    seen = await ask(client, shown)
    for copies in (1, 2):  # the second time, the history opens a new conversation
        await ask(client, shown, seen, user("and its colour?"))
        saved = [path.read_bytes() for path in site.path.glob(".crewgate/uploads/*/*.png")]
        assert saved == [b"pixels"] * copies
    with pytest.raises(openai.BadRequestError, match="none is fetched"):
        await ask(client, picture(f"{site.url}/a.png"))


async def test_errors_are_the_clients_own_and_a_failure_is_not_run_twice(site, client, model):
    with pytest.raises(openai.NotFoundError, match="Did you mean `lead`"):
        await ask(client, user("hi"), model="laed")
    with pytest.raises(openai.BadRequestError, match="messages"):
        await ask(client)
    with pytest.raises(openai.BadRequestError, match="not `file`"):
        await ask(client, user([{"type": "file", "file": {}}, {"type": "text", "text": "?"}]))
    with pytest.raises(openai.NotFoundError, match="only /v1/chat/completions"):
        await client.post("/responses", cast_to=object)
    with pytest.raises(openai.AuthenticationError):
        await ask(client.with_options(api_key="wrong"), user("hi"))
    model.answer = lambda asked: failure(400, "bad prompt")
    with pytest.raises(openai.InternalServerError, match="bad prompt"):
        await ask(client, user("hi"))
    assert [asked.is_greeting for asked in model.asked] == [False, True]
    with pytest.raises(openai.APIError, match="bad prompt"):
        stream = await client.chat.completions.create(model="pm", messages=[user("x")], stream=True)
        [chunk async for chunk in stream]
