"""When a provider refuses a request, asks again with less to find what it objects to.

A provider's words are not trusted to say why. A part is left out for good only once the provider
has been seen to accept a request without it.
"""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from agents.compaction import ask_within_window, shrink
from agents.journal import Journal
from agents.models.errors import RequestRefused
from agents.models.model_call import ModelAnswer, ModelCall
from agents.models.omissions import HistoryPart, PartKind, remaining_parts, without_omitted
from agents.models.pool import Models
from crewgate.errors import TaskFailed
from crewgate.phrases import Language, Phrase, Reason
from store import outbox, tasks
from store.journal_entries import OmissionEntry, ResponseEntry, SteeringEntry, TrialEntry, of_type
from store.outbox import Post

_MAX_PROBES = 40  # past that, a refused group of parts is left out whole
_MAX_SHRINKS = 4

_GOES_ON = Phrase(
    "The model's provider refused a request, so {who} goes on without: {what}.",
    "模型服务商拒绝了请求，{who} 将略去以下内容后继续：{what}。",
)
_MESSAGE_REFUSED = Phrase(
    "this message was refused, and is left out from now on ({reason})",
    "这条消息被拒绝，之后不再发给模型（{reason}）",
)
_EARLIER = Phrase("an earlier message", "一条较早的消息")
_OLDER_HISTORY = Phrase("the full text of its history", "历史记录的全文")
_NAMES: dict[PartKind, Phrase] = {
    "message": _EARLIER,
    "joined": _EARLIER,
    "remark": Phrase("a message from `{who}`", "`{who}` 的一条消息"),
    "answer": Phrase("an answer from `{who}`", "`{who}` 的一条答复"),
    "response": Phrase("one of its own responses", "它自己的一条回复"),
    "result": Phrase("a tool's result", "一条工具结果"),
    "repair": Phrase("a correction of its answer", "一条对其回答的纠正"),
    "summary": Phrase("a line of its summary", "摘要中的一行"),
    "notes": Phrase("its list of saved notes", "已保存笔记的列表"),
}


async def ask_past_refusals(
    models: Models, prompt: ModelCall, journal: Journal, language: Language
) -> ModelAnswer:
    """Raises `TaskFailed` if the turn's own message is refused, or if every request is."""
    search = _RefusalSearch(models, prompt, journal, language)
    if not search.has_begun:
        try:
            return await ask_within_window(models, prompt, journal)
        except RequestRefused as refusal:
            try:
                await models.probe_harmless(prompt, journal)
            except RequestRefused:
                raise refusal from None
        journal.task.attempt.probed_at, journal.task.attempt.probes = journal.last_id, {}
        journal.later(tasks.save, journal.task)
    return await search.run()


@dataclass(slots=True)
class _RefusalSearch:
    models: Models
    prompt: ModelCall
    journal: Journal
    language: Language

    @property
    def has_begun(self) -> bool:
        return self.journal.task.attempt.probed_at == self.journal.last_id

    @property
    def _verdicts(self) -> dict[str, str]:
        """Why each probe was refused, or "". Kept with the task, which may have to wait midway."""
        return self.journal.task.attempt.probes

    async def run(self) -> ModelAnswer:
        journal = self.journal
        own, others = self._parts()
        if reason := await self._refusal(others):
            return await self._refuse_message(own, reason)

        # What came since the last accepted request is the likeliest cause.
        accepted = max((e.id for e in of_type(ResponseEntry, journal.entries)), default=0)
        found = await self._culprits([part for part in others if part.entry.id >= accepted])
        if found and (answer := await self._answer_without(found)):
            return answer
        found += await self._culprits([part for part in others if part.entry.id < accepted])
        return await self._answer_without(found) or await self._answer_with_less(found)

    def _parts(self) -> tuple[list[HistoryPart], list[HistoryPart]]:
        """The messages that this turn is to answer, and all the rest."""
        ours = {entry.id for entry in self.journal.this_turn()}
        own: list[HistoryPart] = []
        others: list[HistoryPart] = []
        for part in remaining_parts(self.journal.entries):
            is_own = part.entry.id in ours and part.span.kind in ("message", "joined")
            (own if is_own else others).append(part)
        return own, others

    async def _culprits(self, group: list[HistoryPart]) -> list[HistoryPart]:
        """The parts of the group that are refused when sent with only the turn's message."""
        keys = {part.key for part in group}
        if not group or not await self._refusal([p for p in self._parts()[1] if p.key not in keys]):
            return []
        if len(group) == 1 or len(self._verdicts) > _MAX_PROBES:
            return group
        half = len(group) // 2
        return await self._culprits(group[:half]) + await self._culprits(group[half:])

    async def _refuse_message(self, own: list[HistoryPart], reason: str) -> ModelAnswer:
        journal = self.journal
        await self.models.probe_harmless(self.prompt, journal)  # it may refuse everything by now
        if joined := [part for part in own if part.span.kind == "joined"]:
            self._leave_out(joined)
            steered = [n for e in of_type(SteeringEntry, journal.this_turn()) for n in e.joined]
            await journal.commit(tasks.release_joined, journal.task, steered)
            return await ask_past_refusals(self.models, self.prompt, journal, self.language)
        self._leave_out(own)
        await journal.flush()
        raise TaskFailed(_MESSAGE_REFUSED.reason(reason=reason) if own else Reason.verbatim(reason))

    async def _answer_with_less(self, culprits: list[HistoryPart]) -> ModelAnswer:
        """No one part is left to blame, as when there is too much: summarise, then drop parts."""
        models, prompt, journal = self.models, self.prompt, self.journal
        await models.probe_harmless(prompt, journal)
        self._leave_out(culprits, self._names(culprits))
        await journal.flush()
        shortened: list[str] = []
        for _ in range(_MAX_SHRINKS):
            if not await shrink(models, prompt, journal):
                break
            shortened = [_OLDER_HISTORY(self.language)]
            if answer := await self._answer_without([], shortened):
                return answer
        others = sorted(self._parts()[1], key=lambda part: part.span.kind != "remark")
        kept = len(others)
        while kept := kept // 2:
            if answer := await self._answer_without(others[:-kept], shortened):
                return answer
        answer = await models.ask(prompt, await self._trial(others))
        self._leave_out(others, shortened + self._names(others))
        return answer

    async def _answer_without(
        self, parts: list[HistoryPart], also: Sequence[str] = ()
    ) -> ModelAnswer | None:
        if self._verdicts.get(name := f"answer {self._digest(parts)}"):
            return None
        try:
            answer = await self.models.ask(self.prompt, await self._trial(parts))
        except RequestRefused as error:
            self._note(name, error.reason(self.language))
            return None
        self._leave_out(parts, [*also, *self._names(parts)])
        return answer

    async def _refusal(self, without: list[HistoryPart]) -> str:
        """Why a request without these parts is refused; "" if it is not."""
        if (name := self._digest(without)) not in self._verdicts:
            reason = ""
            try:
                await self.models.probe(self.prompt, await self._trial(without))
            except RequestRefused as error:
                reason = error.reason(self.language)
            self._note(name, reason)
        return self._verdicts[name]

    async def _trial(self, without: list[HistoryPart]) -> Journal:
        """The history for one call. What it lacks is stored, for the trace."""
        journal, trial = self.journal, TrialEntry([part.key for part in without])
        await journal.commit(journal.write, trial)
        return journal.with_entries(without_omitted([*journal.entries, trial]))

    def _digest(self, parts: list[HistoryPart]) -> str:
        keys = (self.journal.last_id, *sorted(part.key for part in parts))
        return hashlib.sha256(repr(keys).encode()).hexdigest()[:16]

    def _note(self, name: str, reason: str) -> None:
        self._verdicts[name] = reason
        self.journal.later(tasks.save, self.journal.task)

    def _names(self, parts: list[HistoryPart]) -> list[str]:
        spans = (part.span for part in parts)
        return [_NAMES[s.kind](self.language, who=s.who.replace("`", "'")) for s in spans]

    def _leave_out(self, parts: list[HistoryPart], names: Sequence[str] = ()) -> None:
        """Omit the parts from all later prompts. Tell the chat, once for the same names."""
        journal, task = self.journal, self.journal.task
        what = ", ".join(name + (f" ×{n}" if n > 1 else "") for name, n in Counter(names).items())
        if what and all(
            entry.told != what for entry in of_type(OmissionEntry, journal.this_turn())
        ):
            text = _GOES_ON(self.language, who=self.prompt.agent.label, what=what)
            journal.later(outbox.add, Post(task.origin.address, text), task)
        if parts or what:
            journal.add(OmissionEntry([part.key for part in parts], what))
