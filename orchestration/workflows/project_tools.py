"""The tools with which agents create, read and change boards."""

from collections.abc import Callable, Collection, Iterable
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, model_validator

from agents.config import Agent
from agents.sandbox.shell import may_run
from agents.shared_turns import not_in_this_turn
from agents.tools.tool import Commit, ToolContext, ToolError, Toolset, make_tool
from crewgate.errors import InputError
from crewgate.json_reader import read_json
from crewgate.schema import Invalid, Many, nearest
from orchestration.crew import Crew
from orchestration.ownership import may_control, refusal
from orchestration.workflows import boards, status_file, visibility
from orchestration.workflows.boards import Stage
from orchestration.workflows.definition import Question, Step
from orchestration.workflows.library import read_library, workflows
from orchestration.workflows.references import escape, paths_in, shown
from orchestration.workflows.reports import Report
from orchestration.workflows.state import Cause, Change, Run, RunInput
from store import allowances, tasks
from store.sql import Tx
from store.tasks import Task

_GROUP = "group:projects"
_USUAL_KEYS = {"name": "id", "agent": "owner", "description": "task", "depends_on": "blocked_by"}
_AT_THE_END = (
    "Noted. The stage ends when you give your answer: then its check runs, if it has one, and "
    "the next stages start."
)


class NewStage(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    id: str
    owner: str = ""
    task: str = ""
    blocked_by: Many[str] = ()
    check: str = ""
    approve: Question = ""

    @model_validator(mode="before")
    @classmethod
    def _as_models_write_it(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return {
            key if _USUAL_KEYS.get(key) in given else _USUAL_KEYS.get(key, key): value
            for key, value in given.items()
            if value not in (None, "") and (key, value) != ("status", "pending")
        }


def _listed(stages: Any) -> Any:
    """Models also send the list as JSON text, or by id as in STATUS.yaml."""
    stages = read_json(stages) if isinstance(stages, str) else stages
    if isinstance(stages, dict) and all(isinstance(each, dict) for each in stages.values()):
        return [{"id": name} | each for name, each in stages.items()]
    return stages


def _explained(change: Callable[[Tx], str]) -> Commit:
    def attempt(tx: Tx) -> str:
        try:
            return change(tx)
        except Invalid as error:
            raise ToolError(f"{'.'.join(map(str, error.at))}: {error}") from None
        except InputError as error:
            raise ToolError(str(error)) from None

    return Commit(attempt)


def _named(text: str, project: str) -> str:
    return text.replace("${project}", project)


def _stage(
    author: Agent, project: str, steps: Iterable[Step], old: Step | None, **keys: object
) -> Stage:
    """An agent's text is only text, but for references that it may have copied from the `steps`."""
    known = [path for step in steps for _, text in step.templates() for path in paths_in(text)]
    for key in ("task", "check", "approve"):
        if not isinstance(text := keys.get(key), str):
            continue
        text = _named(text, project)
        if old and text == shown(getattr(old, key), project):
            keys[key] = None
        elif key == "check" and text and not may_run(author, text):
            raise ToolError("a `check` must be a command that you may run yourself.")
        else:
            keys[key] = escape(text, but=known)
    return Stage.model_validate(keys)


def _cause(context: ToolContext, reason: str = "") -> Cause:
    origin, by = context.task.origin, context.agent.label
    if origin.sender and not origin.project:
        by += f" (for {origin.sender.name})"
    return Cause(by, reason.strip())


def _what_stands(run: Run, made: list[Change]) -> str:
    """So that the agent does not report a change as carried out where it was not."""
    changed = {each.stage for each in made if each.key in ("goal", "task")}
    if not changed:
        return ""
    text = "\nOwners at work on it, and all later stages, are told; do not mention them."
    if any(
        step.agent and run.steps[name].status == "completed" and changed & {"", name}
        for name, step in run.graph.steps.items()
    ):
        text += " Completed stages are not done again: set one to `pending` if it must be."
    return text


def _is_within(tx: Tx, task: Task | None, run: Run, stage: str) -> bool:
    """Whether the task is the one at work on the stage, or is working for it."""
    while task and task.id not in run.steps[stage].open.values():
        task = tasks.get(tx, task.parent) if task.parent else None
    return task is not None


class ProjectTools(Toolset):
    def __init__(self, crew: Crew) -> None:
        self._crew = crew
        self._templates = {
            name: graph.workflow
            for name, graph in crew.part(workflows).items()
            if not (graph.workflow.trigger.cron or graph.workflow.trigger.webhook)
        }
        functions = (self.project_create, self.project_status, self.project_update)
        self._tools = [make_tool(each, _GROUP, repeatable=True, exact=True) for each in functions]

    async def brief(self, context: ToolContext, offered: Collection[str]) -> str:
        if "project_create" not in offered:
            return ""
        lines = [
            f"- {name}: {flow.description or flow.name} (stages: {', '.join(s.id for s in flow.steps)})"
            for name, flow in self._templates.items()
        ]
        return "\n".join(["Project templates:", *lines]) if lines else ""

    async def project_create(
        self,
        context: ToolContext,
        name: str,
        goal: str = "",
        template: str = "",
        stages: Annotated[tuple[NewStage, ...], BeforeValidator(_listed)] = (),
    ) -> Commit:
        """Start a project from a template, from your own stages, or both. `goal` is all that the
        owners are told of the request. A stage starts by itself once those in its `blocked_by`
        are complete. `check` is a command that must pass; `approve` is a question for a person."""
        task, agent = context.task, context.agent
        if task.origin.project:
            raise ToolError("a project cannot be started from inside another, or from a workflow.")
        if len({stage.id for stage in stages}) < len(stages):
            raise ToolError("two stages have the same id.")
        if (workflow := self._templates.get(template)) is None and template:
            if fault := self._crew.part(read_library).faults.get(template):
                raise ToolError(f"that template is out until a person mends its file: {fault}")
            raise ToolError(f"there is no such template. {nearest(template, self._templates)}")
        if clash := workflow and {s.id for s in stages} & {s.id for s in workflow.steps}:
            raise ToolError(f"the template already has {', '.join(sorted(clash))}.")
        own: boards.Changes = {}
        for each in stages:
            owner = self._owner(agent, each.owner)
            keys = each.model_dump(exclude={"id"}) | {"owner": owner}
            own[each.id] = _stage(agent, name, workflow.steps if workflow else (), None, **keys)

        def create(tx: Tx) -> str:
            given = RunInput(_named(goal, name) or task.input, started_by=agent.id)
            run = boards.create(
                tx, self._crew, name, own, task.origin, given, workflow, task.request
            )
            return f"{self._describe(tx, run)}\nIts owners are set to work for you; do not mention them."

        return _explained(create)

    async def project_status(
        self,
        context: ToolContext,
        name: str = "",
        history: bool = False,
        stage: str = "",
        find: str = "",
    ) -> str:
        """What is going on in a project, and since when; with no name, list the projects. To learn
        what was done or decided and why, `history` gives the whole goal and all answers, verdicts
        and changes, `stage` one stage's with its task, and `find` those that have a word."""
        crew, viewer = self._crew, context.task.origin

        def show(tx: Tx) -> str:
            if not name:
                found = visibility.newest_visible(tx, crew, viewer)
                lines = (Report(tx, crew, run).in_a_list() for run in found)
                return "\n".join(lines) or "There are no projects that this chat may see."
            report = Report(tx, crew, run := visibility.find(tx, crew, viewer, name))
            if stage and stage not in {*run.graph.steps, *(c.stage for c in run.given.changes)}:
                raise ToolError(f"no such stage. {nearest(stage, run.graph.steps)}")
            return report.history(stage, find) if history or stage or find else report.status()

        return await context.store.read(_explained(show).change)

    async def project_update(
        self,
        context: ToolContext,
        name: str,
        stage: str = "",
        goal: str = "",
        status: Literal["pending", "in_progress", "completed", "failed"] | None = None,
        owner: str = "",
        task: str | None = None,
        blocked_by: Many[str] | None = None,
        check: str | None = None,
        remove: bool = False,
        reason: str = "",
    ) -> Commit:
        """Replace the whole `goal`, or add, change or remove a `stage`. Always give the `reason`:
        those at work and all later stages are told. Status `pending` does a stage again, with all
        that follows; `completed` asks for its check and approval."""
        agent, new_owner = context.agent, self._owner(context.agent, owner)
        keys = {"task": task, "blocked_by": blocked_by, "check": check}
        reshapes = remove or new_owner or any(value is not None for value in keys.values())
        new_goal = _named(goal, name).strip() or None
        if not stage and (status or remove or new_owner or any(keys.values()) or not new_goal):
            raise ToolError("name the `stage` to change, or give only a `goal` and its `reason`.")
        if new_goal and not reason.strip():
            raise ToolError("give the `reason` for the new goal; the owners are told it.")

        def update(tx: Tx) -> str:
            run = self._held_for(tx, context, name)
            changes: boards.Changes = {}
            if new_goal:
                self._require_say_over_goal(context, run)
            if stage:
                step = run.graph.steps.get(stage)
                if step is None and (remove or not new_owner):
                    hint = nearest(stage, run.graph.steps)
                    raise ToolError(f"no such stage; a new one needs an `owner`. {hint}")
                if step and run.given.started_by != agent.id:
                    self._require_say_over(agent, step.agent, bool(reshapes))
                if reshapes or status == "failed" or not _is_within(tx, context.task, run, stage):
                    steps = run.graph.steps.values()
                    wanted = _stage(
                        agent, name, steps, step, owner=new_owner or None, status=status, **keys
                    )
                    changes[stage] = None if remove else wanted
                elif not new_goal:
                    return _AT_THE_END
            # Every stage brings turns of its own, so stages that start stages must run out.
            if context.task.origin.project and not allowances.use_turn(tx, run.task):
                raise ToolError("this board has been changed too often from within; ask a person.")
            known, cause = len(run.given.changes), _cause(context, reason)
            boards.change(tx, self._crew, run, changes, author=agent.id, goal=new_goal, cause=cause)
            return self._describe(tx, run) + _what_stands(run, run.given.changes[known:])

        return _explained(update)

    async def file_written(self, context: ToolContext, name: str, text: str) -> Commit:
        """An owner who writes `status: completed` in STATUS.yaml asks for completion."""
        path = status_file.path_of(context.folder, name).relative_to(context.folder)

        def ask(tx: Tx) -> str:
            written = status_file.parse(path, text).stages
            run = self._held_for(tx, context, name)
            claimed = [
                stage
                for stage, step in run.graph.steps.items()
                if context.agent.id in step.agent
                and written.get(stage, Stage()).status == "completed"
                and run.steps[stage].status != "completed"
            ]
            if not claimed:
                raise ToolError(
                    "the gateway keeps STATUS.yaml. You can only mark a stage of your own as "
                    "completed there; other changes need project_update."
                )
            if any(_is_within(tx, context.task, run, stage) for stage in claimed):
                return _AT_THE_END
            changes: boards.Changes = dict.fromkeys(claimed, Stage(status="completed"))
            boards.change(
                tx, self._crew, run, changes, author=context.agent.id, cause=_cause(context)
            )
            return f"Completion was asked for.\n{self._describe(tx, run)}"

        return _explained(ask)

    def _describe(self, tx: Tx, run: Run) -> str:
        return Report(tx, self._crew, run).status()

    def _held_for(self, tx: Tx, context: ToolContext, name: str) -> Run:
        """The project, if the person that this turn serves may change it."""
        run = Run.held(tx, visibility.find(tx, self._crew, context.task.origin, name).key)
        if not may_control(self._crew, context.task.origin, run.task.origin):
            why = f"this project is someone else's. {refusal(self._crew, run.task.origin)}"
            raise not_in_this_turn(tx, context, why)
        return run

    def _owner(self, agent: Agent, name: str) -> tuple[str, ...]:
        if not name:
            return ()
        allowed = (agent.id, *self._crew.config.teammates[agent.id])
        if (owner := self._crew.router.names.get(name)) is None or owner not in allowed:
            raise ToolError(f"`{name}` cannot own a stage of yours. Choose: {', '.join(allowed)}.")
        return (owner,)

    def _require_say_over_goal(self, context: ToolContext, run: Run) -> None:
        agent = context.agent.id
        owners = {owner for step in run.graph.steps.values() for owner in step.agent}
        leads_all = owners <= {agent, *self._crew.config.teammates[agent]}
        if run.given.started_by != agent and (context.task.origin.project or not leads_all):
            raise ToolError(
                "only the project's creator can change its goal, or, from outside the project, "
                "an agent that talks to all its owners."
            )

    def _require_say_over(self, agent: Agent, owners: tuple[str, ...], reshapes: bool) -> None:
        if agent.id in owners:
            if reshapes:
                raise ToolError("an owner may change only the status of its stage.")
        elif not owners or not set(owners) <= set(self._crew.config.teammates[agent.id]):
            raise ToolError("that stage is neither yours nor a teammate's.")
