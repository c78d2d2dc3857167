"""Has pydantic-ai work out a request's parameters once, since each call would get the same."""

from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.settings import ModelSettings

_Prepared = tuple[ModelSettings | None, ModelRequestParameters]
_MOST_KEPT = 256


def prepare_once(model: Model) -> None:
    """It pays only if callers pass the same parameters again, and never change them."""
    prepare = model.prepare_request
    # Each holds the parameters that it was given, so no others can have their id.
    known: dict[tuple[str, int], tuple[_Prepared, ModelRequestParameters]] = {}

    def prepare_request(
        model_settings: ModelSettings | None, model_request_parameters: ModelRequestParameters
    ) -> _Prepared:
        if (key := (repr(model_settings), id(model_request_parameters))) not in known:
            if len(known) >= _MOST_KEPT:
                known.clear()
            prepared = prepare(model_settings, model_request_parameters)
            known[key] = prepared, model_request_parameters
        settings, parameters = known[key][0]
        return settings and settings.copy(), parameters

    model.prepare_request = prepare_request  # type: ignore[method-assign]
