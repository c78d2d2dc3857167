"""What `crewgate eval` prints."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass

from agents.budget.config import show_tokens
from agents.models.providers import SCRIPT
from crewgate.phrases import Phrase
from gateway.evals.running import Cap, CaseResult, Outcome
from gateway.setup.model import is_priced
from gateway.team.config import TeamConfig

_LABELS = {
    "passed": Phrase("ok    ", "通过"),
    "failed": Phrase("FAILED", "失败"),
    "capped": Phrase("CAPPED", "超出上限"),
    "stopped": Phrase("STOPPED", "已停止"),
}
_OPENING = Phrase(
    "Trying {count} case(s) on {models}, within {cost} and {tokens}.",
    "在 {models} 上试运行 {count} 个用例，上限为 {cost} 和 {tokens}。",
)
_UNPRICED = Phrase(
    "The price of {model} is not known, so only the cap on tokens holds it.",
    "{model} 的价格未知，因此只受 token 上限约束。",
)
_TOOK = Phrase("{spent}, {seconds:.1f} s", "{spent}, {seconds:.1f} 秒")
_NOT_RUN = Phrase("not run", "未运行")
_WORKED = Phrase("agents: {agents}; tools: {tools}", "成员：{agents}；工具：{tools}")
_NONE = Phrase("none", "无")
_AT_LEAST = Phrase("at least {cost}", "至少 {cost}")
_TOTAL = Phrase(
    "{passed} of {count} passed, for {spent}.", "{count} 个用例中通过 {passed} 个，共用 {spent}。"
)
_NOT_JUDGED: dict[Outcome, Phrase] = {
    "capped": Phrase(
        "The cap could not pay for the next call at its worst, so {count} case(s) were not "
        "judged. Raise --max-cost or --max-tokens.",
        "剩余额度不够下一次调用的最高用量，因此有 {count} 个用例未判定。"
        "请调高 --max-cost 或 --max-tokens。",
    ),
    "stopped": Phrase(
        "It was stopped, so {count} case(s) were not judged.",
        "运行已停止，因此有 {count} 个用例未判定。",
    ),
}
_SCRIPTED = Phrase(
    "{scripts} is no model: its fixed replies say nothing of the prompts.",
    "{scripts} 不是模型：它的回复是固定的，无法检验提示词。",
)
_INDENT = " " * 9
_LAST_POSTS, _WIDTH = 3, 200


def _cut(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) <= _WIDTH else f"{text[:_WIDTH]}..."


@dataclass(frozen=True)
class Report:
    config: TeamConfig
    cap: Cap

    @property
    def models(self) -> list[str]:
        return sorted({model for agent in self.config.agents for model in agent.models})

    @property
    def unpriced(self) -> list[str]:
        return [model for model in self.models if not is_priced(self.config, model)]

    @property
    def scripts(self) -> list[str]:
        return [model for model in self.models if model.startswith(f"{SCRIPT}/")]

    def opening(self, count: int) -> Iterator[str]:
        cost, tokens = self.config.currency.show(self.cap.cost), show_tokens(self.cap.tokens)
        yield self._say(
            _OPENING, count=count, models=self._list(self.models), cost=cost, tokens=tokens
        )
        yield from (self._say(_UNPRICED, model=model) for model in self.unpriced)
        yield ""

    def lines(self, result: CaseResult) -> Iterator[str]:
        happened, took = result.happened, _TOOK if result.seconds else _NOT_RUN
        spent = self._say(took, spent=self._spent([result]), seconds=result.seconds)
        yield f"{self._say(_LABELS[result.outcome])} {_cut(result.name)} ({spent})"
        if result.outcome == "failed":
            tools = dict.fromkeys(use.name for use in happened.tools)
            details = [
                *result.faults,
                self._say(_WORKED, agents=self._list(happened.agents), tools=self._list(tools)),
                *(f"{said.name}: {_cut(said.text)}" for said in happened.said[-_LAST_POSTS:]),
            ]
            yield from (_INDENT + " ".join(line.split()) for line in details)

    def closing(self, results: Sequence[CaseResult]) -> Iterator[str]:
        counts = Counter(result.outcome for result in results)
        yield ""
        yield self._say(
            _TOTAL, passed=counts["passed"], count=len(results), spent=self._spent(results)
        )
        for outcome, phrase in _NOT_JUDGED.items():
            if counts[outcome]:
                yield self._say(phrase, count=counts[outcome])
        if self.scripts:
            yield self._say(_SCRIPTED, scripts=self._list(self.scripts))

    def as_json(self, results: Sequence[CaseResult]) -> dict[str, object]:
        return {
            "ok": all(result.outcome == "passed" for result in results),
            "cost": sum(result.happened.cost for result in results),
            "tokens": sum(result.happened.tokens for result in results),
            "currency": self.config.currency.code,
            "cap": asdict(self.cap),
            "models": self.models,
            "scripts": self.scripts,
            "unpriced": self.unpriced,
            "cases": list(map(asdict, results)),
        }

    def _spent(self, results: Sequence[CaseResult]) -> str:
        tokens = show_tokens(sum(result.happened.tokens for result in results))
        cost = self.config.currency.show(sum(result.happened.cost for result in results))
        if self.unpriced == self.models:
            return tokens
        return f"{self._say(_AT_LEAST, cost=cost) if self.unpriced else cost}, {tokens}"

    def _say(self, phrase: Phrase, **values: object) -> str:
        return phrase(self.config.language, **values)

    def _list(self, names: Iterable[str]) -> str:
        return ", ".join(names) or self._say(_NONE)
