"""An imported team whose model has no price is capped in tokens."""

import pytest


@pytest.mark.parametrize(("model", "cap"), [("qwen/qwen-plus", 5_000_000), ("openai/gpt-4o", None)])
def test_a_model_with_no_price_brings_a_cap_on_tokens(claw, model, cap):
    team = claw(agents={"defaults": {"model": model}})
    assert team.team.config.budget.daily_tokens == cap
    assert ("daily_tokens" in str(team.report)) == bool(cap)
