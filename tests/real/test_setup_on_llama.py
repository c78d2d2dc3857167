"""The first step of set-up, on a real model server that wants a key."""

import pytest

from gateway.team.folder import Folder
from gateway.team.starter import write_team


@pytest.mark.timeout(900)
async def test_an_address_and_a_key_are_enough(site, llama):
    await llama.kill()
    await llama.start("--api-key", "sk-the-right-one", "--alias", "smol")
    write_team(Folder(site.path))
    await site.start()
    given = {"base_url": f"{llama.url}/v1", "key": "sk-a-wrong-one"}
    refused = await site.http.post("/api/v1/setup/model", json=given)
    print(refused.text)
    assert refused.status_code == 409 and "401" in refused.text
    assert not (site.path / ".env").exists()

    saved = await site.api.post("/setup/model", **given | {"key": "sk-the-right-one"})
    assert saved["remarks"][0]["text"].startswith("custom/smol answered")
    opened = await site.api.get("/settings/agents/pm")
    few_tools = {"tools.allow": []}  # the server's context is small
    await site.api.post("/settings/agents/pm", revision=opened["revision"], settings=few_tools)
    [reply] = await site.chat("What is the capital of France? One word.", agent="pm")
    print(reply["text"])
    assert "Paris" in reply["text"]
