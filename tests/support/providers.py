"""A gateway whose named providers are all the fake model."""

import pytest

from tests.support.models import PROBES, Probes, Screen

NAMED = [
    "deepseek",
    "qwen",
    "kimi",
    "glm",
    "doubao",
    "minimax",
    "openrouter",
    "gemini",
    "ollama",
    "openai",
]
streamed_or_not = pytest.mark.parametrize("streamed", [False, True])


async def start(site, name, streamed=False, claude=None, **agent):
    providers = {each: {"base_url": f"{site.model.url}/v1"} for each in NAMED}
    if claude:
        providers["anthropic"] = {"base_url": claude.url, "api_key": "sk-ant-test"}
    await site.configure(
        [{"id": "main", "model": name, **PROBES, **agent}], providers=providers
    ).start()
    Probes(site)
    return Screen(site) if streamed else None
