"""Tells a person when the model would not take the pictures that they sent."""

from agents.journal import Journal
from crewgate.phrases import Language, Phrase
from store import outbox
from store.journal_entries import ResultEntry, TextEntry
from store.outbox import Post
from store.tasks import TurnPayload

_UNSEEN = Phrase(
    "{who}'s model did not accept your pictures or scanned pages, so it answers without them.",
    "{who} 的模型不接受你的图片或扫描页，回复时看不到这些内容。",
)


def tell_of_unseen_pictures(journal: Journal, who: str, language: Language) -> None:
    task, turn = journal.task, journal.this_turn()
    sent = (e for e in turn if isinstance(e, TextEntry) and not isinstance(e, ResultEntry))
    if TurnPayload.of(task).speaks and any(entry.images for entry in sent):
        journal.later(outbox.add, Post(task.origin.address, _UNSEEN(language, who=who)), task)
