"""What a preset is given about one session, and what it makes of that."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True, slots=True)
class SessionSetting:
    url: str  # of the proxy, as the program sees it: http://127.0.0.1:PORT
    token: str
    api: str  # the model's: openai, openai-responses or anthropic
    model: str  # without its provider
    home: Path  # the program's $HOME
    cwd: Path
    instructions: str


@dataclass(frozen=True, slots=True)
class LaunchPlan:
    argv: tuple[str, ...]
    env: Mapping[str, str]
    files: Mapping[str, str] = field(default_factory=dict)  # below `home`; written at each start
    mounts: tuple[Path, ...] = ()  # read-only: where the program and its interpreter are installed
    path: tuple[Path, ...] = ()  # put at the front of $PATH
    session_meta: Mapping[str, Any] = field(default_factory=dict)  # `_meta` of new and resume
    mode: str = ""  # for `session/set_mode`
    # The plan hands over the instructions itself. If not, they lead the session's first prompt.
    has_instructions: bool = False
    set_aside: tuple[str, ...] = ()  # names in `cwd` that it must not find when it starts
    cleared: tuple[str, ...] = ()  # below `home`; deleted at each start
    locks: tuple[str, ...] = ()  # patterns below `home`; likewise
    lists_tools_late: bool = False  # so its first prompt must wait for that
    has_tools: bool = False  # it names our MCP server itself, so the session need not
