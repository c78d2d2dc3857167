"""`currency`, `prices` and `budget`."""

import re
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from crewgate.phrases import Reason
from crewgate.schema import Invalid, Section


def _without_separator(typed: object) -> object:
    """`500.000` is half a million in many countries, and 500 to YAML."""
    if re.fullmatch(r"\d+\.\d+", str(typed)) and float(str(typed)) < 1000:
        raise Invalid(Reason("write a whole number, as in 500000", "请写整数，例如 500000"))
    return typed


Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]  # in the team's currency
# Input, cached or not, and output.
Tokens = Annotated[int, Field(ge=0, le=10**15), BeforeValidator(_without_separator)]


class Currency(Section):
    code: str = Field("USD", min_length=1, max_length=8)
    per_usd: float = Field(1, gt=0, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _code_alone(cls, data: Any) -> Any:
        return {"code": data} if isinstance(data, str) else data

    @model_validator(mode="after")
    def _has_a_rate(self) -> Self:
        if self.code.upper() != "USD" and "per_usd" not in self.model_fields_set:
            raise Invalid(
                Reason(
                    "add what one US dollar is worth, as in `{code: CNY, per_usd: 7.1}`",
                    "请写明 1 美元折合多少，例如 `{code: CNY, per_usd: 7.1}`",
                )
            )
        return self

    def show(self, amount: float) -> str:
        """With cents, and up to six decimals where they say something."""
        whole, _, fraction = f"{amount:.{2 if amount >= 10 else 6}f}".partition(".")
        return f"{whole}.{fraction.rstrip('0'):0<2} {self.code}"


def show_tokens(amount: float) -> str:
    return f"{amount:,.0f} tokens"


class Price(Section):
    """Per million tokens."""

    input: Amount = 0
    output: Amount = 0
    cache_read: Amount | None = None  # default: as `input`
    cache_write: Amount | None = None  # likewise
    per_call: Amount = 0  # for images and transcriptions, which are not billed by the token

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        keys = self.model_fields_set
        if "per_call" not in keys and not keys >= {"input", "output"}:
            raise Invalid(
                Reason(
                    "give both `input` and `output`, per million tokens, or `per_call`",
                    "请同时给出每百万 token 的 `input` 和 `output` 价格，或给出 `per_call`",
                )
            )
        return self


class AgentBudget(Section):
    per_task: Amount | None = None
    daily: Amount | None = None
    daily_tokens: Tokens | None = None
    requests_per_minute: int | None = Field(None, gt=0)

    @property
    def has_cap(self) -> bool:
        """On money, which needs a price."""
        return self.per_task is not None or self.daily is not None


class TeamBudget(Section):
    per_request: Amount | None = None
    per_project: Amount | None = None
    daily: Amount | None = None
    daily_tokens: Tokens | None = None

    @property
    def has_cap(self) -> bool:
        """On money, which needs a price."""
        return (self.per_request, self.per_project, self.daily) != (None, None, None)
