"""What a run says in the chat."""

from crewgate.literal_markdown import inline_code
from crewgate.message import INTERNAL, Address
from crewgate.phrases import Phrase, Reason
from orchestration.crew import Crew
from orchestration.workflows.definition import Step
from orchestration.workflows.outputs import why_nothing_to_do
from orchestration.workflows.state import Run
from orchestration.workflows.views import progress_of, statuses
from store import kv, outbox, runs, tasks
from store.outbox import Post
from store.sql import Tx
from store.tasks import Task

_MAX_ON_CARD = 40
_CARDS = kv.Namespace("board cards", str)  # by run: the text that its card shows
_MARKS = {
    "pending": "⬜",
    "in_progress": "🔄",
    "waiting": "⏸️",
    "completed": "✅",
    "failed": "❌",
    "skipped": "⏭️",
}
_FAILED = Phrase(
    "{title}: `{step}` failed: {reason} (request {request}). To try again: /workflow retry {run}",
    "{title}：`{step}` 失败：{reason}（请求 {request}）。重试：/workflow retry {run}",
)
_PAUSED = Phrase(
    "{title} is paused: {who} has used its turns or money (request {request}). "
    "To go on: /workflow retry {run}",
    "{title} 已暂停：{who} 的轮次或额度已用完（请求 {request}）。继续：/workflow retry {run}",
)
_PAUSED_UNSEEN = Phrase(
    "{who} is paused in no chat: request {request} has used its turns or money. "
    "Continue or stop it in the console.",
    "{who} 已暂停，且不在任何聊天中：请求 {request} 的轮次或额度已用完。请在控制台继续或停止。",
)
_START = Phrase("{who} please start: {stages} ({title})", "{who} 请开始：{stages}（{title}）")
_CARD = Phrase(
    "**Project {title}**: {done} of {total} done", "**项目 {title}**：已完成 {done}/{total}"
)
_NOTHING = Phrase("Nothing to do in `{stage}`. {why}", "`{stage}` 无需处理。{why}")
_RAN = Phrase("{title}: `{stage}` has run. {line}", "{title}：`{stage}` 已执行。{line}")
_FINISHED = Phrase("{title} is complete.", "{title} 已完成。")


def report_pause(tx: Tx, crew: Crew, task: Task) -> None:
    """Report a paused task to the run's other chats or the admins: its own may have no reader."""
    who, address = crew.config.label_of(task.agent), task.origin.address
    if key := runs.key_of(tx, task.origin.project):
        run = Run.read(tx, key)
        text = crew.say(_PAUSED, title=run.title, who=who, request=task.request, run=key)
        Notices(tx, crew, run).alert(text, but=address)
    elif address.channel == INTERNAL:
        crew.tell_admins(tx, crew.say(_PAUSED_UNSEEN, who=who, request=task.request))


class Notices:
    def __init__(self, tx: Tx, crew: Crew, run: Run) -> None:
        self._tx, self._crew, self._run = tx, crew, run

    def post(self, post: Post) -> None:
        outbox.add(self._tx, post, self._run.task)

    def alert(self, text: str, also: Address | None = None, but: Address | None = None) -> None:
        """Say it wherever someone may be waiting for this run."""
        places = {each.room: each for each in (*self._run.chats, also) if each}
        for room, address in places.items():
            if not (but and but.room == room):
                self.post(Post(address, text))
        if self._run.given.is_unattended and not any(each.on_platform for each in places.values()):
            self._crew.tell_admins(self._tx, text)

    def failed(self, step: Step, reason: Reason) -> str:
        run, line = self._run, " ".join(self._crew.say(reason).split())
        values = {"title": run.title, "request": run.task.request, "run": run.key}
        self.alert(self._crew.say(_FAILED, step=step.id, reason=line, **values))
        return line

    def started(self, steps: list[Step]) -> None:
        """The owners already have their tasks; this is for people to read."""
        config = self._crew.config
        owners = {f"@{config.label_of(agent)}": agent for step in steps for agent in step.agent}
        if self._run.is_board and owners:
            stages = ", ".join(step.id for step in steps if step.agent)
            who = " ".join(owners)
            text = self._crew.say(_START, who=who, stages=stages, title=self._run.title)
            self.post(Post(self._run.task.origin.address, text, agents=tuple(owners.items())))

    def post_results(self, step: Step) -> None:
        """A stage's owners tell the chat what they did. Their mentions are only text."""
        if self._run.is_board and step.kind == "run" and step.runner:
            self._post_last_line(step)
        if not (self._run.is_board and step.agent):
            return
        was_asked = step.approve and self._run.steps[step.id].phase in ("approve", "run", "rerun")
        if was_asked and not self._run.given.deliver_to:
            return  # the question has shown it here
        for part in self._run.steps[step.id].parts.values():
            if (task := tasks.get(self._tx, part)) and task.result:
                name = self._crew.config.label_of(task.agent)
                text = task.result
                if (why := why_nothing_to_do(text)) is not None:
                    text = self._crew.say(_NOTHING, stage=step.id, why=why).strip()
                outbox.add(self._tx, Post(task.origin.address, text, task.agent, name), task)

    def _post_last_line(self, step: Step) -> None:
        """A runner has no agent to report for it, and a tick would not say what was deployed."""
        run = self._run
        if line := run.steps[step.id].text.strip().rpartition("\n")[2][:300]:
            text = self._crew.say(_RAN, title=run.title, stage=step.id, line=inline_code(line))
            self.post(Post(run.task.origin.address, text))

    def finished(self, result: str) -> None:
        run, origin = self._run, self._run.task.origin
        finished = self._crew.say(_FINISHED, title=run.title)
        if run.is_board:
            self.post(Post(origin.address, finished, reply_to=origin.asked_in))
        elif any(step.message for step in run.graph.steps.values()):
            if run.given.started_by == "chat":
                self.post(Post(origin.address, finished, reply_to=origin.asked_in))
        elif run.given.started_by == "chat" or (result and run.given.started_by != "operator"):
            self.post(Post(origin.address, result or finished, reply_to=origin.asked_in))

    def show_card(self) -> None:
        """Post the board, or change it in place. An unchanged card costs no call."""
        run, label = self._run, self._crew.config.label_of
        status = statuses(self._tx, run)
        done = [name for name in status if "completed" in (status[name], run.steps[name].status)]
        hidden = set(done[: max(0, len(status) - _MAX_ON_CARD)])
        lines = [
            f"- {_MARKS[status[name]]} `{name}` {', '.join(map(label, step.agent))}".rstrip()
            for name, step in run.graph.steps.items()
            if name not in hidden
        ]
        count, total = progress_of(run)
        head = self._crew.say(_CARD, title=run.title, done=count, total=total)
        text = "\n".join([head, "", *lines[:_MAX_ON_CARD]])
        if _CARDS.change(self._tx, run.key, text):
            self.post(Post(run.task.origin.address, text, slot=f"board:{run.key}"))
