"""The fields that we read in the answers of GitHub and Gitea."""

from datetime import datetime

from pydantic import AliasChoices, BaseModel, Field

from channels.forges.protocol import Comment, Outcome, Pull, Verdict

_VERDICTS: dict[str, Verdict] = {
    "APPROVED": "approved",
    "CHANGES_REQUESTED": "changes requested",
    "REQUEST_CHANGES": "changes requested",
    "DISMISSED": "dismissed",
}
OUTCOMES: dict[str | None, Outcome] = {
    **dict.fromkeys(("success", "neutral", "skipped", "warning"), "passed"),
    **dict.fromkeys(("failure", "error", "timed_out", "startup_failure"), "failed"),
}  # a run that was cancelled has yet to give its result


class User(BaseModel):
    login: str


class _Permissions(BaseModel):
    push: bool = False


class RepositoryJson(BaseModel):
    id: int
    default_branch: str = ""
    permissions: _Permissions = _Permissions()


class _Ref(BaseModel):
    ref: str
    label: str | None = None
    sha: str
    repo: RepositoryJson | None = None


class PullJson(BaseModel):
    number: int
    html_url: str
    title: str
    state: str
    head: _Ref
    base: _Ref
    merged: bool = False
    mergeable: bool | None = None
    merge_commit_sha: str | None = None
    merged_by: User | None = None
    merged_at: datetime | None = None
    changed_files: int | None = None
    additions: int | None = None
    deletions: int | None = None

    def as_pull(self) -> Pull:
        return Pull(
            self.number,
            self.html_url,
            self.title,
            "merged" if self.merged else "open" if self.state == "open" else "closed",
            self.head.sha,
            self.base.ref,
            not self.mergeable,
            self.changed_files or 0,
            self.additions or 0,
            self.deletions or 0,
            (self.merge_commit_sha or self.head.sha) if self.merged else "",
            self.merged_by.login if self.merged_by else "",
            self.merged_at.timestamp() if self.merged_at else 0,
        )


class CommentJson(BaseModel):
    """Also a review."""

    id: int
    user: User | None = None  # none for a deleted account
    body: str | None = None
    state: str = ""
    dismissed: bool = False
    commit_id: str | None = None
    comments_count: int = 0
    pull_request_review_id: int | None = None
    path: str = ""
    line: int | None = None
    original_line: int | None = None
    position: int | None = None
    original_position: int | None = None

    def as_comment(self, kind: str, line: int | None = None) -> Comment:
        verdict = "dismissed" if self.dismissed else _VERDICTS.get(self.state, "")
        author = self.user.login if self.user else ""
        place = (self.path, line or 0, self.commit_id or "")
        return Comment(f"{kind} {self.id}", author, self.body or "", verdict, *place)


class Job(BaseModel):
    id: int
    name: str
    conclusion: str | None = None

    @property
    def outcome(self) -> Outcome:
        return OUTCOMES.get(self.conclusion, "pending")


class RunJson(BaseModel):
    id: int


class StatusJson(BaseModel):
    context: str
    state: str = Field(validation_alias=AliasChoices("state", "status"))
    description: str | None = None


class FileJson(BaseModel):
    filename: str


class PermissionJson(BaseModel):
    permission: str
