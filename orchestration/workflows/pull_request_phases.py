"""What a step does about the run's pull requests: requires one, stands on them, or waits for them."""

from collections import defaultdict

from crewgate.errors import TaskFailed
from crewgate.literal_markdown import inline_code
from crewgate.phrases import Phrase, Reason
from orchestration.payloads import Branch, Conflict, JobPayload, QuestionPayload
from orchestration.verdicts import APPROVED, REJECTED
from orchestration.workflows import jobs
from orchestration.workflows.graph import reach
from orchestration.workflows.notices import Notices
from orchestration.workflows.step_tasks import StepTasks, why_ended
from store import kv, pull_requests, tasks
from store.pull_requests import MERGE, MERGE_ASKED, PullRequest
from store.tasks import Payload, Task, TurnPayload

# By the id of the question that asks a person to merge them: branches of a repository with no forge.
ASKED_TO_MERGE = kv.Namespace("asked to merge", JobPayload)

_MERGE_BY_HAND = Phrase(
    "`{repo}` has no forge, so there is no pull request. Pushed, and not in {base} yet: "
    "{branches}. Merge with git and push. The run goes on once they are there; approve to have "
    "it look now, or reject to end it.",
    "`{repo}` 没有配置代码托管平台，因此没有合并请求。以下分支已推送，尚未合入 {base}："
    "{branches}。请用 git 合并并推送，合入后会自动继续。点批准可立即检查；拒绝则结束。",
)
_PLEASE_MERGE = Phrase(
    "{title} now waits for a person to merge {pulls}. Use the button on the card, or the forge.",
    "{title} 正在等待有人合并 {pulls}。可以点卡片上的按钮，或在代码托管平台上合并。",
)
_RESOLVING = Phrase(
    "{title}: {branch} has a conflict, which {who} is asked to resolve.",
    "{title}：{branch} 有冲突，已交给 {who} 解决。",
)
_CONFLICT = (
    "[Your branch `{branch}` of {repo} conflicts with {others}]\nFiles: {files}\n"
    "In repos/{repo}, on that branch: `git fetch`, `git merge {refs}`, resolve each file so that "
    "both changes hold, and commit. Then call pull_request again."
)


class PullRequestPhases:
    """Its methods return and raise as those of `StepRunner` do."""

    def __init__(self, step_tasks: StepTasks) -> None:
        self._tasks, self._step, self._progress = step_tasks, step_tasks.step, step_tasks.progress

    def has_one(self) -> bool:
        """Whether one of the step's agents has a pull request that was not given up."""
        own = set(map(self._tasks.conversation, self._progress.parts))
        return any(pull.conversation in own and pull.state != "closed" for pull in self._pulls())

    def last_author(self) -> str:
        """The repository's check has passed in this agent's sandbox, so it has all that is needed."""
        return next((p.agent for p in self._pulls()[::-1] if p.repo == self._step.repo), "")

    def choose_commits(self) -> None:
        """After a merge, the merged commit. Before it, the base with the run's branches as they are.

        They are kept, so that `run` gets what was checked and approved.
        """
        run, step, progress = self._tasks.run, self._step, self._progress
        merges = [
            run.steps[name]
            for name, each in run.graph.steps.items()
            if each.kind == "merge"
            and run.steps[name].status == "completed"
            and step.id in reach(run.graph.forward, [name])
        ]
        merged = [commit for each in merges for commit in each.merged.get(step.repo, ())]
        progress.merged = {step.repo: merged}
        progress.branches = [] if merges else self._unmerged(step.repo)

    def wait_for_merge(self) -> str | None:
        """A forge tells us of a merge. Without one, we look in the base, and else ask a person."""
        pulls, progress = self._pulls(), self._progress
        by_hand = {pull.repo for pull in pulls if pull.state == "pushed"}
        if left := by_hand - progress.merged.keys():
            job = JobPayload(repo=(repo := min(left)), branches=tuple(self._unmerged(repo)))
            return self._tasks.wait("merge", self._tasks.spawn(MERGE, jobs.FIND_MERGE, job, "", ""))
        if pulls and all(pull.state == "pushed" for pull in pulls):
            return self._merged()
        if names := [f"{pull.repo} #{pull.number}" for pull in pulls if pull.state == "open"]:
            self._tell(_PLEASE_MERGE, pulls=", ".join(names))
        return self._tasks.wait("merge", self._tasks.spawn(MERGE, MERGE, Payload(), "", ""))

    def on_merge_news(self, child: Task) -> str | None:
        if child.state != "done":
            raise TaskFailed(why_ended(child))
        if child.kind == MERGE:
            return self._merged()
        if child.kind != jobs.FIND_MERGE:
            answer = QuestionPayload.of(child)
            self._progress.text = f"{answer.choice} by {answer.by}"
            return self.wait_for_merge() if answer.choice == APPROVED else REJECTED
        if not (job := JobPayload.of(child)).branches:
            self._progress.merged[job.repo] = [child.result or ""]
            return self.wait_for_merge()
        base = next(pull.base for pull in self._pulls() if pull.repo == job.repo)
        names = ", ".join(f"{inline_code(each.name)} ({each.commit[:7]})" for each in job.branches)
        text = self._tasks.crew.say(
            _MERGE_BY_HAND, repo=job.repo, base=inline_code(base), branches=names
        )
        self._tasks.ask("merge", text, [APPROVED, REJECTED])
        ASKED_TO_MERGE.put(self._tasks.tx, self._progress.open["merge"], job)
        self._tasks.tx.signal(MERGE_ASKED, None)
        return None

    def resolve(self, repo: str, conflict: Conflict) -> None:
        """Have the branch's author resolve it, in the conversation and the clone that it came from."""
        step, progress, tx = self._step, self._progress, self._tasks.tx
        name, files = conflict.branch.name, ", ".join(conflict.files[:30])
        progress.failed_checks += 1
        pull = next((p for p in self._pulls() if (p.repo, p.branch) == (repo, name)), None)
        if pull is None or progress.failed_checks > step.max_loop:
            raise TaskFailed(
                Reason(f"`{name}` still conflicts, in {files}", f"`{name}` 仍有冲突：{files}")
            )
        text = _CONFLICT.format(
            branch=name,
            repo=repo,
            others=", ".join(conflict.others),
            files=files,
            refs=" ".join(f"origin/{each}" for each in conflict.others),
        )
        turn = tasks.spawn(
            tx,
            self._tasks.run.task,
            origin=pull.origin,
            turns=self._tasks.crew.config.limits.turns_per_request,
            conversation=pull.conversation,
            payload=TurnPayload(step=step.id),
            agent=pull.agent,
            input=text,
        )
        who = self._tasks.crew.config.label_of(pull.agent)
        self._tell(_RESOLVING, branch=inline_code(name), who=who)
        self._tasks.wait("resolve", turn)

    def _tell(self, phrase: Phrase, **values: str) -> None:
        crew, run = self._tasks.crew, self._tasks.run
        Notices(self._tasks.tx, crew, run).alert(crew.say(phrase, title=run.title, **values))

    def _merged(self) -> str:
        found = defaultdict(list, self._progress.merged)
        for pull in self._pulls():
            if pull.state == "merged" and pull.merged_commit:
                found[pull.repo].append(pull.merged_commit)
        self._progress.merged, self._progress.failed_checks = dict(found), 0
        self._progress.text = "\n".join(f"{repo}: {' '.join(each)}" for repo, each in found.items())
        return ""

    def _pulls(self) -> list[PullRequest]:
        return pull_requests.of_project(self._tasks.tx, self._tasks.run.task.origin.project)

    def _unmerged(self, repo: str) -> list[Branch]:
        return [
            Branch(pull.branch, pull.commit)
            for pull in self._pulls()
            if pull.repo == repo and pull.state in ("open", "pushed")
        ]
