"""The shape that an answer must have: a format in words, or a JSON schema."""

import json
import re
from dataclasses import dataclass
from itertools import islice
from typing import Annotated, Any

from pydantic import AfterValidator

from crewgate.json_reader import read_json
from crewgate.phrases import Reason
from crewgate.schema import Invalid

_FENCED = re.compile(r"```(?:json)?\s*\n(.*?)\n\s*```", re.DOTALL | re.IGNORECASE)
_OPENING = re.compile(r"[{\[]")
_MAX_FAULTS = 5


def _is_schema(schema: dict[str, Any]) -> dict[str, Any]:
    from jsonschema import Draft202012Validator, SchemaError, validators

    try:
        validators.validator_for(schema, Draft202012Validator).check_schema(schema)
        json.dumps(schema)
    except SchemaError as error:
        where = ".".join(map(str, error.path))
        raise Invalid(
            Reason(
                f"not a JSON schema: at `{where}`, {error.message}",
                f"不是合法的 JSON schema：`{where}` 处，“{error.message}”",
            )
        ) from None
    except TypeError:
        raise Invalid(
            Reason("not a JSON schema: put dates in quotes", "不是合法的 JSON schema：日期请加引号")
        ) from None
    return schema


JsonSchema = Annotated[dict[str, Any], AfterValidator(_is_schema)]


class SchemaMismatch(Exception):
    """What is wrong with an answer, in words that the model can act on."""

    def __init__(self, unquoted: Reason, fault: str = "") -> None:
        super().__init__(fault or unquoted.en)
        self.unquoted = unquoted  # without the answer's own text, for the log and the chat


@dataclass(frozen=True, slots=True)
class OutputFormat:
    format: str = ""
    schema: dict[str, Any] | None = None

    @classmethod
    def of(cls, format: str, schema: dict[str, Any] | None) -> "OutputFormat":
        """The format `json` is the schema that any JSON fits."""
        return cls(format, {} if schema is None and format.lower() == "json" else schema)

    @property
    def brief(self) -> str:
        """A section of the instructions."""
        if self.schema is not None:
            schema = json.dumps(self.schema, ensure_ascii=False, separators=(",", ":"))
            return f"Your final answer is only JSON that fits this schema: {schema}"
        return f"Write your final answer in this format: {self.format}" if self.format else ""

    def fit(self, text: str) -> str:
        """The answer to pass on: under a schema, the JSON alone. Raises `SchemaMismatch`."""
        if self.schema is None:
            return text
        from jsonschema import Draft202012Validator, validators
        from referencing import Registry
        from referencing.exceptions import Unresolvable

        value = _json_in(text)
        kind = validators.validator_for(self.schema, Draft202012Validator)
        errors = kind(self.schema, registry=Registry()).iter_errors(value)  # fetches no `$ref`
        try:
            faults = list(islice(errors, _MAX_FAULTS))
        except Unresolvable as error:
            raise SchemaMismatch(
                Reason(
                    f"the schema refers to `{error.ref}`, which it does not hold",
                    f"schema 引用了其中并不存在的 `{error.ref}`",
                )
            ) from None
        if faults:
            raise SchemaMismatch(
                Reason.join(
                    Reason(
                        f"{e.json_path} misses `{e.validator}: {e.validator_value}`"[:200],
                        f"{e.json_path} 不满足 `{e.validator}: {e.validator_value}`"[:200],
                    )
                    for e in faults
                ),
                "; ".join(f"{e.json_path}: {e.message[:200]}" for e in faults),
            )
        return json.dumps(value, ensure_ascii=False)


def _json_in(text: str) -> Any:
    """Models wrap JSON in a code fence or a sentence."""
    candidates = [text, *_FENCED.findall(text)]
    if opening := _OPENING.search(text):
        candidates.append(text[opening.start() : max(text.rfind("}"), text.rfind("]")) + 1])
    for candidate in candidates:
        try:
            return read_json(candidate, parse_constant=int)  # `int` refuses NaN and Infinity
        except ValueError:
            continue
    raise SchemaMismatch(Reason("it is not valid JSON", "不是合法的 JSON"))
