"""How a scripted model calls the tools of each real coding agent."""

import json

from tests.simulators.anthropic import FakeAnthropic, tool_use
from tests.simulators.model import FakeModel, call
from tests.simulators.responses import FakeResponses
from tests.support.coding_agents import Coder


class ClaudeCode(Coder):
    runtime, program, provider = "claude", "claude-agent-acp", FakeAnthropic
    api, path, model = "anthropic", "", "own/claude-sonnet-4-6"

    def write(self, name, content):
        return tool_use("Write", file_path=str(self.folder / name), content=content)

    def run(self, command):
        return tool_use("Bash", command=command, description="Run it")

    def ours(self, tool, **arguments):
        return tool_use(f"mcp__crewgate__{tool}", **arguments)

    def spend_all_output(self, tokens):
        self.server.usage = {"input_tokens": 1, "output_tokens": tokens}


class QwenCode(Coder):
    runtime, program, provider = "qwen", "qwen", FakeModel

    def write(self, name, content):
        return call("write_file", file_path=str(self.folder / name), content=content)

    def run(self, command):
        return call("run_shell_command", command=command, is_background=False)

    def ours(self, tool, **arguments):
        return call(f"mcp__crewgate__{tool}", **arguments)


class Codex(Coder):
    runtime, program, provider = "codex", "codex-acp", FakeResponses
    api, model = "openai-responses", "own/gpt-5.5"

    def configure(self, *others, **agent):
        self.is_guarded = "confirm" in agent or "commands" in agent
        return super().configure(*others, **agent)

    def write(self, name, content):
        lines = "".join(f"+{line}\n" for line in content.splitlines())
        patch = f"*** Begin Patch\n*** Add File: {name}\n{lines}*** End Patch\n"
        return {"type": "custom_tool_call", "name": "apply_patch", "input": patch}

    def run(self, command):
        asks = {"sandbox_permissions": "require_escalated", "justification": "May I?"}
        return call(
            "exec_command", cmd=command, yield_time_ms=30_000, **asks if self.is_guarded else {}
        )

    def ours(self, tool, **arguments):
        name = {"namespace": "mcp__crewgate", "name": tool}
        return {"type": "function_call", "arguments": json.dumps(arguments)} | name


class OpenCode(Coder):
    runtime, program, provider = "opencode", "opencode", FakeModel

    def write(self, name, content):
        return call("write", filePath=str(self.folder / name), content=content)

    def run(self, command):
        return call("bash", command=command, description="Run it")
