"""What `serve` prints: how to talk to the team, and why it has not stopped yet."""

from crewgate.phrases import Phrase
from gateway.team.loading import Team
from gateway.team.starter import REHEARSAL, command_line
from gateway.web.session_tokens import sign_in_link

_RUNNING = Phrase(
    "crewgate is running at {url} with {agents} on {model}.\n"
    "Open the console (this link signs you in once, within an hour):\n  {link}\n"
    'Or talk to the team from another terminal:\n  {command} "@{lead} build a login system"',
    "crewgate 已在 {url} 运行，成员：{agents}，模型：{model}。\n"
    "打开控制台（此链接一小时内可登录一次）：\n  {link}\n"
    '或在另一个终端和团队对话：\n  {command} "@{lead} 做一个登录系统"',
)
_REHEARSING = Phrase(
    "No model is connected, so replies are a rehearsal from rehearsal.yaml. Once signed in, connect "
    "one at\n  {url}/setup",
    "尚未接入模型，回复来自 rehearsal.yaml 的演练脚本。登录后可在这里接入模型：\n  {url}/setup",
)
STOPPING = Phrase(
    "Stopping once running turns end. Ctrl-C again stops now, and they resume at the next start.",
    "正在等待进行中的回合结束。再按一次 Ctrl-C 可立即停止，它们会在下次启动时继续。",
)


def greeting(team: Team, url: str, token: str) -> str:
    config, say, folder = team.config, team.crew.say, team.folder
    lines = [
        say(
            _RUNNING,
            url=url,
            link=sign_in_link(url, token),
            agents=", ".join(agent.label for agent in config.agents[:10]),
            model=config.default_agent.model,
            command=command_line(folder, "chat"),
            lead=config.default_agent.label,
        )
    ]
    if config.default_agent.model == REHEARSAL:
        lines.append(say(_REHEARSING, url=url))
    return "\n".join(lines)
