"""What a person sees when a step waits for them: its work, and the commands that would follow."""

from collections.abc import Iterator
from contextlib import suppress

from crewgate.errors import TaskFailed
from crewgate.literal_markdown import contained, inline_code
from crewgate.phrases import Phrase
from orchestration.approval_cards import Card, Section, card_of, value_section
from orchestration.crew import Crew
from orchestration.workflows import references
from orchestration.workflows.definition import Step
from orchestration.workflows.graph import reach
from orchestration.workflows.outputs import Outputs
from orchestration.workflows.state import Run

_RUNS_NOW = Phrase("Approving runs:", "批准后将执行：")
_RUNS_LATER = Phrase(
    "When `{step}` is reached, it runs this without asking again:",
    "进行到 `{step}` 时将执行以下命令，不再询问：",
)
_NOT_KNOWN = Phrase("{reference} is not known yet.", "{reference} 的值尚未确定。")


def step_card(crew: Crew, run: Run, step: Step, outputs: Outputs, question: str) -> Card:
    sections = [Section(f"**{run.title}**: {contained(question)}")]
    if (work := _work(run, step, outputs)) not in question:
        sections.append(Section("", work, language=None))
    for each in _steps_let_through(run, step):
        caption = crew.say(_RUNS_NOW if each is step else _RUNS_LATER, step=each.id)
        sections.append(Section(caption, outputs.shown(each.run), "sh"))
        sections += _values(crew, run, step, outputs, each.run)
    return card_of(crew, sections)


def rerun_card(crew: Crew, run: Run, step: Step, outputs: Outputs, question: str) -> Card:
    command = Section(f"**{run.title}**: {question}", outputs.shown(step.run), "sh")
    return card_of(crew, [command, *_values(crew, run, step, outputs, step.run)])


def author_task(run: Run, step: Step, outputs: Outputs) -> int | None:
    """The agent's task that did the work to be judged, or the last work before it."""
    names = [step.id] if step.agent else outputs.with_reviewed_steps(run.steps[step.id].sources)
    worked = [run.graph.steps[name] for name in names if run.steps[name].parts]
    authors = [each for each in worked if not outputs.choices(each)] or worked  # not its reviewer
    return max((max(run.steps[each.id].parts.values()) for each in authors), default=None)


def _work(run: Run, step: Step, outputs: Outputs) -> str:
    if step.input is not None and not step.agent:
        return references.as_text(references.fill_value(step.input, outputs.lookup))
    return outputs.text_of([step.id] if step.agent else run.steps[step.id].sources)


def _steps_let_through(run: Run, step: Step) -> list[Step]:
    """Those with a `run` that only this approval holds back: the step itself, and later ones."""
    graph = run.graph
    branches = graph.branches[step.id]
    passing = {target for verdict, target in branches.items() if graph.passes(step, verdict)}
    refusing = set(branches.values()) - passing
    gates = {name for name, each in graph.steps.items() if each.approve}
    edges = {name: targets - gates for name, targets in graph.forward.items()}
    edges[step.id] -= refusing
    merges = {name for name, each in graph.steps.items() if each.kind == "merge"}
    before_merge = reach({name: targets - merges for name, targets in edges.items()}, [step.id])
    # A merge is a person's decision too, unless a command before it may do the merging.
    may_merge = any(each.run for name, each in graph.steps.items() if name in before_merge)
    reached = reach(edges, [step.id]) if may_merge else before_merge
    return [
        each
        for name, each in graph.steps.items()
        if each.run and name in reached and not run.steps[name].waived
    ]


def _values(crew: Crew, run: Run, step: Step, outputs: Outputs, command: str) -> Iterator[Section]:
    """What the command's references stand for. They reach it as data, so they are shown apart."""
    for name, path in {".".join(path): path for path in references.paths_in(command)}.items():
        if name == "project":  # it is filled in already
            continue
        reference, head = f"${{{name}}}", path[0]
        is_own_work = head == step.id and bool(step.agent) and path[1:] != ["verdict"]
        value = None
        if head not in run.graph.steps or is_own_work or run.steps[head].status == "completed":
            with suppress(TaskFailed):  # the step that needs it will say so
                value = references.as_text(outputs.lookup(path))
        if value is None:
            yield Section(crew.say(_NOT_KNOWN, reference=inline_code(reference)))
        else:
            yield value_section(reference, value)
