"""A workflow run, and the events that GitHub's payloads become."""

import json
from collections.abc import Collection
from dataclasses import asdict, dataclass
from typing import Any

from crewgate.message import Event

CI_FAILURE = "ci_failure"  # also the kind of task that looks into one

_FAILURES = ("failure", "timed_out", "startup_failure")
_LONGEST_BODY = 4000
_SUMMARY_FIELDS = ("title", "name", "html_url", "state", "conclusion", "body", "message", "ref")


def _dig(payload: Any, *keys: str) -> Any:
    for key in keys:
        payload = payload.get(key) if isinstance(payload, dict) else None
    return payload or ""


@dataclass(frozen=True, slots=True)
class ActionsRun:
    repository: str
    id: int
    attempt: int
    workflow: str
    workflow_id: str
    branch: str
    head_repository: str
    sha: str
    conclusion: str
    url: str
    actor: str
    author_name: str
    author_email: str
    message: str

    @classmethod
    def of(cls, payload: dict[str, Any]) -> "ActionsRun":
        def text(*keys: str) -> str:
            return str(_dig(payload, "workflow_run", *keys))

        def number(key: str) -> int:
            return int(text(key)) if text(key).isdecimal() else 1

        return cls(
            repository=str(_dig(payload, "repository", "full_name")),
            id=number("id"),
            attempt=number("run_attempt"),
            workflow=text("name") or str(_dig(payload, "workflow", "name")) or text("path"),
            workflow_id=text("workflow_id"),
            branch=text("head_branch"),
            head_repository=text("head_repository", "full_name"),
            sha=text("head_sha"),
            conclusion=text("conclusion"),
            url=text("html_url"),
            actor=text("actor", "login"),
            author_name=text("head_commit", "author", "name"),
            author_email=text("head_commit", "author", "email"),
            message=text("head_commit", "message").partition("\n")[0][:120],
        )

    @property
    def is_from_fork(self) -> bool:
        """Also if GitHub names no source, as for a fork that has been deleted."""
        return self.head_repository.lower() != self.repository.lower()

    @property
    def series(self) -> str:
        """Equal for runs of one workflow on one branch. A fork's `main` is a different branch."""
        return f"{self.repository}|{self.workflow_id}|{self.head_repository}|{self.branch}"


def event_of(
    account: str, wanted: Collection[str], name: str, delivery: str, payload: dict[str, Any]
) -> Event:
    repository = str(_dig(payload, "repository", "full_name"))
    sender = str(_dig(payload, "sender", "login"))
    asked_for = any(each in wanted for each in ("*", name, f"{name}.{payload.get('action')}"))
    if _reports_finished_run(name, payload):
        run = ActionsRun.of(payload)
        # Not the delivery's id: two hooks, or a hook and a poll, may report one run.
        delivery = f"run:{run.id}:{run.attempt}:{run.conclusion}"
        if run.conclusion in _FAILURES and CI_FAILURE in wanted:
            text = f"CI failed in {repository}: {run.workflow} on {run.branch} ({run.conclusion}). {run.url}"
            data = {"account": account, "run": asdict(run)}
            return Event(delivery, name, repository, text, payload, sender, True, CI_FAILURE, data)
    return Event(delivery, name, repository, _summary(name, payload), payload, sender, asked_for)


def is_finished_run(event: Event) -> bool:
    return _reports_finished_run(event.name, event.payload)


def _reports_finished_run(name: str, payload: Any) -> bool:
    has_run = isinstance(_dig(payload, "workflow_run"), dict)
    return name == "workflow_run" and has_run and payload.get("action") == "completed"


def _summary(name: str, payload: dict[str, Any]) -> str:
    """The few fields that a person would read, out of the hundreds."""
    about: dict[str, Any] = {
        "event": name,
        "action": payload.get("action"),
        "ref": payload.get("ref"),
        "repository": _dig(payload, "repository", "full_name"),
        "by": _dig(payload, "sender", "login"),
    }
    for key, value in payload.items():
        if isinstance(value, dict) and key not in ("repository", "sender", "organization"):
            present = filter(value.get, _SUMMARY_FIELDS)
            about[key] = {each: str(value[each])[:_LONGEST_BODY] for each in present}
    if isinstance(commits := payload.get("commits"), list):
        about["commits"] = [str(_dig(each, "message"))[:200] for each in commits[:20]]
    return json.dumps({key: value for key, value in about.items() if value}, ensure_ascii=False)
