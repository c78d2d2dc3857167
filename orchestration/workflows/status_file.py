"""Writes a board as STATUS.yaml, and works out what an edit of that file changed."""

import json
import re
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

from pydantic import Field

from agents.files import disk
from crewgate.errors import InputError
from crewgate.files import YamlFile
from crewgate.phrases import Reason
from crewgate.schema import Destination, Invalid, Section
from crewgate.text import explaining_read_errors
from orchestration.crew import Crew
from orchestration.workflows.boards import Changes, Stage, changed_graph
from orchestration.workflows.definition import MAX_STEPS
from orchestration.workflows.library import require_place
from orchestration.workflows.state import Run
from orchestration.workflows.views import statuses
from store.sql import Tx

NAME = "STATUS.yaml"
LARGEST = 1_000_000

_LONGEST_GOAL = 50_000
_HEADER = "# crewgate keeps this file up to date, and takes up what you change in it."
_PLAIN = re.compile(r"(?!(?i:true|false|null|yes|no|on|off|y|n)$)[^\W\d][\w-]*")
_KEY = re.compile(r"""( *)["']?([\w-]+)["']? *:""")
_COMMENT = re.compile(r"""(?<![^\s\[{,])(?:"(?:\\.|[^"\\])*"|'[^']*')|(?<!\S)(#.*)""")
_ByStage = dict[str, list[str]]
_UNPRINTABLE = re.compile(r"[\x7f-\x9f\u2028\u2029\ud800-\udfff\ufeff\ufffe\uffff]")


class StatusFile(Section):
    revision: int | None = None  # which of our writings the edit started from
    goal: str | None = None
    reason: str | None = None  # for the edit that it comes with; it is not written back
    deliver_to: Destination | None = None
    stages: dict[str, Stage] = Field(min_length=1, max_length=MAX_STEPS)


def path_of(folder: Path, project: str) -> Path:
    return folder / "projects" / project / NAME


def read(path: Path) -> str:
    """It follows no link: agents may write beside this file."""
    with explaining_read_errors(path), disk.reading(path) as file:
        data = file.read(LARGEST + 1)
        return data.decode("utf-8-sig", "replace" if len(data) > LARGEST else "strict")


def finish_writing(path: Path, old: str, new: str) -> None:
    """Mends a file that a kill tore. Any other text is a person's edit, and is left alone."""
    with explaining_read_errors(path), disk.reading(path) as file:
        found = file.read(LARGEST + 1)
    encodings = ("utf-8", "utf-8-sig")
    if any(disk.is_half_saved(found, old.encode(each), new.encode()) for each in encodings):
        disk.save(path, new.encode())


def parse(path: Path, text: str) -> StatusFile:
    if len(text.encode(errors="replace")) > LARGEST:
        raise InputError(
            Reason(
                f"{path}: this is larger than {LARGEST:,} bytes",
                f"{path}: 文件超过了 {LARGEST:,} 字节",
            )
        )
    return YamlFile(path, text).load(StatusFile)


def validate(crew: Crew, path: Path, text: str) -> None:
    """Raises `InputError` if the stages do not fit, or name an unknown owner or chat."""
    file = parse(path, text)
    stages: Changes = dict(file.stages)
    if file.revision:  # its other keys may lean on a template
        stages = {
            name: Stage(owner=stage.owner, blocked_by=stage.blocked_by, approve="?")
            for name, stage in file.stages.items()
        }
    try:
        if file.deliver_to:
            require_place(crew, file.deliver_to, "deliver_to")
        changed_graph(crew, None, stages)
    except Invalid as error:
        raise InputError(YamlFile(path, text).locate(error.at, error.reason)) from None


def _scalar(text: str) -> str:
    quoted = text if _PLAIN.fullmatch(text) else json.dumps(text, ensure_ascii=False)
    return _UNPRINTABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", quoted)


def _list(names: list[str]) -> str:
    return f"[{', '.join(map(_scalar, names))}]"


def _mapping(fields: dict[str, str]) -> str:
    return "{" + ", ".join(f"{key}: {value}" for key, value in fields.items()) + "}"


def _render_stages(tx: Tx, run: Run) -> str:
    graph, status = run.graph, statuses(tx, run)
    follows: dict[str, list[str]] = {}
    for source, targets in graph.forward.items():
        for target in targets:
            follows.setdefault(target, []).append(source)
    lines = ["stages:"]
    for name, step in graph.steps.items():
        fields = {}
        if owners := list(step.agent):
            fields["owner"] = _scalar(owners[0]) if len(owners) == 1 else _list(owners)
        fields["status"] = status[name]
        if blockers := follows.get(name) if step.blocked_by is None else list(step.blocked_by):
            fields["blocked_by"] = _list(blockers)
        texts = {"task": step.task, "check": step.check, "approve": step.approve, "run": step.run}
        texts |= {"note": run.steps[name].remark, "error": run.steps[name].error[:300]}
        fields |= {key: _scalar(text) for key, text in texts.items() if text}
        lines.append(f"  {_scalar(name)}: {_mapping(fields)}")
    return "\n".join(lines) + "\n"


def render(tx: Tx, run: Run, revision: int, earlier: str) -> str:
    """The comments of the `earlier` text stay with their stages; any others go to the top."""
    above, beside = _comments(earlier, run.graph.steps)
    theirs = (line for line in (*above[""], *beside[""]) if line != _HEADER)
    lines = [_HEADER, *theirs, f"revision: {revision}"]
    lines += [f"goal: {_scalar(run.given.input[:_LONGEST_GOAL])}"] if run.given.input else []
    if (place := run.chats[-1]).on_platform and (run.given.deliver_to or run.given.is_unattended):
        chat = f"{place.chat}:topic:{place.thread}" if place.thread else place.chat
        fields = {"channel": place.channel, "account": place.account, "chat": chat}
        lines.append(f"deliver_to: {_mapping({k: _scalar(v) for k, v in fields.items()})}")
    heading, *stages = _render_stages(tx, run).splitlines()
    lines.append(heading)
    for name, line in zip(run.graph.steps, stages, strict=True):
        lines += [*(f"  {each}" for each in above[name]), "  ".join((line, *beside[name]))]
    return "\n".join(lines) + "\n"


def _comments(text: str, stages: Collection[str]) -> tuple[_ByStage, _ByStage]:
    """Those on lines of their own, and those at the ends of lines."""
    above: _ByStage = defaultdict(list)
    beside: _ByStage = defaultdict(list)
    stage, margin, loose = "", "", []
    for line in text.splitlines():
        comment = next(filter(None, _COMMENT.findall(line)), "").rstrip()
        if line.lstrip().startswith("#"):
            loose.append(comment)
        elif line.strip():
            if (key := _KEY.match(line)) and (not key[1] or not margin or key[1] == margin):
                stage, margin = key[2] if key[1] and key[2] in stages else "", key[1]
            above[stage] += loose
            beside[stage] += filter(None, [comment])
            loose = []
    above[""] += loose
    return above, beside


def difference(before: StatusFile, after: StatusFile) -> Changes:
    """A key that was left out is unchanged, except that no `blocked_by` means no blockers."""
    changes: Changes = dict.fromkeys(before.stages.keys() - after.stages.keys())
    for name, stage in after.stages.items():
        old = before.stages.get(name, Stage())
        changed = {key: value for key, value in stage if value not in (None, getattr(old, key))}
        if old.blocked_by and stage.blocked_by is None:
            changed["blocked_by"] = ()
        changed.pop("error", None)
        if changed or name not in before.stages:
            changes[name] = Stage(**changed)
    return changes
