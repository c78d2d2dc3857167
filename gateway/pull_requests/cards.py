"""A pull request's card in the chat."""

import hashlib
import re
from collections.abc import Iterator, Sequence

from crewgate.literal_markdown import inline_code
from crewgate.message import Button
from crewgate.phrases import Language, Phrase
from store import outbox
from store.outbox import Post
from store.pull_requests import PullRequest
from store.sql import Tx

# Only a card that is one message can be updated in place.
MAX_LISTED, _LONGEST_LIST, _LONGEST_NAME = 8, 200, 80

_HEADINGS = {
    "open": Phrase("🔀 **Pull request #{number}**", "🔀 **合并请求 #{number}**"),
    "merged": Phrase("✅ **Merged #{number}**", "✅ **已合并 #{number}**"),
    "closed": Phrase("🚫 **Closed #{number} without merging**", "🚫 **已关闭 #{number}，未合并**"),
    "pushed": Phrase("📤 **Branch pushed**", "📤 **分支已推送**"),
}
_WHERE = Phrase(
    "- {repo}: {branch} → {base}, commit {commit}", "- {repo}：{branch} → {base}，提交 {commit}"
)
_FILES = Phrase(
    "- Files changed: {count} (+{added} −{deleted}) {names}",
    "- 改动文件：{count} 个（+{added} −{deleted}）{names}",
)
_CHECK_PASSED = Phrase("- Check: ✅ {command} passed", "- 检查：✅ {command} 已通过")
_CHECK_OUTDATED = Phrase("- Check: no result for this commit", "- 检查：这个提交没有检查结果")
_NO_CHECK = Phrase("- Check: none is set", "- 检查：未设置")
_INCOMPLETE = Phrase(
    "- ⚠️ Made without the repository's submodules or Git LFS files",
    "- ⚠️ 编写时没有仓库的子模块或 Git LFS 文件",
)
_NO_CI = Phrase("- CI: no result yet", "- CI：暂无结果")
_CI_PASSED = Phrase("- CI: ✅ {count} passed", "- CI：✅ {count} 项通过")
_CI = {
    "failed": Phrase("- CI: ❌ failed: {names}", "- CI：❌ 失败：{names}"),
    "pending": Phrase("- CI: ⏳ waiting for {names}", "- CI：⏳ 等待 {names}"),
}
_NO_REVIEWS = Phrase("- Reviews: no verdict yet", "- 评审：暂无结论")
_VERDICTS = {
    "changes requested": Phrase("- ✋ Changes requested by {names}", "- ✋ 要求修改：{names}"),
    "approved": Phrase("- 👍 Approved by {names}", "- 👍 已批准：{names}"),
    "outdated": Phrase(
        "- An earlier commit was approved by {names}", "- 批准过较早的提交：{names}"
    ),
}
_IGNORED = Phrase(
    "- Comments not passed on, since their authors may not write to the repository: {count}",
    "- 有 {count} 条评论未转给成员，因为其作者没有仓库的写权限",
)
_CONFLICTS = Phrase("- ⚠️ Conflicts with {base}: {names}", "- ⚠️ 与 {base} 冲突：{names}")
_TROUBLE = Phrase("- ⚠️ This card may be out of date: {why}", "- ⚠️ 此卡片可能不是最新的：{why}")
_MERGED = Phrase("- Merged by {who} as {commit}", "- 由 {who} 合并为 {commit}")
_OPEN = Phrase("Open the pull request", "查看合并请求")
_MERGE = Phrase("Merge {commit}", "合并 {commit}")


def show(tx: Tx, language: Language, pull: PullRequest) -> None:
    """Post or update the card, if it would read differently. The caller saves `pull`."""
    address, text = pull.origin.address, "\n".join(_lines(language, pull))
    digest = hashlib.sha256(f"{address.room}{pull.commit}{text}".encode(errors="replace"))
    if pull.card == digest.hexdigest():
        return
    pull.card = digest.hexdigest()
    merge = Button(
        _MERGE(language, commit=pull.commit[:7]), f"/merge {pull.number} {pull.commit[:40]}"
    )
    buttons = (merge,) if pull.state == "open" and not pull.conflicts else ()
    post = Post(address, text, buttons=buttons, slot=f"pull request:{pull.id}")
    outbox.add(tx, post, request=pull.request)


def _lines(language: Language, pull: PullRequest) -> Iterator[str]:
    base = _code(pull.base)
    yield f"{_HEADINGS[pull.state](language, number=pull.number)} {_code(pull.title, 150)}\n"
    where = {"repo": _code(pull.repo), "branch": _code(pull.branch), "base": base}
    yield _WHERE(language, commit=_code(pull.commit[:7]), **where)
    if count := pull.file_count:
        names = _listed(pull.files, count)
        yield _FILES(
            language, count=count, added=pull.additions, deleted=pull.deletions, names=names
        )
    if pull.checked_commit != pull.commit:
        yield _CHECK_OUTDATED(language)
    else:
        yield (
            _CHECK_PASSED(language, command=_code(pull.check))
            if pull.check
            else _NO_CHECK(language)
        )
    if pull.is_incomplete:
        yield _INCOMPLETE(language)
    if pull.state == "pushed":
        return
    yield from _judgements(language, pull)
    if pull.state == "merged":
        yield _MERGED(language, who=_code(pull.merged_by), commit=_code(pull.merged_commit[:7]))
    if pull.state == "open" and pull.conflicts:
        yield _CONFLICTS(language, base=base, names=_listed(pull.conflicts))
    if pull.state == "open" and pull.trouble:
        yield _TROUBLE(language, why=_code(pull.trouble.replace("`", ""), 250))
    if re.fullmatch(r"https?://[\w./:%#?=&~-]{1,200}", pull.url):
        yield f"\n[{_OPEN(language)}]({pull.url})"


def _judgements(language: Language, pull: PullRequest) -> Iterator[str]:
    for outcome, phrase in _CI.items():
        if names := [name for name, its in pull.ci if its == outcome]:
            yield phrase(language, names=_listed(names))
            break
    else:
        yield _CI_PASSED(language, count=len(pull.ci)) if pull.ci else _NO_CI(language)
    earlier = {who for who, commit in pull.reviewed.items() if commit not in ("", pull.commit)}
    verdicts = {
        who: "outdated" if theirs == "approved" and who in earlier else theirs
        for who, theirs in pull.verdicts.items()
    }
    reviews = [
        phrase(language, names=_listed(names))
        for verdict, phrase in _VERDICTS.items()
        if (names := [who for who, theirs in verdicts.items() if theirs == verdict])
    ]
    yield from reviews or [_NO_REVIEWS(language)]
    if pull.ignored:
        yield _IGNORED(language, count=len(pull.ignored))


def _listed(names: Sequence[str], total: int = 0) -> str:
    shown = [_code(name) for name in names[:MAX_LISTED]]
    while len(shown) > 1 and sum(map(len, shown)) > _LONGEST_LIST:
        shown.pop()
    more = max(total, len(names)) - len(shown)
    return ", ".join([*shown, *([f"… +{more}"] if more else [])])


def _code(text: str, most: int = _LONGEST_NAME) -> str:
    return inline_code(text[:most] + "…" * (len(text) > most) or "?")
