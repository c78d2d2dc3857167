"""A program's request to one of the three APIs, cut down to what a cap can pay for."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from pydantic_core import from_json, to_json

from agents.coding.proxy.files import KINDS, FileTexts, InlineFile, inline_file
from agents.models.providers import Endpoint
from agents.models.sizes import IMAGE_TOKENS, TOOL_PREAMBLE
from store.calls import Prefix

Json = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Api:
    path: str  # after /v1
    messages: str  # the field that holds them
    limit: str  # the field for the longest answer


CHAT = Api("/chat/completions", "messages", "max_tokens")
RESPONSES = Api("/responses", "input", "max_output_tokens")
MESSAGES = Api("/messages", "messages", "max_tokens")

_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
# These choose another model or a dearer rate, or have the provider run tools or go on unwatched.
_DROPPED = (
    "models route fallbacks service_tier speed inference_geo background prediction n_predict "
    "plugins web_search_options enable_search search_parameters mcp_servers container "
    "context_management modalities audio vl_high_resolution_images"
)
# These bring in text of unknown length, which the provider has stored.
_STORED = ("previous_response_id", "conversation", "prompt")
# Any other kind runs at the provider: outside the sandbox, and at a price of its own.
_OWN_TOOLS = (None, "function", "custom", "namespace", "local_shell", "apply_patch", "tool_search")
_LEAST_THINKING = 1024


class BadRequest(Exception):
    """The program is told this, and the provider hears nothing."""


class OtherModel(BadRequest):
    """Codex asks one for its titles."""


class ProgramRequest:
    def __init__(self, api: Api, raw: bytes, model: str, endpoint: Endpoint) -> None:
        """`model` is the agent's, with its provider. Raises `BadRequest`."""
        try:
            body = from_json(raw)
        except ValueError as error:
            raise BadRequest(f"the request is not JSON: {error}") from None
        if not isinstance(body, dict) or not isinstance(body.get(api.messages), list | str):
            raise BadRequest(f"the request needs `{api.messages}`")
        name = model.partition("/")[2]
        if (body.get("model") or name) not in (name, model):
            raise OtherModel(f"this agent may use only the model `{name}`")
        if any(body.get(field) not in (None, 1) for field in ("n", "best_of")):
            raise BadRequest("ask for one answer at a time")
        if stored := next(filter(body.get, _STORED), None):
            raise BadRequest(f"`{stored}` is not served: send the whole conversation")

        limits = [each for field in _LIMITS if (each := body.pop(field, None)) is not None]
        if not all(type(each) is int and 0 < each < 1 << 31 for each in limits):
            raise BadRequest(f"`{api.limit}` must be a positive whole number")
        self.limit: int | None = min(limits, default=None)
        self._is_openai = endpoint.dialect == "openai"
        self._limit_field = (
            "max_completion_tokens" if api is CHAT and self._is_openai else api.limit
        )

        for field in _DROPPED.split():
            body.pop(field, None)
        given_tools = body.pop("tools", None)
        if tools := list(filter(_is_own, _objects(given_tools))):
            body["tools"] = tools
        elif given_tools:
            body.pop("tool_choice", None)
        for item in _objects(body[api.messages]):  # Responses takes tools among its input too
            if "tools" in item:
                item["tools"] = list(filter(_is_own, _objects(item["tools"])))
        _shorten_caching([body])
        if api is MESSAGES:
            # Claude Code sends these to a model that it does not know, and most would refuse them.
            for item in filter(_is_instruction, _objects(body["messages"])):
                item["role"] = "user"
        self.hides_usage = False
        if api is CHAT and body.get("stream"):
            options = given if isinstance(given := body.get("stream_options"), dict) else {}
            self.hides_usage = not options.get("include_usage")
            body["stream_options"] = options | {"include_usage": True}
        self.body: Json = body | {"model": name}
        self.api, self.size = api, len(raw)

        messages = body[api.messages]
        self._messages: list[Any] = messages if isinstance(messages, list) else [messages]
        self._head = {field: each for field, each in body.items() if field != api.messages}
        self.has_tools = any(each.get("tools") for each in (body, *_objects(messages)))
        self._pictures = _picture_sizes(self._messages)

    async def bound_tokens(self, texts: FileTexts) -> None:
        """Make `most_tokens` hold: files become text, and the provider scales pictures down."""
        for file in list(_files(self._messages)):
            part = file.part
            if file.is_picture:
                holder = inner if isinstance(inner := part.get("image_url"), dict) else part
                detail = holder.get("detail")
                if detail == "original" or (self._is_openai and detail != "low"):
                    holder["detail"] = "high"
                continue
            text = await texts.of(file)
            self.size += len(text.encode()) - len(file.data)
            for field in part.keys() - {"cache_control"}:
                del part[field]
            part |= {"type": "input_text" if self.api is RESPONSES else "text", "text": text}

    def encoded(self, limit: int) -> bytes:
        body: Json = {**self.body, self._limit_field: limit}
        match body.get("thinking"):
            case {"budget_tokens": int(budget)} if budget >= limit:  # Anthropic would refuse it
                body["thinking"] = body["thinking"] | {"budget_tokens": limit - 1}
                if limit <= _LEAST_THINKING:
                    del body["thinking"]
        return to_json(body)

    @property
    def text_size(self) -> int:
        return self.size - sum(self._pictures)

    def most_tokens(self, earlier: "ProgramRequest | None", counted: int) -> int:
        """A token for each byte, but for the parts that the provider `counted` in an earlier one."""
        most = self.text_size + IMAGE_TOKENS * len(self._pictures)
        if earlier:
            old = earlier._messages
            new = [each for at, each in enumerate(self._messages) if old[at : at + 1] != [each]]
            head = [each for field, each in self._head.items() if earlier._head.get(field) != each]
            pictures = sum(IMAGE_TOKENS - size for size in _picture_sizes(new))
            most = min(most, counted + len(to_json([head, new])) + pictures)
        return most + TOOL_PREAMBLE * ("tools" in self.body)

    def prefix(self) -> Prefix:
        """Its instructions and tools, for the trace."""
        opening = list(takewhile(_is_instruction, _objects(self._messages)))
        system = [each.get("content") for each in opening]
        texts = map(_text, (self.body.get("system"), self.body.get("instructions"), *system))
        listed = (tool for each in (self.body, *opening) for tool in _objects(each.get("tools")))
        tools = [each.get("function", each) for each in listed]
        fields = {"instructions": "\n\n".join(filter(None, texts)), "tools": _objects(tools)}
        return Prefix(to_json(fields).decode())


def _objects(value: object) -> list[Json]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def _is_own(tool: Json) -> bool:
    return tool.get("type") in _OWN_TOOLS


def _is_instruction(message: Json) -> bool:
    return message.get("role") in ("system", "developer")


def _shorten_caching(parts: object) -> None:
    """To cache for an hour costs more than the price of `cache_write`."""
    for part in _objects(parts):
        if isinstance(control := part.get("cache_control"), dict):
            control.pop("ttl", None)
        for field in ("system", "tools", "messages", "content"):
            _shorten_caching(part.get(field))


def _text(content: object) -> str:
    if isinstance(content, str):
        return content
    return "\n\n".join(str(part.get("text", "")) for part in _objects(content))


def _files(parts: list[Any]) -> Iterator[InlineFile]:
    """Pictures too. Refuses what the provider would have to fetch."""
    for part in _objects(parts):
        kind, source = part.get("type"), part.get("source")
        if kind == "document" and isinstance(source, dict) and source.get("type") == "text":
            continue
        if kind in KINDS and (file := inline_file(part)):
            yield file
        elif kind in (*KINDS, "item_reference") or (not kind and part.keys() <= {"id", "type"}):
            raise BadRequest("send a picture, a file or a message itself, not its address or id")
        elif isinstance(inner := part.get("content") or part.get("output"), list):
            yield from _files(inner)


def _picture_sizes(parts: list[Any]) -> list[int]:
    return [len(each.data) for each in _files(parts) if each.is_picture]
