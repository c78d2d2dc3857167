"""What `crewgate eval` prints."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass

from agents.budget.config import show_tokens
from agents.models.providers import SCRIPT
from gateway.evals.running import Cap, CaseResult
from gateway.setup.model import is_priced
from gateway.team.config import TeamConfig

_LABELS = {"passed": "ok     ", "failed": "FAILED ", "capped": "CAPPED ", "stopped": "STOPPED "}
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
        cap = f"{self.config.currency.show(self.cap.cost)} and {show_tokens(self.cap.tokens)}"
        yield f"Trying {count} case(s) on {', '.join(self.models)}, within {cap}."
        for model in self.unpriced:
            yield f"The price of {model} is not known, so only the cap on tokens holds it."
        yield ""

    def lines(self, result: CaseResult) -> Iterator[str]:
        happened = result.happened
        spent = f"{self._spent([result])}, {result.seconds:.1f} s" if result.seconds else "not run"
        yield f"{_LABELS[result.outcome]}{_cut(result.name)} ({spent})"
        if result.outcome == "failed":
            tools = dict.fromkeys(use.name for use in happened.tools)
            details = [
                *result.faults,
                f"agents: {', '.join(happened.agents) or 'none'}; tools: {', '.join(tools) or 'none'}",
                *(f"{said.name}: {_cut(said.text)}" for said in happened.said[-_LAST_POSTS:]),
            ]
            yield from (_INDENT + " ".join(line.split()) for line in details)

    def closing(self, results: Sequence[CaseResult]) -> Iterator[str]:
        outcomes = [result.outcome for result in results]
        yield f"\n{outcomes.count('passed')} of {len(results)} passed, for {self._spent(results)}."
        if capped := outcomes.count("capped"):
            yield (
                f"The cap could not pay for the next call at its worst, so {capped} case(s) were "
                "not judged. Raise --max-cost or --max-tokens."
            )
        if stopped := outcomes.count("stopped"):
            yield f"It was stopped, so {stopped} case(s) were not judged."
        if self.scripts:
            opening = "No model was tried" if self.scripts == self.models else "Not all are models"
            yield (
                f"{opening}: {', '.join(self.scripts)} gives fixed replies, which "
                "say nothing of the prompts. Run `crewgate connect model`, then try again."
            )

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
        return f"{'at least ' if self.unpriced else ''}{cost}, {tokens}"
