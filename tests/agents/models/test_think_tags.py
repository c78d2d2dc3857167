import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agents.models.think_tags import strip_reasoning


@pytest.mark.parametrize(
    "answer",
    [
        "They reason inside <think>...</think> tags.",
        "It goes between <think> and </think>, then the answer.",
        "推理写在<think>和</think>之间。",
        "推理部分以</think>结束，之后是答案。",
        'The closing tag (</think>) ends it, so split on "</think>".',
        "R1 writes <think>its plan</think> first, as in <thinking>step one</thinking>.",
        'It begins with "<think>Let me see</think>" every time.',
        "模型会输出<think>推理过程</think>，然后作答。",
        "请去掉<think>推理</think>标签。",
        "Strip everything up to </think>",
        "Write `<think>your plan</think>` first.",
        "Open with `<think>`, and close with `</think>`.",
        "Split on it:\n```py\nanswer = text.split('</think>')[-1]\n```\nDone.",
        "Cut short:\n```xml\n<think>a</think>\n<b>",
    ],
)
def test_tags_that_an_answer_speaks_of_are_kept(answer):
    assert strip_reasoning(answer) == (answer, False, False)
    assert strip_reasoning(f"<think>secret</think>\n{answer}") == (answer, True, False)
    assert strip_reasoning(f"secret\n</think>\n{answer}") == (answer, False, True)


@pytest.mark.parametrize(
    "reasoning",
    ["an open block\n```py\nsecret", "a stray ` secret", "the `<think>` tag", "秘密思考"],
)
def test_code_left_open_in_reasoning_does_not_let_it_out(reasoning):
    answer = "Run `it`:\n```\nx\n```"
    assert strip_reasoning(f"{reasoning}</think>{answer}") == (answer, False, True)


@pytest.mark.parametrize(
    "text",
    [
        "It is <think>secret</think>four.",
        "It is <think>secret\nmore</think> four.",
        "Well. <think>secret</think> Four.",
        "It is four <think>secret</think>",
        "It is <mm:think>secret</mm:think> four.",
    ],
)
def test_reasoning_that_breaks_into_an_answer_is_left_out(text):
    for length in range(len(text) + 1):
        assert "sec" not in strip_reasoning(text[:length], finished=length == len(text)).answer


words = st.lists(st.sampled_from(["I think", " ", "\n", "a < b", "答案", ".", "`x`"])).map("".join)
thoughts = st.lists(st.sampled_from(["秘", " ", "\n", "`", "\n```", "..."])).map("".join)
tags = st.sampled_from(["think", "thinking", "mm:think"])


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(st.tuples(words, tags, thoughts), max_size=3), words)
def test_no_prefix_of_a_stream_shows_reasoning_and_the_answer_is_whole(spans, end):
    # On one line and between two words, the tags would be part of the sentence.
    spans = [(said, tag, thought + "\n" * said.endswith(" ")) for said, tag, thought in spans]
    text = "".join(f"{said}<{tag}>秘{thought}</{tag}>" for said, tag, thought in spans) + end
    answer = ("".join(said for said, _, _ in spans) + end).strip()
    assert strip_reasoning(text).answer == answer
    for length in range(len(text)):
        assert answer.startswith(strip_reasoning(text[:length], finished=False).answer)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.sampled_from(["", "<think>秘</think>"]), st.lists(st.tuples(tags, words), max_size=3))
def test_an_answer_under_way_is_whole_if_the_reasoning_came_apart(leftover, spans):
    answer = "So " + "".join(f"<{tag}>{said}</{tag}>{said}" for tag, said in spans) + "."
    text = leftover + answer
    assert strip_reasoning(text, has_thinking_part=True).answer == answer
    for length in range(len(text)):
        assert answer.startswith(
            strip_reasoning(text[:length], finished=False, has_thinking_part=True).answer
        )
