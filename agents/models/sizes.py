"""How many tokens a request holds, without the provider's tokeniser."""

from collections.abc import Sequence

from pydantic_ai.messages import ModelResponse

from agents.budget.prices import TokenUsage
from agents.models.images import PromptImage
from agents.models.messages import text_of
from agents.models.model_call import ModelCall
from agents.models.providers import SCRIPT
from store.journal_entries import Entry, ResponseEntry, TextEntry

BYTES_PER_TOKEN = 3  # about right for Chinese and code, and cautious for English
IMAGE_TOKENS = 5000  # for one that the provider has scaled down to its largest size
TOOL_PREAMBLE = 600  # tokens that providers add to a request with tools
_FRAMING = 16  # tokens of markup around a message


def size_of(entry: Entry, first: Entry) -> int:
    """In bytes, of which a token has at least one. `first` is the history's first entry."""
    if not isinstance(entry, ResponseEntry):
        text = text_of(entry, first) if isinstance(entry, TextEntry) else ""
        return len(text.encode(errors="replace")) + _FRAMING
    parts = entry.message["parts"]
    fields = (str(part.get(key, "")) for part in parts for key in ("content", "tool_name", "args"))
    return len("".join(fields).encode(errors="replace")) + _FRAMING * (1 + 2 * len(parts))


def _last_count(entries: Sequence[Entry], model: str | None = None) -> tuple[int, Sequence[Entry]]:
    """The tokens that a provider last counted in this history, and the entries added since."""
    for index in range(len(entries) - 1, 0, -1):
        entry = entries[index]
        if entry.id < entries[0].id:
            break  # it was counted before the summary
        if not isinstance(entry, ResponseEntry) or model not in (None, entry.model):
            continue
        if tokens := entry.message["usage"].get("input_tokens"):
            return tokens, entries[index:]
    return 0, entries


def likely_tokens(prompt: ModelCall, entries: Sequence[Entry]) -> int:
    counted, later = _last_count(entries)
    uncounted = sum(size_of(entry, entries[0]) for entry in later)
    return counted + (uncounted + (0 if counted else prompt.size)) // BYTES_PER_TOKEN


def input_room(window: int, max_tokens: int) -> int:
    """A window, less the tokens that are kept for the answer."""
    return window - min(max_tokens, window // 4)


def most_tokens(
    prompt: ModelCall, entries: Sequence[Entry], model: str, images: Sequence[PromptImage]
) -> int:
    """A bound on a request's input: a token for each byte that this model has not counted yet."""
    counted, later = _last_count(entries, model)
    history = counted + sum(size_of(entry, entries[0]) for entry in later)
    preamble = TOOL_PREAMBLE if prompt.tools else 0
    return prompt.size + preamble + history + IMAGE_TOKENS * len(images)


def used_by(
    response: ModelResponse, prompt: ModelCall, entries: Sequence[Entry], max_tokens: int
) -> TokenUsage:
    usage = response.usage
    if usage.input_tokens or response.provider_name == SCRIPT:
        counts = (usage.input_tokens, usage.output_tokens)
        return TokenUsage(*counts, usage.cache_read_tokens, usage.cache_write_tokens)
    # A server that reports no usage still charges, so estimate it.
    input_bytes = prompt.size + sum(size_of(entry, entries[0]) for entry in entries)
    return TokenUsage(input_bytes // BYTES_PER_TOKEN, min(tokens_in(response), max_tokens))


def tokens_in(response: ModelResponse) -> int:
    written = [response.text, response.thinking, *(call.args for call in response.tool_calls)]
    output_bytes = len("".join(map(str, filter(None, written))).encode(errors="replace"))
    return output_bytes // BYTES_PER_TOKEN + 1
