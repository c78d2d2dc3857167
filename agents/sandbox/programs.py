"""The system programs that the sandbox needs, and what to do without them."""

import shutil

from agents.tools.tool import ToolError
from crewgate.phrases import Phrase, Reason

CANNOT_START = Phrase(
    "the command was not run, because the sandbox cannot start: {why}. It needs Linux with "
    "bubblewrap (`apt install bubblewrap`) and user namespaces, which Ubuntu grants through an "
    "AppArmor profile (see docs/sandbox.md); on macOS and Windows use Docker. "
    'To run commands unconfined instead, set `sandbox: {{mode: "off"}}` in crewgate.yaml.',
    "沙箱无法启动，命令没有运行：{why}。沙箱需要装有 bubblewrap（`apt install bubblewrap`）"
    "并允许用户命名空间的 Linux，Ubuntu 上要通过 AppArmor 配置开启（见 docs/sandbox.md）；"
    "macOS 和 Windows 请使用 Docker。如果要不加隔离地运行命令，"
    '请在 crewgate.yaml 中设置 `sandbox: {{mode: "off"}}`。',
)


def program(name: str) -> str:
    if path := shutil.which(name):
        return path
    raise ToolError(
        CANNOT_START.reason(why=Reason(f"`{name}` is not installed", f"未安装 `{name}`"))
    )
