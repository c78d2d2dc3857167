"""Which step follows which, and which verdicts lead back."""

from collections.abc import Iterable, Mapping
from functools import cached_property, lru_cache
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from crewgate.phrases import Reason
from crewgate.schema import Invalid, nearest
from orchestration.verdicts import APPROVED, REJECTED, REVISE
from orchestration.workflows.definition import COMPLETE, Step, Workflow

NEGATIVE = (REJECTED, REVISE)
Edges = Mapping[str, set[str]]


def reach(edges: Edges, starts: Iterable[str]) -> set[str]:
    found = set(starts)
    frontier = list(found)
    while frontier:
        fresh = edges.get(frontier.pop(), set()) - found
        found |= fresh
        frontier += fresh
    return found


class Graph:
    """Raises `Invalid` for steps that do not fit together."""

    def __init__(self, workflow: Workflow) -> None:
        self.workflow = workflow
        self.steps = {step.id: step for step in workflow.steps}
        self.index = {step.id: index for index, step in enumerate(workflow.steps)}
        self._require_known_steps()
        pairs = list(pairwise(workflow.steps))
        self._following = {a.id: b.id for a, b in pairs if b.blocked_by is None}
        self._previous = {b.id: a for a, b in pairs}
        # By step and verdict: where to go. "" is nowhere but to the steps that it blocks.
        self.branches = {step.id: self._branches(step) for step in workflow.steps}
        self.forward = self._unconditional_edges()
        self.loops = self._add_branches()
        self._refuse_cycles()

    def default_target(self, step: Step) -> str:
        """Where a step leads when no verdict says otherwise."""
        return step.jump or self._following.get(step.id, "")

    def target(self, step: Step, verdict: str) -> str:
        return self.branches[step.id].get(verdict, self.default_target(step))

    def passing_verdict(self, step: Step) -> str:
        """The verdict to record when a person passes the step without naming one."""
        return next((each for each in self.branches[step.id] if self.passes(step, each)), "")

    def passes(self, step: Step, verdict: str) -> bool:
        return verdict not in NEGATIVE and (step.id, verdict) not in self.loops

    def needs_a_choice(self, step: Step) -> bool:
        """Whether every way on has a name, so that a plain approval would pick one unasked."""
        named = [to for verdict, to in step.verdicts.items() if verdict not in NEGATIVE]
        if len(named) < 2 or APPROVED in step.verdicts:
            return False
        if following := self.default_target(step):
            return following in named
        blocked = {each.id for each in self.steps.values() if step.id in (each.blocked_by or ())}
        leads_on = any(to == COMPLETE or self.index[to] > self.index[step.id] for to in named)
        return leads_on and blocked <= set(named)

    def goes_on_past_end(self, step: Step, verdict: str) -> bool:
        """Whether steps wait for this one although it can pass only by ending the run."""
        passing = [each for each in self.branches[step.id] or [""] if self.passes(step, each)]
        blocks = any(step.id in (each.blocked_by or ()) for each in self.steps.values())
        return blocks and passing == [verdict]

    def starts_without_caller(self, step: Step) -> bool:
        """Whether it starts once its blockers pass, without a step passing control to it."""
        if step.blocked_by is None:
            return self.index[step.id] == 0
        return not any(
            target == step.id and (blocker, verdict) not in self.loops
            for blocker in step.blocked_by
            for verdict, target in self.branches[blocker].items()
        )

    def rival_blockers(self, step: Step) -> list[str]:
        """Blockers that can never all run, because a verdict chooses only one of them."""
        for source, branches in self.branches.items():
            rivals = [
                name
                for name in step.blocked_by or ()
                if name in branches.values()
                and [each for each, to in self.forward.items() if name in to] == [source]
            ]
            if len(rivals) > 1:
                return rivals
        return []

    @cached_property
    def all_edges(self) -> Edges:
        edges = {source: set(targets) for source, targets in self.forward.items()}
        for source, verdict in self.loops:
            edges[source].add(self.branches[source][verdict])
        return edges

    def unreached(self) -> set[str]:
        steps = self.steps.values()
        starts = (
            step.id for step in steps if not step.blocked_by and self.starts_without_caller(step)
        )
        return self.steps.keys() - reach(self.all_edges, starts)

    def sandbox_agent(self, step: Step) -> str | None:
        """The agent in whose sandbox a step's commands run: its own, or the last before it."""
        before = reversed(self.workflow.steps[: self.index[step.id] + 1])
        blockers = (self.steps[each] for each in step.blocked_by or ())
        return next((each.agent[0] for each in (step, *blockers, *before) if each.agent), None)

    def _branches(self, step: Step) -> dict[str, str]:
        branches = dict(step.verdicts)
        if step.kind == "check" and not branches.keys() & set(NEGATIVE):
            author = step.blocked_by[0] if step.blocked_by else None
            before = self.steps[author] if author else self._previous.get(step.id)
            if before and before.agent and step.blocked_by != ():
                branches[REVISE] = before.id
        is_gate = step.kind == "check" or (
            step.kind == "approval" and not self.needs_a_choice(step)
        )
        if branches and (branches.keys() <= set(NEGATIVE) or is_gate):
            return {APPROVED: self.default_target(step)} | branches
        return branches

    def _require_known_steps(self) -> None:
        for index, step in enumerate(self.workflow.steps):
            if self.index[step.id] != index:
                raise Invalid(
                    Reason("two steps have this id", "有两个步骤用了这个 id"),
                    "steps",
                    self.index[step.id],
                    "id",
                )
            targets = {step.jump or COMPLETE, *step.verdicts.values()} - {COMPLETE}
            for key, names in (("blocked_by", step.blocked_by or ()), ("next", targets)):
                for name in sorted(set(names) - self.steps.keys()):
                    hint = nearest(name, [*self.steps, COMPLETE] if key == "next" else self.steps)
                    raise Invalid(
                        Reason(
                            f"no step has the id `{name}`. {hint}",
                            f"没有 id 为 `{name}` 的步骤。{hint.zh}",
                        ),
                        "steps",
                        index,
                        key,
                    )

    def _unconditional_edges(self) -> dict[str, set[str]]:
        edges: dict[str, set[str]] = {name: set() for name in self.steps}
        for step in self.steps.values():
            for blocker in step.blocked_by or ():
                edges[blocker].add(step.id)
            if not self.branches[step.id] and self.default_target(step) in self.steps:
                edges[step.id].add(self.default_target(step))
        return edges

    def _add_branches(self) -> set[tuple[str, str]]:
        """Of the verdicts on a cycle, the one that looks most like "do it again" is its loop."""
        ranked = sorted(
            (
                source in reach(self.forward, [target]),
                verdict in NEGATIVE,
                self.index[target] <= self.index[source],
                self.index[source],
                source,
                verdict,
            )
            for source, branches in self.branches.items()
            for verdict, target in branches.items()
            if target in self.steps
        )
        loops = set()
        for *_, source, verdict in ranked:
            if source in reach(self.forward, [target := self.branches[source][verdict]]):
                loops.add((source, verdict))
            else:
                self.forward[source].add(target)
        return loops

    def _refuse_cycles(self) -> None:
        try:
            TopologicalSorter(self.forward).prepare()
        except CycleError as error:
            cycle = error.args[1][::-1]
            step = self.steps[max(cycle, key=self.index.__getitem__)]
            message = Reason(
                f"these steps form a cycle: {' → '.join(cycle)}. Only a verdict may loop.",
                f"这些步骤构成了循环：{' → '.join(cycle)}。只有结论分支可以回到之前的步骤。",
            )
            key = "next" if step.next else "blocked_by"
            raise Invalid(message, "steps", self.index[step.id], key) from None


@lru_cache(maxsize=128)
def graph_of(definition: str) -> Graph:
    return Graph(Workflow.model_validate_json(definition))
