"""The shape of answers, and images."""

import pytest

from agents.output import OutputFormat, SchemaMismatch
from gateway.app import load_team
from gateway.chat.capability import Conversation
from gateway.team.folder import Folder
from tests.simulators.model import call, failure
from tests.support.models import PROBES, Probes, rebuilt_texts, said, sent_texts
from tests.support.pictures import PNG

SCHEMA = {"type": "object", "properties": {"score": {"type": "integer"}}, "required": ["score"]}


async def test_an_answer_that_misses_its_schema_is_repaired_once(site, model):
    script = iter(
        ['{"score": "high"}', 'Sure:\n```json\n{"score": 9}\n```', "no", '{"score": "private"}']
    )
    model.answer = lambda _: next(script)
    await site.configure([{"id": "main", "schema": SCHEMA}]).start()
    assert await said(site, "rate it") == ['{"score": 9}']
    assert '"required":["score"]' in model.asked[0].system
    assert "$.score: 'high' is not of type 'integer'" in model.asked[1].last
    (line,) = await said(site, "and this")
    assert "does not fit the schema: $.score misses `type: integer`" in line
    assert "private" not in line  # the same words go to the log
    assert "it is not valid JSON" in model.asked[3].last
    assert len(model.asked) == 4
    assert await rebuilt_texts(site) == sent_texts(model)


@pytest.mark.parametrize("text", ["", "NaN", "[" * 100_000, '{"score": 1', "[]"])
def test_what_is_not_the_json_asked_for_is_refused(text):
    with pytest.raises(SchemaMismatch):
        OutputFormat(schema=SCHEMA).fit(text)


async def test_a_schema_fetches_nothing(model):
    with pytest.raises(SchemaMismatch, match="which it does not hold"):
        OutputFormat(schema={"$ref": f"{model.url}/schema.json"}).fit("{}")


def test_an_agents_schema_replaces_the_default_whole(site):
    site.configure(
        [{"id": "a", "schema": {"type": "array"}}, {"id": "b"}], defaults={"schema": SCHEMA}
    )
    agents = load_team(Folder(site.path)).config.agents
    assert [agent.output_schema for agent in agents] == [{"type": "array"}, SCHEMA]


async def test_a_format_is_asked_for_and_a_cut_answer_says_so(site, model):
    model.answer = lambda _: {"content": "a.py, ed", "finish_reason": "length"}
    await site.configure([{"id": "main", "output_format": "path, kind of change"}]).start()
    assert await said(site, "go") == ["a.py, ed\n\n*(Cut short at `max_tokens`.)*"]
    assert "format: path, kind of change" in model.asked[0].system


def test_a_long_persona_is_warned_of(site):
    site.write("agents/a/SOUL.md", "长" * 2001)
    team = load_team(Folder(site.configure([{"id": "a"}, {"id": "b"}]).path))
    (warning,) = Conversation.lint(team)
    assert warning.startswith("a's persona has 2,0")


@pytest.mark.parametrize("sees", [True, False])
async def test_an_image_reaches_a_model_that_sees_and_spoils_nothing_for_one_that_does_not(
    site, model, sees
):
    def answer(asked):
        if "data:image/png;base64" in asked.everything:
            return "a cat" if sees else failure(400, "unknown variant `image_url`")
        return "no eyes" if "cannot be shown" in asked.everything else call("photograph")

    model.answer = answer
    await site.configure([{"id": "main", **PROBES}]).start()
    (site.path / "cat.png").write_bytes(PNG)
    Probes(site).picture = "cat.png"
    replies = await said(site, "what is it?") + await said(site, "and now?")
    assert replies == ["a cat" if sees else "no eyes"] * 2
    assert len(model.asked) == (3 if sees else 4)
    given = await rebuilt_texts(site, since=2)
    assert sees or given == sent_texts(model, since=2)
