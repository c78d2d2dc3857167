"""Holds a coding agent's turn open, so that a test can call the proxy as its program would."""

import json
import sys
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from agents.scopes import CONVERSATIONS
from tests.simulators import acp_stand_in
from tests.support.wire import until

STAND_IN = {
    "runtime": {"acp": [str(Path(sys.executable).resolve()), "-I", "-S", acp_stand_in.__file__]},
    "sandbox": {"network": True},  # so its loopback is the test's
}


@dataclass
class OpenTurn:
    request: str
    env: dict

    @property
    def url(self):
        return self.env.get("ANTHROPIC_BASE_URL") or self.env["OPENAI_BASE_URL"].removesuffix("/v1")

    @property
    def token(self):
        return self.env.get("ANTHROPIC_API_KEY") or self.env["OPENAI_API_KEY"]


@asynccontextmanager
async def open_turn(site, agent):
    name = f"{agent}.env"
    request = (await site.api.post("/chat", text=name, agent=agent, chat=agent))["request"]

    def ended():
        return site.rows("SELECT error FROM tasks WHERE request = ? AND ended_at", request)

    def files():
        assert not ended(), ended()
        return list((site.path / CONVERSATIONS).glob(f"*/{name}"))

    (file,) = await until(files)
    try:
        yield OpenTurn(request, json.loads(file.read_text()))
    finally:
        file.unlink()
    await until(ended)
