import json
from itertools import groupby, pairwise

from hypothesis import given, settings
from hypothesis import strategies as st

from agents.models.deltas import joined
from tests.support.models import Screen, said


def event(delta, **more):
    return {"id": "c", "choices": [{"index": 0, "delta": delta, **more}]}


texts = st.sampled_from(["a", " 答", "\n\n", '"', "\\", "\ud83d", "\ude00"])
events = st.one_of(
    texts.map(lambda text: event({"content": text, "reasoning_content": None})),
    texts.map(lambda text: event({"role": "assistant", "reasoning_content": text})),
    texts.map(lambda text: event({"reasoning": text, "reasoning_details": [{"text": text}]})),
    texts.map(lambda text: event({"content": text}, finish_reason="stop")),
    texts.map(lambda text: event({"content": text}) | {"usage": {"completion_tokens": 1}}),
    st.sampled_from(
        [event({"tool_calls": [{"index": 0}]}), event(None), {"choices": []}, {"error": "no"}, 7]
    ),
)


def meaning(stream):
    """Each run of plain text as one string, and every other event as it is."""

    def plain(chunk):
        for field in ("content", "reasoning_content"):
            for delta in ({"reasoning_content": None}, {"role": "assistant"}):
                text = isinstance(chunk, dict) and chunk.get("choices") and chunk["choices"][0]
                text = text and text["delta"] and text["delta"].get(field)
                if text and chunk == event(delta | {field: text}):
                    return field, text
        return None, json.dumps(chunk)

    chunks = [json.loads(each[6:]) for each in stream.split(b"\n\n")[:-1]]
    runs = groupby(map(plain, chunks), key=lambda pair: pair[0])
    return [(field, "".join(text for _, text in run)) for field, run in runs]


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(events, max_size=20), st.lists(st.integers(0, 2000), max_size=3))
def test_a_stream_means_the_same_wherever_the_network_cuts_it(chunks, cuts):
    stream = "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks).encode()
    reads = [stream[start:end] for start, end in pairwise([0, *sorted(cuts), len(stream)])]
    assert meaning(b"".join(map(joined, reads))) == meaning(stream)


async def test_deltas_that_arrive_together_are_shown_together(site, model):
    async def pieces():
        for number in range(500):
            yield f"{number} "

    model.answer = lambda _: {"content": pieces()}
    await site.configure().start()
    screen = Screen(site)
    assert await said(site, "count") == [" ".join(map(str, range(500)))]
    assert 0 < len(screen.shown) < 100
