"""Keeps a stream's parallel tool calls apart when a server, such as Gemini, gives them one index."""

import json
from collections.abc import AsyncIterator
from dataclasses import dataclass, field

from openai import AsyncStream
from openai.types.chat import ChatCompletionChunk
from openai.types.chat.chat_completion_chunk import ChoiceDeltaToolCall


@dataclass(slots=True)
class _Call:
    index: int
    id: str | None
    arguments: list[str] = field(default_factory=list)

    def is_over_at(self, delta: ChoiceDeltaToolCall) -> bool:
        """A call begins with its name. Some servers repeat the name in each of its deltas."""
        if not (delta.function and delta.function.name):
            return False
        if delta.id and self.id and delta.id != self.id:
            return True
        try:
            json.loads("".join(self.arguments))
        except ValueError:
            return False
        return bool(delta.function.arguments)


class ReindexedStream(AsyncStream[ChatCompletionChunk]):
    async def __aiter__(self) -> AsyncIterator[ChatCompletionChunk]:
        latest: dict[int | None, _Call] = {}  # by the server's index, which may be missing
        count = 0
        while (chunk := await anext(self, None)) is not None:
            for choice in chunk.choices or ():
                for delta in (choice.delta and choice.delta.tool_calls) or ():
                    call = latest.get(delta.index)
                    if call is None or call.is_over_at(delta):
                        call = latest[delta.index] = _Call(count, delta.id)
                        count += 1
                    call.arguments.append(str((delta.function and delta.function.arguments) or ""))
                    delta.index = call.index
            yield chunk
