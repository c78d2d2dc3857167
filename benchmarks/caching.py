"""How much of the input a provider's prefix cache would serve, on each of the three APIs.

A request's bytes count as cached as far as an earlier one began with the same. For Anthropic they
count only up to a block that an earlier request marked, within 20 blocks of one of its own marks.
"""

import itertools
import json
from os.path import commonprefix

from benchmarks.harness import report, run, scratch_site
from tests.simulators.anthropic import FakeAnthropic, tool_use
from tests.simulators.model import FakeModel, call
from tests.simulators.responses import FakeResponses

STEPS = TURNS = 60
LOOKBACK = 20
APIS = {"openai": FakeModel, "openai-responses": FakeResponses, "anthropic": FakeAnthropic}


def shared_prefixes(bodies):
    """For each request, its bytes and how many of them are cached."""
    earlier = []
    for body in bodies:
        history = body.get("messages") or body["input"]
        prompt = json.dumps([body.get("tools"), body.get("instructions"), *history])
        shared = (commonprefix([each, prompt]) for each in earlier)  # noqa: RUF071
        yield len(prompt), max(map(len, shared), default=0)
        earlier.append(prompt)


def marked_prefixes(bodies):
    written = set()
    for body in bodies:
        contents = (block for message in body["messages"] for block in message["content"])
        blocks = [*body.get("tools", ()), *body["system"], *contents]
        marks = [at for at, block in enumerate(blocks) if block.pop("cache_control", None)]
        texts = list(map(json.dumps, blocks))
        keys = list(itertools.accumulate(map(hash, texts), lambda *pair: hash(pair)))
        ends = list(itertools.accumulate(map(len, texts)))
        near = (at for mark in marks for at in range(max(mark - LOOKBACK + 1, 0), mark + 1))
        yield ends[-1], max((ends[at] for at in near if keys[at] in written), default=0)
        written.update(keys[mark] for mark in marks)


def totals(api, model):
    count = marked_prefixes if api == "anthropic" else shared_prefixes
    sent, cached = map(sum, zip(*count(asked.body for asked in model.asked), strict=True))
    model.asked.clear()
    return sent, cached


def wants_summary(asked):
    return "so that you can go on from the summary" in json.dumps(asked.body)


async def measure(api):
    async with scratch_site() as site, APIS[api]() as model:
        url = model.url if api == "anthropic" else f"{model.url}/v1"
        for step in range(STEPS):
            lines = (f"def part_{step}_{n}(value): return value + {n}\n" for n in range(400))
            site.write(f"src/{step}.py", "".join(lines))
        await site.configure(
            [{"id": "main", "model": "own/main", "paths": {"src": "read"}}],
            providers={"own": {"api": api, "base_url": url}},
            limits={"steps_per_turn": STEPS + 1},
        ).start()

        def answer_with(answer):
            def counted(asked):
                if api == "anthropic":  # a token for four bytes, as the other two report
                    model.usage = {"input_tokens": asked.size // 4, "output_tokens": 10}
                return answer(asked)

            model.answer = counted

        answer_with(lambda _: "Here is a sentence of the answer. " * 24)
        for turn in range(TURNS):
            await site.chat(f"{turn}. " + "Here is part of the question. " * 6)
        sent, cached = totals(api, model)
        report(f"{api}: a chat of {TURNS} turns, cached", 100 * cached / sent, "%", at_least=90)

        use = tool_use if api == "anthropic" else call
        reads = (use("read", path=f"src/{step}.py") for step in range(STEPS))
        summary = "I have read the parts so far. " * 150
        answer_with(lambda asked: summary if wants_summary(asked) else next(reads, "done"))
        (reply,) = await site.chat("Read all the sources.", chat="coding")
        assert reply["text"] == "done" and "def part_59_300" in json.dumps(model.asked[-1].body)
        summaries = sum(map(wants_summary, model.asked))
        sent, cached = totals(api, model)
        report(f"{api}: a turn of {STEPS} steps, cached", 100 * cached / sent, "%", at_least=90)
        report(f"  sent, with {summaries} summaries", sent / 1e6, "MB")
        await site.stop()


async def main():
    for api in APIS:
        await measure(api)


if __name__ == "__main__":
    run(main)
