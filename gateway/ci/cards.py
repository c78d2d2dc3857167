"""The cards of failures that are not fixed yet, and how one reads."""

import re
from dataclasses import dataclass, field

from channels.github.runs import ActionsRun
from crewgate.message import Address, Button
from crewgate.phrases import Phrase
from orchestration.crew import Crew
from store import kv, outbox
from store.outbox import Post
from store.sql import Tx
from store.tasks import Task

_MAX_OPEN = 10
_FAILED = Phrase("❌ **CI failed**", "❌ **CI 失败**")
_FIXED = Phrase("✅ **Fixed**", "✅ **已修复**")
_KIND = Phrase("- Kind: {kind}", "- 类型：{kind}")
_ERROR = Phrase("- Error: {line}", "- 错误：{line}")
_NO_LOG = Phrase("- No log: {why}", "- 没有日志：{why}")
_AUTHOR = Phrase("- Likely author: {who} ({commit})", "- 可能的作者：{who}（{commit}）")
_NO_ADVICE = Phrase("- No advice: {why}", "- 没有建议：{why}")
_REPEATS = Phrase("- Failed {count} times", "- 已失败 {count} 次")
_OPEN = Phrase("Open the run", "查看运行")
_FIX = Phrase("Fix it", "修复")
_HOW_TO_FIX = Phrase(
    "For a pull request, reply “fix it” or send `/fix {id}`.",
    "回复“修复”或发送 `/fix {id}`，即可得到修复的合并请求。",
)
_KINDS = {
    "test": Phrase("test", "测试"),
    "build": Phrase("build", "构建"),
    "lint": Phrase("lint", "代码检查"),
    "network": Phrase("network", "网络"),
    "timeout": Phrase("timeout", "超时"),
    "other": Phrase("other", "其他"),
}


@dataclass
class Card:
    slot: str
    address: Address
    agent: str
    run: ActionsRun  # the latest that failed this way
    kind: str
    key_line: str
    missing: str  # why there is no log
    commit: str
    author: str
    mention: bool  # whether `author` is a name in `people`
    advice: str = ""
    no_advice: str = ""  # why the agent failed
    count: int = 1
    posted: bool = False
    login: str = ""  # the author's, on GitHub


@dataclass
class Series:
    """One workflow on one branch."""

    cards: dict[str, Card] = field(default_factory=dict)  # by what tells failures apart
    passed: tuple[int, int] = (0, 0)  # the id and attempt of the latest run that passed


_SERIES = kv.Namespace("ci", Series, expires=True)  # within an account


def signature(key_line: str) -> str:
    """Times, addresses and line numbers differ between repeats of one failure."""
    return re.sub(r"0x[0-9a-f]+|\d+", "0", key_line)


def load(tx: Tx, account: str, run: ActionsRun) -> Series:
    return _SERIES.within(account).get(tx, run.series) or Series()


def save(tx: Tx, account: str, run: ActionsRun, series: Series) -> None:
    series.cards = dict(list(series.cards.items())[-_MAX_OPEN:])
    _SERIES.within(account).put(tx, run.series, series)


def is_fixed(series: Series, card: Card) -> bool:
    return series.passed > (card.run.id, card.run.attempt)


def post(tx: Tx, crew: Crew, card: Card, fixed: bool, task: Task | None = None) -> int:
    run, say = card.run, crew.say
    has_link = re.fullmatch(r"https?://[\w./:%#?=&-]+", run.url)
    who = f"@{card.author}" if card.mention and not fixed else _code(card.author)
    where = " · ".join(map(_code, (run.repository, run.workflow, run.branch)))
    request = card.slot.removeprefix("ci:")
    is_fixable = not fixed and bool(crew.config.repos) and _has_fixer(crew, run)
    lines = [
        f"{say(_FIXED if fixed else _FAILED)} {where}",
        "",
        say(_KIND, kind=say(_KINDS[card.kind])),
        say(_ERROR, line=_code(card.key_line)) if card.key_line else say(_NO_LOG, why=card.missing),
        say(_AUTHOR, who=who, commit=_code(card.commit)),
        *([say(_REPEATS, count=card.count)] if card.count > 1 else []),
        *([say(_NO_ADVICE, why=_code(card.no_advice))] if card.no_advice else []),
        *(["", f"[{say(_OPEN)}]({run.url})"] if has_link else []),
        *(["", card.advice] if card.advice else []),
        *(["", say(_HOW_TO_FIX, id=request)] if is_fixable else []),
    ]
    card.posted = True
    message = Post(
        card.address,
        "\n".join(lines),
        card.agent,
        crew.config.label_of(card.agent),
        people=((who, card.author),) if card.mention and not fixed else (),
        buttons=(Button(say(_FIX), f"/fix {request}"),) if is_fixable else (),
        slot=card.slot,
        invites_reply=True,
    )
    return outbox.add(tx, message, task)


def _has_fixer(crew: Crew, run: ActionsRun) -> bool:
    from gateway.ci.fixers import fixers  # late, since a team without `repos` needs none of it

    return bool(fixers(crew, run))


def _code(text: str) -> str:
    """Text from a log or a commit stays text: nothing in a code span is markup or a mention."""
    return "`" + (" ".join(text.replace("`", "'").split()) or "?") + "`"
