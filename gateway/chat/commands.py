"""/help, /agents, /agent, /new and /why."""

from crewgate.phrases import Phrase, Reason
from gateway.core.chat_commands import Command
from gateway.core.intake.arrivals import Arrival
from gateway.core.intake.reach import addressable, limit_notice
from orchestration.ownership import askers
from routing.words import fold
from store import awaited_questions, receipts, stops, transcript
from store.sql import Tx
from store.transcript import CHOSEN_AGENTS

_BACK_TO_RULES = ("auto", "default", "off", "none", "自动")
_HOW_TO_ASK = Phrase("Write @Name to ask an agent.", "写 @名字 即可找某位成员。")
_CHOSEN = Phrase(
    "Your messages here now go to {who}. `/agent auto` undoes this.",
    "你在这里的消息现在交给 {who}。发送 `/agent auto` 可恢复。",
)
_UNCHOSEN = Phrase("Your messages here are routed as usual.", "你在这里的消息按规则分派。")
_WHICH = Phrase("Send `/agent NAME` with one of: {team}.", "请发送 `/agent 名字`，可选：{team}。")
_OWN_CHAT = Phrase(
    "This is your direct chat with {who}, and that cannot change. "
    "To talk to another agent, use its own chat or a group.",
    "这是你与 {who} 的私聊，不能更换成员。要找其他成员，请使用它的私聊或群聊。",
)
_AFRESH = Phrase("Started a new conversation.", "已开始新的对话。")
_OTHERS_AT_WORK = Phrase(
    "Work for {who} is under way here, so the conversation goes on. "
    "Send /new once that has ended, or ask an admin.",
    "{who} 的任务还在进行，因此没有开始新的对话。请等任务结束后再发送 /new，或请管理员操作。",
)
_STILL_RUNNING = Phrase(
    "Earlier work is still running: /status shows it, and /stop ends it.",
    "之前的任务仍在进行：/status 可查看，/stop 可停止。",
)
_REST_UNREAD = Phrase(
    "What followed /new went to nobody; please send it on its own.",
    "/new 后面的内容没有交给任何成员，请单独发送。",
)
_NOTHING_YET = Phrase("No message has been routed here yet.", "这里还没有分派过消息。")
_WENT = Phrase(
    "The last message went to {who} ({tier}): {why}. Request {request}.",
    "上一条消息交给了 {who}（{tier}）：{why}。请求 {request}。",
)
_TIERS = {  # the others are keys of a binding
    "mention": Reason("mention", "提及"),
    "reply": Reason("reply", "回复"),
    "choice": Reason("choice", "指定"),
    "person": Reason("person", "按人员设置"),
    "default": Reason("default", "默认"),
}
_WOKE_NOBODY = Phrase("The last message woke nobody: {why}.", "上一条消息没有唤醒任何成员：{why}。")


def _help(tx: Tx, arrival: Arrival, _: str) -> str:
    say = arrival.team.crew.say
    lines = (f"- /{name}: {say(each.help)}" for name, each in sorted(arrival.commands.items()))
    return "\n".join([say(_HOW_TO_ASK), "", *lines])


def _agents(tx: Tx, arrival: Arrival, _: str) -> str:
    agents = (arrival.team.config.by_id[each] for each in addressable(arrival))
    lines = (f"- **{a.label}** (`{a.id}`) {a.description}".rstrip() for a in agents)
    return "\n".join(lines) or limit_notice(arrival)


def _agent(tx: Tx, arrival: Arrival, name: str) -> str:
    crew, team = arrival.team.crew, addressable(arrival)
    name = name.rstrip(".!。！")
    agent = crew.router.names.get(name)
    if not team or (agent and not arrival.place.may_address(agent)):
        return limit_notice(arrival)
    if len(crew.router.hosts(arrival.place)) == 1:
        return crew.say(_OWN_CHAT, who=crew.config.label_of(team[0]))
    choices, sender = CHOSEN_AGENTS.within(arrival.address.room), arrival.inbound.sender.id
    if agent and agent in team:
        choices.put(tx, sender, agent)
        awaited_questions.take(
            tx, *arrival.rooms
        )  # the next message is for that agent, and no answer
        return crew.say(_CHOSEN, who=crew.config.label_of(agent))
    if fold(name) in _BACK_TO_RULES:
        choices.drop(tx, sender)
        return crew.say(_UNCHOSEN)
    return crew.say(_WHICH, team=", ".join(map(crew.config.label_of, team)))


def _new(tx: Tx, arrival: Arrival, rest: str) -> str:
    say, room = arrival.team.crew.say, arrival.address.room
    # Schedules and events have no sender, and conversations of their own.
    asked = [task.origin for task in stops.one_open_per_sender(tx, room) if task.origin.sender]
    if others := [each for each in asked if not arrival.may_control(each)]:
        return say(_OTHERS_AT_WORK, who=askers(*others))
    transcript.start_new_conversation(tx, room)
    notes = {_AFRESH: True, _STILL_RUNNING: asked, _REST_UNREAD: rest}
    return " ".join(say(note) for note, applies in notes.items() if applies)


def _why(tx: Tx, arrival: Arrival, _: str) -> str:
    crew = arrival.team.crew
    if not (latest := receipts.latest(tx, arrival.address.room, 20)):
        return crew.say(_NOTHING_YET)
    copies = [each for each in latest if each.request == latest[0].request]
    lines = {
        each.agents: crew.say(
            _WENT,
            who=", ".join(map(crew.config.label_of, each.agents)),
            tier=_TIERS.get(each.tier, each.tier),
            why=each.why,
            request=each.request,
        )
        for each in copies
        if each.agents
    }
    return "\n\n".join(lines.values()) or crew.say(_WOKE_NOBODY, why=latest[0].why)


COMMANDS = [
    Command("help", Phrase("List the commands", "列出所有命令"), _help),
    Command("agents", Phrase("List this chat's agents", "列出本会话的成员"), _agents),
    Command("agent", Phrase("Talk to one agent: /agent NAME", "指定成员：/agent 名字"), _agent),
    Command("new", Phrase("Start a new conversation", "开始新的对话"), _new),
    Command("why", Phrase("Explain where the last message went", "解释上一条消息的去向"), _why),
]
