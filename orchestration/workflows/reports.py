"""What `project_status` tells an agent. Its length does not grow with the project."""

import re
from collections import defaultdict
from datetime import datetime
from zoneinfo import ZoneInfo

from agents.compaction import shortened
from agents.models.messages import clipped
from orchestration import questions
from orchestration.crew import Crew
from orchestration.workflows import history, views
from orchestration.workflows.history import Event
from orchestration.workflows.references import shown
from orchestration.workflows.state import Run
from store import clock, outages, runs, tasks
from store.sql import Tx
from store.tasks import Task

_LONGEST_LINE = 300
_MAX_UNDER_WAY = 15
_MAX_NAMED = 15
_MAX_EVENTS = 40
_HISTORY_BYTES = 12_000
_AROUND_A_MATCH = 300
_MAX_MATCHES = 3
_WAITS = {
    "consent": "waiting for its asker to answer a card about a document, in their direct chat",
    "allowance": "paused until someone sends /continue",
    "provider": "waiting for its model",
    "agent": "waiting for its agent to be started",
}
_PHASES = {
    "check": "its check is running",
    "run": "its command is running",
    "merge": "waiting for a person to merge its pull requests",
    "resolve": "a conflict is being resolved",
}


def _line(text: str, most: int = _LONGEST_LINE) -> str:
    line = " ".join(text.split())
    return line if len(line) <= most else f"{line[:most]}…"


def _some(items: list[str], most: int) -> list[str]:
    return items if len(items) <= most else [*items[:most], f"and {len(items) - most} more"]


def _passages(text: str, word: re.Pattern[str]) -> str:
    """The text around the first few matches."""
    found: list[str] = []
    end = 0
    while len(found) < _MAX_MATCHES and (match := word.search(text, end)):
        start, lead = max(match.start() - _AROUND_A_MATCH, end), end
        end = match.end() + _AROUND_A_MATCH
        found.append(("…" if start > lead else "") + text[start:end])
    return "".join(found) + ("…" if end < len(text) else "") if found else _line(text)


class Report:
    def __init__(self, tx: Tx, crew: Crew, run: Run) -> None:
        self._tx, self._crew, self._run = tx, crew, run

    def headline(self) -> str:
        run, summary = self._run, views.summary(self._tx, self._run)
        progress = f"{summary.state}, {summary.done}/{summary.total} done"
        ended = runs.ended_at(self._tx, run.task.id)
        when = f"ended {self._when(ended)}" if ended else f"began {self._when(run.row.created_at)}"
        return f"{run.name}: {progress}; {when}"

    def in_a_list(self) -> str:
        return f"{self.headline()}. {_line(self._run.given.input, 100)}".strip()

    def status(self) -> str:
        """A line for each stage that is under way or has failed; the others are only named."""
        run = self._run
        lines = [f"Project {self.headline()}"]
        lines += [f"Goal: {_line(run.given.input)}"] if run.given.input else []
        under_way, named = [], defaultdict(list)
        for name, status in views.statuses(self._tx, run).items():
            if status in ("in_progress", "waiting", "failed"):
                under_way.append(f"- {self._with_owner(name)}: {self._doing(name)}")
            else:
                named[status].append(self._with_owner(name))
        lines += _some(under_way, _MAX_UNDER_WAY)
        for status, names in named.items():
            lines.append(f"{status.capitalize()}: {', '.join(_some(names, _MAX_NAMED))}")
        if changed := run.given.changes:
            lines.append(f"Changes: {len(changed)}, the last {self._when(changed[-1].at)}")
        return "\n".join(lines)

    def history(self, stage: str, find: str) -> str:
        """All of it, or only what bears on one stage, or only what has the words in `find`."""
        run = self._run
        events = history.events(self._tx, self._crew, run)
        events = [each for each in events if not stage or each.stage in (stage, "")]
        if stage:
            opening = self._definition(stage)
        else:
            goal = clipped(run.given.input, _LONGEST_LINE if find else _HISTORY_BYTES)
            opening = f"Project {self.headline()}\nGoal: {goal}"
        if words := find.split():
            word = re.compile("|".join(map(re.escape, words)), re.IGNORECASE)
            events = [
                each._replace(text=_passages(each.text, word))
                for each in events
                if word.search(each.heading) or word.search(each.text)
            ]
        entries = shortened(list(map(self._entry, events[-_MAX_EVENTS:])), _HISTORY_BYTES)
        if len(events) > _MAX_EVENTS:
            left_out = len(events) - _MAX_EVENTS
            entries.insert(0, f"({left_out} earlier entries are left out. Use `stage` or `find`.)")
        nothing = "No entry has those words." if find else "Nothing has happened yet."
        return "\n".join([opening, "History:", *(entries or [nothing])])

    def _entry(self, event: Event) -> str:
        """Indented, so that an answer cannot pass for another entry."""
        text = f"- {self._time(event.at)} {event.heading}\n{event.text}"
        return "\n  ".join(text.strip().splitlines())

    def _definition(self, name: str) -> str:
        run, step = self._run, self._run.graph.steps.get(name)
        if step is None:
            return f"The stage {name} has been removed."
        status = views.statuses(self._tx, run)[name]
        is_open = status in ("in_progress", "waiting", "failed")
        after = [each for each, targets in run.graph.forward.items() if name in targets]
        keys = {key: getattr(step, key) for key in ("task", "check", "approve", "run")}
        keys |= {"blocked_by": ", ".join(after), "note": run.steps[name].remark}
        return "\n".join(
            [
                f"Stage {self._with_owner(name)}: {self._doing(name) if is_open else status}",
                *(f"{key}: {shown(text, run.name)}" for key, text in keys.items() if text),
            ]
        )

    def _with_owner(self, name: str) -> str:
        progress = self._run.steps[name]
        facts = [*map(self._crew.config.label_of, self._run.graph.steps[name].agent)]
        if progress.status == "completed":
            facts.append("nothing to do" if progress.nothing_to_do else progress.verdict)
        facts = list(filter(None, facts))
        return f"{name} ({', '.join(facts)})" if facts else name

    def _doing(self, name: str) -> str:
        tx, progress = self._tx, self._run.steps[name]
        if progress.status == "failed":
            when = f" {self._when(progress.failed_at)}" if progress.failed_at else ""
            return f"failed{when}: {_line(progress.error)}"
        parts = list(filter(None, (tasks.get(tx, each) for each in progress.open.values())))
        below = [each for part in parts for each in views.open_below(tx, part)]
        if question := next((each for each in below if each.kind == questions.QUESTION), None):
            return self._waiting_for_a_person(question)
        began = self._when(min((each.created_at for each in parts), default=tx.now))
        if held := next((each for each in below if each.waits_for in _WAITS), None):
            cause = f" ({outages.reason_of(held)})" if held.waits_for == "provider" else ""
            return f"{_WAITS[held.waits_for or '']}{cause}; began {began}"
        again = f", round {progress.round}" if progress.round > 1 else ""
        return f"{_PHASES.get(progress.phase, 'working')} since {began}{again}"

    def _waiting_for_a_person(self, question: Task) -> str:
        asker = question.origin.sender
        who = questions.view(question).approvers or [*([asker.name] if asker else []), "an admin"]
        return (
            f"waiting since {self._when(question.created_at)} for {' or '.join(who)} to answer "
            f"question {question.id}: {_line(question.input, 150)}"
        )

    def _time(self, at: float) -> str:
        zone = ZoneInfo(self._crew.config.timezone)
        return datetime.fromtimestamp(at, zone).strftime("%Y-%m-%d %H:%M %Z")

    def _when(self, at: float) -> str:
        minutes = int(clock.age(self._tx, at) // 60)
        hours = minutes // 60
        age = (
            f"{hours // 24} days"
            if hours >= 48
            else f"{hours} h"
            if hours > 1
            else f"{minutes} min"
        )
        return f"{self._time(at)} ({age} ago)"
