"""The programs' other ways of speaking to a model, and the proxy before a real model server."""

import json

import aiohttp
import pytest

from tests.real.coding_kinds import Codex, OpenCode
from tests.simulators.anthropic import FakeAnthropic, tool_use
from tests.simulators.model import call
from tests.simulators.responses import FakeResponses
from tests.support.coding_agents import answer_to, questions
from tests.support.model_proxy import STAND_IN, open_turn


class CodexInScripts(Codex):
    """With OpenAI's newer models, its one tool runs a script that calls the others."""

    model = "own/gpt-5.6-terra"

    def is_step(self, asked):
        return asked.body["input"][0]["type"] == "additional_tools"

    def run(self, command):
        return self._script_for("exec_command", super().run(command).arguments)

    def ours(self, tool, **arguments):
        return self._script_for(f"mcp__crewgate__{tool}", arguments)

    def _script_for(self, tool, arguments):
        script = f"text(await tools.{tool}({json.dumps(arguments)}))"
        return {"type": "custom_tool_call", "name": "exec", "input": script}


class OpenCodeOnResponses(OpenCode):
    provider, api = FakeResponses, "openai-responses"


class OpenCodeOnMessages(OpenCode):
    provider, api, path = FakeAnthropic, "anthropic", ""

    def run(self, command):
        return tool_use("bash", command=command, description="Run it")

    def ours(self, tool, **arguments):
        return tool_use(f"crewgate_{tool}", **arguments)


@pytest.mark.parametrize("kind", [CodexInScripts, OpenCodeOnResponses, OpenCodeOnMessages])
async def test_it_uses_our_tools_and_asks_before_a_command(site, kind):
    async with kind.provider() as server:
        coder = kind(site, server)
        await coder.configure(confirm=["exec"]).start()
        command = coder.run("echo ran >> log.txt")
        coder.script(coder.ours("memory_save", text="Tabs."), command, command, "Done.")
        await site.chat("work", "coder")
        (question,) = await questions(site)
        assert not (coder.folder / "log.txt").exists()
        await site.api.post(f"/questions/{question['id']}/answer", choice="APPROVED")

        assert await answer_to(site, site.last_request) == ("done", "Done.")
        assert (coder.folder / "log.txt").read_text() == "ran\n"
        assert site.rows("SELECT text FROM notes") == [("Tabs.",)]


@pytest.mark.timeout(900)
async def test_the_proxy_reads_a_real_servers_usage_and_limits_its_output(site, llama):
    paths = {"openai": "chat/completions", "openai-responses": "responses", "anthropic": "messages"}
    providers = {
        api: {"api": api, "base_url": llama.url + "/v1" * (api != "anthropic")} for api in paths
    }
    agents = [{"id": api, "model": f"{api}/m", "max_tokens": 8} | STAND_IN for api in paths]
    await site.configure(agents, providers=providers).start()
    for api, path in paths.items():
        async with open_turn(site, api) as turn:
            field = "input" if path == "responses" else "messages"
            ask = {field: [{"role": "user", "content": "Count from 1 to 100."}]}
            headers = {"Authorization": f"Bearer {turn.token}"}
            for stream in (True, False):
                url, body = f"{turn.url}/v1/{path}", ask | {"stream": stream}
                async with aiohttp.request("POST", url, json=body, headers=headers) as response:
                    assert response.status == 200, await response.text()
                    await response.read()
        query = "SELECT input_tokens > 30, output_tokens, error FROM calls WHERE request = ?"
        assert site.rows(query, turn.request) == [(True, 8, None)] * 2


async def test_a_command_that_codex_does_not_ask_about_changes_nothing(site):
    async with FakeResponses() as server:
        coder = Codex(site, server)
        await coder.configure(confirm=["exec"]).start()
        coder.script(call("exec_command", cmd="touch unasked"), "It failed.")
        await site.chat("work", "coder")
        assert len(coder.heard) == 2 and not (coder.folder / "unasked").exists()
