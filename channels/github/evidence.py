"""Gathers what explains a failed run: its jobs, their logs, and the commit most likely at fault."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import quote

from channels.github.api import Api, GitHubError
from channels.github.logs import Excerpt, Kind, LogCutter, kind_of
from channels.github.runs import ActionsRun
from crewgate.phrases import Phrase, Reason

PATIENCE = 12.0  # what has not come by then is left out
_MAX_JOBS, _MAX_PAGES, _MAX_COMMITS = 3, 3, 10
_MAX_BYTES = 5500
_MALFORMED = (KeyError, TypeError, AttributeError, IndexError)
_SLOW = Phrase("GitHub was too slow", "GitHub 响应太慢")
_ODD_JOBS = Phrase("GitHub's list of jobs was not as documented", "GitHub 的作业列表与文档不符")
_NO_ERROR = Phrase("it shows no error", "日志中没有错误")
_NO_JOB = Phrase("no job failed", "没有失败的作业")


@dataclass(frozen=True, slots=True)
class Suspect:
    sha: str
    login: str
    name: str
    email: str
    message: str
    file: str = ""  # a file that the commit changed and the log names


@dataclass
class Evidence:
    suspect: Suspect
    jobs: list[str] = field(default_factory=list)
    excerpts: list[Excerpt] = field(default_factory=list)
    missing: Phrase | Reason = _SLOW  # why there is no log; the default applies if time runs out
    timed_out: bool = False

    @property
    def key_line(self) -> str:
        return next((each.key_line for each in self.excerpts if each.key_line), "")

    @property
    def kind(self) -> Kind:
        kinds = [*(each.kind for each in self.excerpts), kind_of(*self.jobs)]
        return "timeout" if self.timed_out else next((k for k in kinds if k != "other"), "other")

    def as_text(self) -> str:
        """At most about 6 kB."""
        suspect, distinct = self.suspect, {each.key_line: each for each in self.excerpts[::-1]}
        first, *others = list(distinct.values())[::-1] or [Excerpt(f"(No log: {self.missing.en}.)")]
        log = "\n".join([first.text, *(f"[another job] {each.key_line}" for each in others)])
        return (
            f"Failed jobs: {'; '.join(self.jobs)[:300] or 'unknown'}\nKind: {self.kind}\n"
            f"Likely commit: {suspect.sha[:7]} {suspect.message} {suspect.file[:150]}\n"
            f"Log:\n{log.encode()[:_MAX_BYTES].decode(errors='ignore')}"
        )


async def gather_evidence(api: Api, run: ActionsRun) -> Evidence:
    head = Suspect(run.sha, run.actor, run.author_name, run.author_email, run.message)
    evidence = Evidence(head, timed_out=run.conclusion == "timed_out")
    commits = asyncio.create_task(_recent_commits(api, run))
    try:
        async with asyncio.timeout(PATIENCE):
            try:
                await _read_logs(api, run, evidence)
            except GitHubError as error:
                evidence.missing = error.reason
            except _MALFORMED:
                evidence.missing = _ODD_JOBS
            with suppress(GitHubError, *_MALFORMED):
                evidence.suspect = await _find_suspect(api, run, await commits, evidence) or head
    except TimeoutError:
        pass
    finally:
        commits.cancel()
        await asyncio.gather(commits, return_exceptions=True)
    return evidence


async def _read_logs(api: Api, run: ActionsRun, evidence: Evidence) -> None:
    failed: list[Any] = []
    for page in range(1, _MAX_PAGES + 1):
        path = f"/actions/runs/{run.id}/jobs"
        jobs = (await api.get(run.repository, path, filter="all", per_page=100, page=page))["jobs"]
        ours = (job for job in jobs if job.get("run_attempt", run.attempt) == run.attempt)
        failed += (
            job for job in ours if job["conclusion"] in ("failure", "timed_out", "cancelled")
        )
        if len(jobs) < 100:
            break
    # One job's failure cancels its siblings; a job that runs out of time is cancelled too.
    failed = [job for job in failed if job["conclusion"] != "cancelled"] or failed
    for job in failed:
        steps = (step["name"] for step in job.get("steps") or () if step["conclusion"] == "failure")
        evidence.jobs.append(" › ".join([job["name"], *steps]))
    for job in failed[:_MAX_JOBS]:
        cutter = LogCutter()
        try:
            await api.stream_log(run.repository, int(job["id"]), cutter.feed)
        except GitHubError as error:  # a job whose runner was lost has none; the next may
            evidence.missing = error.reason
        else:
            evidence.excerpts.append(cutter.excerpt())
    if evidence.missing is _SLOW:
        evidence.missing = _NO_ERROR if failed else _NO_JOB


async def _recent_commits(api: Api, run: ActionsRun) -> list[Any]:
    """The commits since the branch last passed, newest first."""
    last_good = ""
    with suppress(GitHubError, *_MALFORMED):
        path = f"/actions/workflows/{quote(run.workflow_id, safe='')}/runs"
        passed = await api.get(
            run.repository, path, branch=run.branch, status="success", per_page=1
        )
        last_good = passed["workflow_runs"][0]["head_sha"]
    commits = list(await api.get(run.repository, "/commits", sha=run.sha, per_page=_MAX_COMMITS))
    shas = [commit["sha"] for commit in commits]
    return commits[: shas.index(last_good) or 1] if last_good in shas else commits


async def _find_suspect(
    api: Api, run: ActionsRun, commits: list[Any], evidence: Evidence
) -> Suspect | None:
    named = [path for excerpt in evidence.excerpts for path in excerpt.files]
    best, file = commits[0], ""
    if named and len(commits) > 1:
        paths = (f"/commits/{quote(commit['sha'], safe='')}" for commit in commits)
        details = await asyncio.gather(*(api.get(run.repository, path) for path in paths))
        best_score = 0
        for commit, detail in zip(commits, details, strict=True):
            for changed in (each["filename"] for each in detail.get("files", ())):
                if (score := max(_match_score(changed, path) for path in named)) > best_score:
                    best_score, best, file = score, commit, changed
    author, login = best["commit"]["author"], (best.get("author") or {}).get("login", "")
    message = best["commit"]["message"].partition("\n")[0][:120]
    return Suspect(best["sha"], login, author["name"], author.get("email", ""), message, file)


def _match_score(changed: str, named: str) -> int:
    """2 for the same file; 1 if `named` tests `changed`, as test_login.py does login.py."""
    shorter, longer = sorted((f"/{changed}", f"/{named.removeprefix('./')}"), key=len)
    if longer.endswith(shorter):
        return 2
    stem = PurePosixPath(changed).stem
    tests = (f"test_{stem}", f"{stem}_test", f"{stem}.test", f"{stem}.spec", f"{stem}Test")
    return int(PurePosixPath(named).stem in tests)
