"""Finds exchanges, newest first. The index proposes them, and their messages confirm it."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import islice, product
from operator import or_
from typing import NamedTuple

from crewgate.terms import folded, needles_of, strict_terms_of, words_of
from store import chat_titles
from store import search_index as index
from store.search_index import ANY, PROMPT_SECONDS, WORKED, Said
from store.sql import LAST_ID, Tx
from store.visibility import Visible

_BLOCKS_AT_ONCE = 16
_CHECKED_AT_ONCE = 64
_MAX_TERMS = 24  # looked up in the index; the check of the messages uses all
_EXCERPT, _LEAD = 200, 24
_PART_OF_A_WORD = re.compile(r"[!-~]*$")  # an excerpt starts with a whole one


@dataclass(frozen=True, kw_only=True)
class Search:
    words: str = ""
    sender: str = ""  # an id, or words of a name
    chat: str = ""  # a room, a chat with its topics, or a chat's bare id or title
    agent: str = ""
    since: float | None = None
    until: float | None = None
    worked: bool = False  # only what set something to work

    def covers(self, said: Said) -> bool:
        return (self.since or 0) <= said.at and (self.until is None or said.at < self.until)


class Match(NamedTuple):
    id: int  # of the exchange
    request: str
    message: Said  # the one that fits best, cut to an excerpt


Clauses = list[list[str]]  # one term of each is needed


def find(tx: Tx, search: Search, sees: Visible, before: int, most: int) -> list[Match]:
    labels, needles = _labels(tx, search, sees), needles_of(search.words)
    terms, indexed = strict_terms_of(search.words), index.indexed_until(tx)
    pairs = "".join(term for term in terms if len(term) == 2 and not term.isascii())
    looked_up = [term for term in terms if terms[term] == 1 or term not in pairs][:_MAX_TERMS]
    clauses = [*labels, *([term] for term in looked_up)]
    ids = _candidates(tx, search, sees, clauses, indexed, before)

    def fits(rows: list[Said], work: set[str]) -> bool:
        first, has = rows[0], work.union(*map(index.labels_of, rows))
        if not (sees.shows(first.room, first.id) and all(map(has.intersection, labels))):
            return False
        if not any(map(search.covers, rows)):
            return False
        said = folded("\n".join(map(index.searchable, rows))) if needles else ""
        if not all(needle in said for needle in needles):
            return False
        return rows[-1].id <= indexed or terms.keys() <= strict_terms_of(said).keys()

    found: list[Match] = []
    while len(found) < most and (some := list(islice(ids, _CHECKED_AT_ONCE))):
        exchanges = index.exchanges(tx, some)
        work = index.work_terms(tx, (rows[0].request for rows in exchanges.values()))
        for each in some:
            if (
                len(found) < most
                and (rows := exchanges.get(each))
                and fits(rows, work[rows[0].request])
            ):
                found.append(
                    Match(each, rows[0].request, _best([*filter(search.covers, rows)], needles))
                )
    return found


def _labels(tx: Tx, search: Search, sees: Visible) -> Clauses:
    clauses = [[WORKED if search.worked else ANY]]
    if sender := search.sender.strip():
        by_id = f"sender:{sender}"
        clauses += [[by_id, f"name:{word}"] for word in words_of(sender)] or [[by_id]]
    if chat := search.chat.strip():
        titled = (f"chat:{each}" for each in chat_titles.chats_called(tx, sees, chat))
        clauses.append([f"room:{chat}", f"chat:{chat}", f"id:{chat}", *titled])
    if search.agent:
        clauses.append([f"agent:{search.agent}"])
    return clauses


def _candidates(
    tx: Tx, search: Search, sees: Visible, clauses: Clauses, indexed: int, before: int
) -> Iterator[int]:
    """Those that the index gives, and all that have a message which it does not hold yet."""
    last = index.last_message(tx)
    low = _first_id_from(tx, search.since - PROMPT_SECONDS) if search.since else 0
    high = min(before, last + 1 if search.until is None else _first_id_from(tx, search.until))
    recent: dict[int, int] = defaultdict(int)
    for each in index.firsts_of(tx, index.between(tx, indexed, last, LAST_ID)).values():
        recent[each.id // index.BLOCK] |= 1 << each.id % index.BLOCK
    firsts = {f"chat:{each}": sees.start_in(each).message for each in sees.chats}
    firsts |= {f"room:{each}": sees.start_in(each).message for each in sees.rooms}
    blocks = iter(range(min(before, last) // index.BLOCK, -1, -1))
    while some := list(islice(blocks, _BLOCKS_AT_ONCE)):
        found = {block: _below(high - block * index.BLOCK) for block in some}
        if search.since:  # what began before it counts only if it went on
            going_on = index.bitmaps(tx, some, [term := index.going_on(search.since)])
            for block in some:
                found[block] &= ~_below(low - block * index.BLOCK) | going_on[block].get(term, 0)
        _narrow(tx, found, clauses)
        if not sees.everything:  # a member's many chats are looked up only where the rest is found
            _narrow_to_chats(tx, found, firsts)
        for block in some:
            bits = found[block] | recent[block] & _below(before - block * index.BLOCK)
            yield from (block * index.BLOCK + place for place in index.places_of(bits))


def _narrow(tx: Tx, found: dict[int, int], clauses: Clauses) -> None:
    if clauses and (blocks := [block for block, bits in found.items() if bits]):
        stored = index.bitmaps(tx, blocks, {term for each in clauses for term in each})
        for block, clause in product(blocks, clauses):
            found[block] &= reduce(or_, (stored[block].get(term, 0) for term in clause), 0)


def _narrow_to_chats(tx: Tx, found: dict[int, int], firsts: dict[str, int]) -> None:
    """`firsts` gives, by each chat's term, the first message that counts."""
    if not (blocks := [block for block, bits in found.items() if bits]):
        return
    low, high = min(blocks) * index.BLOCK, (max(blocks) + 1) * index.BLOCK
    union = index.any_of(tx, blocks, (term for term, first in firsts.items() if first <= low))
    if partly := [term for term, first in firsts.items() if low < first < high]:
        for block, stored in index.bitmaps(tx, blocks, partly).items():
            for term, bits in stored.items():
                union[block] |= bits & ~_below(firsts[term] - block * index.BLOCK)
    for block in blocks:
        found[block] &= union[block]


def _below(place: int) -> int:
    return (1 << max(0, min(place, index.BLOCK))) - 1


def _first_id_from(tx: Tx, at: float) -> int:
    """Messages below this id are earlier. Ids rise with time, so it is found by halving."""
    low, high = 0, index.last_message(tx) + 1
    while low < high:
        middle = (low + high) // 2
        following = index.between(tx, middle - 1, LAST_ID, 1)
        low, high = (middle + 1, high) if following and following[0].at < at else (low, middle)
    return low


def _best(rows: list[Said], needles: list[str]) -> Said:
    best = max(rows, key=lambda row: sum(each in folded(index.searchable(row)) for each in needles))
    text = " ".join(best.text.split())
    place = min((at for each in needles if (at := folded(text).find(each)) >= 0), default=0)
    start = max(0, place - _LEAD)
    start -= len(_PART_OF_A_WORD.findall(text[max(0, start - _LEAD) : start])[0])
    cut = "…" * bool(start) + text[start : start + _EXCERPT] + "…" * (len(text) > start + _EXCERPT)
    return best._replace(text=cut)
