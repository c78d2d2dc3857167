"""Adds an agent to crewgate.yaml, with a persona to start from."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from agents.persona import soul_file
from crewgate.atomic import write_whole
from crewgate.phrases import Phrase
from gateway.team.config import TeamConfig
from gateway.team.editing import edit_config
from gateway.team.folder import Folder
from gateway.team.yaml_changes import list_at

# Its name and description are put before this from crewgate.yaml, so they are not repeated here.
_PERSONA = Phrase(
    """\
You are one member of a team, and take care of the requests that fall within your role.

- Give the result first, then only the detail that the reader needs.
- If a request is unclear and a wrong guess would be costly, ask one short question.
- If it is outside your role, say so.
- Never claim to have done or checked something that you have not.
- Reply in the language that the person used.
""",
    """\
你是团队的一员，负责处理职责范围内的请求。

- 先给结果，再补充对方需要的细节。
- 请求不清楚、猜错代价又高时，先问一个简短的问题。
- 超出职责范围的事，直接说明。
- 没有做过或核实过的事，不要说做过。
- 用对方使用的语言回复。
""",
)


def add_agent(folder: Folder, config: TeamConfig, agent: str, given: Mapping[str, str]) -> Path:
    """Returns its persona's file. Keys that are `given` empty are left out."""
    keys = {"id": agent} | {key: value for key, value in given.items() if value}
    if not config.defaults.model:
        keys.setdefault("model", config.default_agent.models[0])

    def append(data: Any) -> None:
        list_at(data, "agents").append(keys)

    soul = soul_file(folder.path, edit_config(folder, append).agents[-1])
    if not soul.exists():
        soul.parent.mkdir(parents=True, exist_ok=True)
        write_whole(soul, _PERSONA(config.language).encode())
    return soul
