"""A real `llama-server` and coding agents. These tests never skip: a missing program is an error."""

import asyncio
import os
import shutil
from pathlib import Path

import httpx
import pytest

from tests.real.coding_kinds import ClaudeCode, Codex, OpenCode, QwenCode
from tests.support.wire import free_port, until

CONTEXT = 1024  # small, so that it overflows soon


class LlamaServer:
    def __init__(self, folder, log):
        self.port, self._folder, self._log = free_port(), folder, log
        self.url = f"http://127.0.0.1:{self.port}"

    async def start(self, *flags):
        options = {
            "--model": self._folder / "model.gguf",
            "--chat-template-file": self._folder / "template.jinja",
            "--port": self.port,
            "--ctx-size": CONTEXT,
            "--parallel": 1,
            "--seed": 1,
        }
        arguments = [*flags, *(str(word) for option in options.items() for word in option)]
        with self._log.open("ab") as log:
            self._process = await asyncio.create_subprocess_exec(
                "llama-server", "--offline", "--jinja", *arguments, stdout=log, stderr=log
            )
        await until(lambda: self._process.returncode is not None or self._get("/health"))
        assert self._process.returncode is None, self._log.read_text()

    async def kill(self):
        if self._process.returncode is None:
            self._process.kill()
        await self._process.wait()

    async def _get(self, path):
        async with httpx.AsyncClient(trust_env=False) as http:
            try:
                return (await http.get(self.url + path)).is_success
            except httpx.TransportError:
                return False


@pytest.fixture
async def llama(tmp_path):
    folder = Path(os.environ.get("REAL_MODEL", ".real-model"))
    if not shutil.which("llama-server"):
        pytest.exit(
            "needs llama-server on the PATH: install llama.cpp, for one from conda-forge", 1
        )
    if not (folder / "model.gguf").is_file():
        pytest.exit(f"needs a model in {folder}: run tests/real/make_model.sh", 1)
    server = LlamaServer(folder, tmp_path / "llama.log")
    await server.start()
    yield server
    await server.kill()


@pytest.fixture(params=[ClaudeCode, Codex, QwenCode, OpenCode], ids=lambda each: each.runtime)
async def coder(request, site):
    kind = request.param
    if not shutil.which(kind.program):
        pytest.fail(f"needs {kind.program} on the PATH: see docs/coding-agents.md")
    async with kind.provider() as server:
        yield kind(site, server)
