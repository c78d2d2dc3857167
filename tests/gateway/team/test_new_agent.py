"""`agents add`."""

import pytest


@pytest.mark.parametrize(("language", "rule"), [("en", "Give the result"), ("zh", "先给结果")])
async def test_a_new_agent_has_a_persona_in_the_teams_language(site, model, language, rule):
    await site.configure(language=language).cli("agents", "add", "qa", "--description", "Tests it.")
    await site.start()
    await site.chat("hello", agent="qa")
    assert "You are qa. Tests it." in model.asked[0].system and rule in model.asked[0].system
