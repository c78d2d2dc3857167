"""Takes one step through its phases: work, verdict, check, approval and `run` command."""

from collections.abc import Sequence
from typing import Any

from agents.repos.config import as_script
from crewgate.errors import TaskFailed
from crewgate.literal_markdown import inline_code
from crewgate.phrases import Phrase, Reason
from crewgate.schema import Destination, Invalid
from orchestration.crew import Crew
from orchestration.payloads import JobPayload, QuestionPayload
from orchestration.verdicts import APPROVED, REJECTED, REVISE, read_verdict
from orchestration.workflows import references
from orchestration.workflows.definition import Step
from orchestration.workflows.jobs import CHECK, JOBS
from orchestration.workflows.judging_again import pushed_commits
from orchestration.workflows.library import find_person
from orchestration.workflows.notices import Notices
from orchestration.workflows.outputs import Outputs, verdict_request, why_nothing_to_do
from orchestration.workflows.pull_request_phases import PullRequestPhases
from orchestration.workflows.run_phase import RunPhase
from orchestration.workflows.state import Run, SendBack
from orchestration.workflows.step_tasks import StepTasks, why_ended
from store import tasks, turn_notes
from store.outbox import Post
from store.sql import Tx
from store.tasks import TURN, Task, TurnPayload

REFUSED = "(refused)"  # a person ended the run, whatever its branches say

_MAX_UNCLEAR = 2
_CHECK_REPORT = Phrase(
    "`{command}` failed: {result}\n\n{output}", "`{command}` 未通过：{result}\n\n{output}"
)
_NONE_OPENED = Phrase("no pull request was opened: {answer}", "没有创建合并请求：{answer}")
_OPEN_ONE = (
    "[Not done yet: this work has no pull request. Commit it on a branch, and call pull_request "
    "until that succeeds.]"
)
_OUT_OF_ROUNDS = Phrase(
    "`{step}` has sent the work back {rounds} time(s). Approve it as it is, reject it to end the "
    "run, or have it revised once more.",
    "`{step}` 已退回 {rounds} 次。请决定：按现状批准、拒绝并结束，或再修改一轮。",
)
_OUT_OF_ROUNDS_CHOOSE = Phrase(
    "`{step}` has sent the work back {rounds} time(s). Choose how to go on, or reject it to end "
    "the run.",
    "`{step}` 已退回 {rounds} 次。请选择如何继续，或拒绝并结束。",
)
_UNCLEAR = Phrase(
    "`{step}` gave no clear verdict. Please decide.", "`{step}` 没有给出明确结论，请你决定。"
)


class StepRunner:
    """Its methods return the step's verdict ("" for none) once it has ended, and None until then.

    They raise `TaskFailed` if it fails.
    """

    def __init__(self, tx: Tx, crew: Crew, run: Run, step: Step, outputs: Outputs) -> None:
        self._tx, self._crew, self._run, self._step = tx, crew, run, step
        self._progress, self._branches = run.steps[step.id], run.graph.branches[step.id]
        self._outputs = outputs
        self._tasks = StepTasks(tx, crew, run, step, outputs)
        self._command, self._pulls = RunPhase(self._tasks), PullRequestPhases(self._tasks)

    def begin(self) -> str | None:
        step, progress = self._step, self._progress
        progress.phase, progress.verdict, progress.unclear = "work", "", 0
        progress.nothing_to_do = False
        is_judge = step.repo or (step.agent and self._outputs.choices(step))
        progress.judged = pushed_commits(self._tx, self._run) if is_judge else []
        if step.for_each is not None:
            parts = list(map(str, range(len(self._outputs.items(step)))))
        else:
            parts = list(step.agent)
        only = [part for part in parts if part in progress.only]
        progress.todo, progress.only = only or parts, []
        progress.outdated = [part for part in progress.outdated if part in parts]
        progress.parts = {k: v for k, v in progress.parts.items() if k in parts}
        return self._send_message() if step.message else self._start_next_parts()

    def resume(self) -> str | None:
        """Continue after a failure or a stop, without repeating what had finished."""
        progress = self._progress
        if progress.outdated and self._restarts_on_change():
            progress.open = {}
            return self.begin()
        left = {part: tasks.get(self._tx, child) for part, child in progress.open.items()}
        done = {part: task for part, task in left.items() if task and task.state == "done"}
        if done and progress.phase != "work":  # a check that passed, or a person's decision
            return self.on_part_ended(*done.popitem())
        progress.open = {}
        if progress.phase in ("run", "rerun"):
            return self._command.start()
        if progress.phase != "work":
            return self.begin() if progress.phase == "decide" else self.verify()
        progress.parts |= {part: task.id for part, task in done.items()}
        progress.todo[:0] = [part for part in left if part not in done]
        for part, task in left.items():
            self._note_attempt(part, task)
        return self._start_next_parts() if left or progress.todo else self.begin()

    def tell(self, news: str, *, with_task: bool) -> str | None:
        """Give a change to those at work on the step. Whoever has answered already works again."""
        step, progress = self._step, self._progress
        working = {part: tasks.get(self._tx, child) for part, child in progress.open.items()}
        if self._restarts_on_change():
            for child in filter(None, working.values()):
                tasks.stop(self._tx, child)
            progress.open = {}
            return self.begin()
        if progress.phase != "work":
            return None
        for part, task in working.items():
            if task and (reader := self._crew.config.by_id.get(task.agent)):
                note = news
                if with_task:
                    note += f"\nYour task is now: {self._outputs.task(step, reader)}"
                if turn_notes.add(self._tx, task, note):
                    progress.outdated.remove(part)
        return self._start_next_parts()

    def _restarts_on_change(self) -> bool:
        """Its work has ended, or its items may now be others. Once `run` has begun, it is too late."""
        phase = self._progress.phase
        has_items = phase == "work" and self._step.for_each is not None
        return has_items or phase in ("check", "approve", "decide")

    def on_part_ended(self, part: str, child: Task) -> str | None:
        progress = self._progress
        del progress.open[part]
        if progress.phase == "work":
            self._note_attempt(part, child)
            if child.state == "done":
                progress.parts[part] = child.id
            else:
                progress.todo.insert(0, part)
                who = self._crew.config.label_of(child.agent)
                progress.error = progress.error or self._crew.say(why_ended(child).about(who))
            return self._start_next_parts()
        if child.kind in JOBS and (job := JobPayload.of(child)).conflict:
            return self._pulls.resolve(job.repo, job.conflict)
        if progress.phase == "merge":
            return self._pulls.on_merge_news(child)
        if progress.phase == "run":
            return self._command.on_ended(child)
        if progress.phase == "check" and JobPayload.of(child).output is not None:
            return self._on_check_ended(child)
        if child.state != "done":
            raise TaskFailed(why_ended(child))
        if progress.phase == "resolve":  # the code has changed, so it is checked and approved anew
            return self.verify()
        return (
            self._command.on_rerun_decision(child)
            if progress.phase == "rerun"
            else self._on_decision(child)
        )

    def verify(self) -> str | None:
        """Once the work is done: run the check if there is one, then ask for approval."""
        step, progress = self._step, self._progress
        if step.kind == "merge":
            progress.merged = {}
            return self._pulls.wait_for_merge()
        if step.repo:
            self._pulls.choose_commits()
        is_excused = step.optional and progress.nothing_to_do
        if is_excused or not self._run.graph.passes(step, progress.verdict):
            return self._ask_for_approval()
        if step.pull_request and not self._pulls.has_one():
            return self._on_no_pull_request()
        if not step.is_checked:
            progress.failed_checks = 0
            return self._ask_for_approval()
        author = self._run.given.checkers.get(step.id)
        script = step.check if author else as_script(step.check)  # `commands` would refuse `set`
        command = references.fill_command(script, self._outputs.lookup)
        if author:  # its check has only its own rights
            check = self._tasks.spawn(CHECK, CHECK, JobPayload(own=True), author, command)
        else:
            developer = self._pulls.last_author() if step.repo and not step.agent else ""
            check = self._tasks.start_job(CHECK, command, agent=developer)
        return self._tasks.wait("check", check)

    def _on_no_pull_request(self) -> str | None:
        step, progress = self._step, self._progress
        progress.failed_checks += 1
        if progress.nothing_to_do or progress.failed_checks >= step.max_loop:
            progress.phase, progress.note = "work", _OPEN_ONE
            answer = Reason.quoted(self._outputs.excerpt(step.id, 300))
            raise TaskFailed(_NONE_OPENED.reason(answer=answer))
        return self._send_back(_OPEN_ONE)

    def _start_next_parts(self) -> str | None:
        step, progress = self._step, self._progress
        progress.todo += [
            part for part in progress.outdated if part not in (*progress.open, *progress.todo)
        ]
        if progress.todo and not progress.error:
            items = self._outputs.items(step) if step.for_each is not None else None
            room = len(progress.todo) if items is None else step.concurrency - len(progress.open)
            for part in progress.todo[:room]:
                progress.open[part] = self._start(part, items[int(part)] if items else None).id
                progress.todo.remove(part)
                progress.outdated = [each for each in progress.outdated if each != part]
        if progress.open:
            return None
        if progress.error:
            raise TaskFailed(Reason.verbatim(progress.error))
        progress.nothing_to_do = self._has_nothing_to_do()
        return (
            self._read_verdicts()
            if progress.parts and self._outputs.choices(step)
            else self.verify()
        )

    def _has_nothing_to_do(self) -> bool:
        """Not after a round with work: that work is still there, and must pass the check."""
        step, progress, outputs = self._step, self._progress, self._outputs
        if progress.has_worked or not (progress.parts and outputs.may_have_nothing_to_do(step)):
            return False
        answers = (outputs.of_part(step.id, part) for part in progress.parts)
        return all(why_nothing_to_do(answer) is not None for answer in answers)

    def _start(self, part: str, item: Any) -> Task:
        step = self._step
        agent = part if step.for_each is None else step.agent[0]
        if (reader := self._crew.config.by_id.get(agent)) is None:
            raise TaskFailed(
                Reason(
                    f"the agent `{agent}` is no longer in crewgate.yaml",
                    f"crewgate.yaml 中已没有成员 `{agent}`",
                )
            )
        earlier = tuple(self._progress.attempts.get(part, ()))
        images = tuple(self._progress.images) if self._progress.note else ()
        payload = TurnPayload(schema=step.reply_schema, earlier_attempts=earlier, images=images)
        return self._tasks.spawn(
            part, TURN, payload, agent, self._outputs.prompt(step, reader, item)
        )

    def _note_attempt(self, part: str, task: Task | None) -> None:
        earlier = self._progress.attempts.pop(part, [])
        if task and task.state != "done":
            self._progress.attempts[part] = [*earlier, task.id]

    def _ask_again(self, parts: list[str], text: str) -> None:
        """Send `text` to the agent that did each part, in that part's conversation."""
        self._progress.phase, payload = "work", TurnPayload(schema=self._step.reply_schema)
        for part in parts:
            earlier = tasks.get(self._tx, self._progress.parts[part])
            assert earlier
            self._progress.open[part] = self._tasks.spawn(
                part, TURN, payload, earlier.agent, text
            ).id

    def _send_back(self, note: str, images: Sequence[str] = ()) -> str | None:
        self._progress.note, self._progress.images = note, list(images)
        return self.begin()

    def _read_verdicts(self) -> str | None:
        step, progress, choices = self._step, self._progress, self._outputs.choices(self._step)
        given = {
            part: _verdict_in(self._outputs.of_part(step.id, part), choices)
            for part in progress.parts
        }
        if unclear := [part for part, verdict in given.items() if verdict is None]:
            progress.unclear += 1
            if progress.unclear > _MAX_UNCLEAR:
                return self._tasks.ask("decide", self._crew.say(_UNCLEAR, step=step.id), choices)
            return self._ask_again(unclear, f"That verdict is unclear. {verdict_request(choices)}")
        verdicts = list(dict.fromkeys(filter(None, given.values())))
        objections = [each for each in verdicts if not self._run.graph.passes(step, each)]
        others = [each for each in verdicts if each != APPROVED]
        if len(others) > 1 and not objections:
            return self._tasks.ask("decide", self._crew.say(_UNCLEAR, step=step.id), choices)
        progress.verdict = (objections or others or verdicts)[0]
        return self._apply_loop_limit()

    def _apply_loop_limit(self) -> str | None:
        step, progress = self._step, self._progress
        if (step.id, progress.verdict) not in self._run.graph.loops:
            return self.verify()
        progress.loops += 1
        if progress.loops < step.max_loop:
            return progress.verdict
        ways = [each for each in self._branches if self._run.graph.passes(step, each)]
        must_choose = len(ways) > 1 and APPROVED not in ways
        phrase = _OUT_OF_ROUNDS_CHOOSE if must_choose else _OUT_OF_ROUNDS
        text = self._crew.say(phrase, step=step.id, rounds=progress.loops)
        choices = [*(ways if must_choose else [APPROVED]), REJECTED, progress.verdict]
        return self._tasks.ask("decide", text, choices)

    def _on_check_ended(self, check: Task) -> str | None:
        step, progress = self._step, self._progress
        if check.state == "done":
            progress.failed_checks = 0
            progress.text = "" if step.kind == "check" else progress.text  # its last report
            return self._ask_for_approval()
        job = JobPayload.of(check)
        command, output = job.failed_check or self._outputs.shown(step.check), job.output or ""
        report = self._crew.say(
            _CHECK_REPORT, command=command, result=check.result, output=output
        ).strip()
        back = next((each for each in (REVISE, REJECTED) if each in self._branches), None)
        if back and step.kind == "check":
            progress.text, progress.verdict = report, back
            if (step.id, back) in self._run.graph.loops:
                progress.loops += 1
                if progress.loops >= step.max_loop:
                    raise TaskFailed(_check_failed(progress.loops, command, check, output))
            return back
        progress.failed_checks += 1
        if progress.failed_checks >= step.max_loop or not step.agent:
            progress.phase, progress.note = "work", f"[The check failed last time]\n{report}"
            raise TaskFailed(_check_failed(progress.failed_checks, command, check, output))
        is_review = step.repo and self._outputs.choices(step)  # the code is not its own to fix
        advice = "If the code is at fault, change your verdict." if is_review else "Fix the cause."
        return self._send_back(f"[Not done yet: the check failed. {advice}]\n{report}")

    def _ask_for_approval(self) -> str | None:
        step, progress = self._step, self._progress
        if not step.approve:
            progress.verdict = progress.verdict or (APPROVED if APPROVED in self._branches else "")
            return self._command.start()
        ways = list(self._branches) if self._run.graph.needs_a_choice(step) else [APPROVED]
        choices = [*ways, REJECTED, *self._branches, *([REVISE] if step.agent else [])]
        return self._tasks.ask("approve", self._outputs.fill(step.approve), choices)

    def _on_decision(self, question: Task) -> str | None:
        step, progress, graph = self._step, self._progress, self._run.graph
        answer = QuestionPayload.of(question)
        verdict, by, reasons = answer.choice, answer.by, answer.reasons
        progress.text = f"{verdict} by {by}" + (f": {reasons}" if reasons else "")
        progress.verdict, progress.images = verdict, list(answer.images)
        if progress.phase == "approve":
            if verdict == REVISE and REVISE not in self._branches:
                progress.sent_back = SendBack(step.id, step.id, progress.text)
                return self._send_back(f"[Sent back]\n{progress.text}", answer.images)
            return self._command.start()
        if verdict == APPROVED or graph.passes(step, verdict):
            if verdict not in self._branches:
                progress.verdict = graph.passing_verdict(step)
            return self.verify()
        if verdict == REJECTED and progress.loops >= step.max_loop:
            progress.verdict = REFUSED
        return progress.verdict

    def _send_message(self) -> str:
        step, crew, fill = self._step, self._crew, self._outputs.fill
        address = self._run.task.origin.address
        if step.channel:
            if not (chat := fill(step.target).strip()):
                raise TaskFailed(
                    Reason(f"its `target` is empty: {step.target}", f"`target` 为空：{step.target}")
                )
            place = Destination(channel=step.channel, chat=chat, account=step.account)
            try:
                address = crew.reach(self._tx, place)
            except Invalid as error:
                raise TaskFailed(error.reason) from None
        self._progress.text = text = fill(step.message)
        # Only the file's own words and `mention` can mention: what was filled in is untrusted.
        people = {each.label: each.id for each in crew.people.mentioned_in(step.message)}
        for who in map(fill, step.mention):
            if name := find_person(crew, who):
                people[f"@{name}"] = name
                text += "" if f"@{name}" in text else f"\n\n@{name}"
        if text.strip():
            Notices(self._tx, crew, self._run).post(Post(address, text, people=(*people.items(),)))
        return ""


def _check_failed(times: int, command: str, check: Task, output: str) -> Reason:
    shown = inline_code(command if len(command) <= 200 else f"{command[:200]}…")
    tail = output if len(output) <= 300 else f"…{output[-300:]}"
    return Reason(
        f"its check failed {times} time(s): {shown}, {check.result}"
        + (f": {tail}" if tail else ""),
        f"检查 {times} 次未通过：{shown}，{check.result}" + (f"：“{tail}”" if tail else ""),
    )


def _verdict_in(reply: str, choices: list[str]) -> str | None:
    data = references.as_data(reply)
    stated = data.get("verdict") if isinstance(data, dict) else None
    return read_verdict(reply, choices) or read_verdict(str(stated or ""), choices)
