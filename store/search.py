"""Finds exchanges, newest first. The index proposes them, and their messages confirm it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import islice
from operator import and_, or_
from typing import NamedTuple

from crewgate.terms import folded, needles_of, strict_terms_of, words_of
from store import search_index as index
from store.search_index import ANY, BLOCK, WORKED, Said
from store.sql import LAST_ID, Tx
from store.visibility import Visible

_BLOCKS_AT_ONCE = 16
_CHECKED_AT_ONCE = 64
_MAX_TERMS = 24  # looked up in the index; the check of the messages uses all
_EXCERPT, _LEAD = 200, 24


@dataclass(frozen=True, kw_only=True)
class Search:
    words: str = ""
    sender: str = ""  # an id, or words of a name
    chat: str = ""  # a room, a chat with its topics, or a chat's bare id
    agent: str = ""
    since: float | None = None
    until: float | None = None
    worked: bool = False  # only what set something to work


class Match(NamedTuple):
    id: int  # of the exchange
    request: str
    message: Said  # the one that fits best, cut to an excerpt


Clauses = list[list[str]]  # one term of each is needed


def find(tx: Tx, search: Search, sees: Visible, before: int, most: int) -> list[Match]:
    labels, needles = _labels(search, sees), needles_of(search.words)
    terms, indexed = strict_terms_of(search.words), index.indexed_until(tx)
    looked_up = sorted(terms, key=lambda term: -terms[term])[:_MAX_TERMS]
    ids = _candidates(tx, search, [*labels, *([term] for term in looked_up)], indexed, before)

    def fits(rows: list[Said], work: set[str]) -> bool:
        first, has = rows[0], work.union(*map(index.labels_of, rows))
        if not (first.room in sees and all(has.intersection(each) for each in labels)):
            return False
        if first.at < (search.since or 0) or (
            search.until is not None and first.at >= search.until
        ):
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
                found.append(Match(each, rows[0].request, _best(rows, needles)))
    return found


def _labels(search: Search, sees: Visible) -> Clauses:
    clauses = [[WORKED if search.worked else ANY]]
    if sender := search.sender.strip():
        by_id = f"sender:{sender}"
        clauses += [[by_id, f"name:{word}"] for word in words_of(sender)] or [[by_id]]
    if chat := search.chat.strip():
        clauses.append([f"room:{chat}", f"chat:{chat}", f"id:{chat}"])
    if search.agent:
        clauses.append([f"agent:{search.agent}"])
    if not sees.everything:
        clauses.append([*(f"chat:{c}" for c in sees.chats), *(f"room:{r}" for r in sees.rooms)])
    return clauses


def _candidates(
    tx: Tx, search: Search, clauses: Clauses, indexed: int, before: int
) -> Iterator[int]:
    """Those that the index gives, and all that have a message which it does not hold yet."""
    last = index.last_message(tx)
    low = 0 if search.since is None else _first_id_from(tx, search.since)
    high = min(before, last + 1 if search.until is None else _first_id_from(tx, search.until))
    recent: dict[int, int] = {}
    for each in index.first_ids(tx, index.between(tx, indexed, last, LAST_ID)).values():
        recent[each // BLOCK] = recent.get(each // BLOCK, 0) | 1 << each % BLOCK
    blocks = iter(range(min(before, last) // BLOCK, -1, -1))
    while some := list(islice(blocks, _BLOCKS_AT_ONCE)):
        wanted = [block for block in some if low // BLOCK <= block <= high // BLOCK]
        stored = index.bitmaps(tx, wanted, {term for each in clauses for term in each})
        for block in some:
            start, has = block * BLOCK, stored[block]
            bits = reduce(and_, (reduce(or_, (has.get(t, 0) for t in c), 0) for c in clauses))
            bits &= _below(high - start) & ~_below(low - start)
            bits |= recent.get(block, 0) & _below(before - start)
            yield from (start + place for place in index.places_of(bits))


def _below(place: int) -> int:
    return (1 << max(0, min(place, BLOCK))) - 1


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
    cut = "…" * bool(start) + text[start : start + _EXCERPT] + "…" * (len(text) > start + _EXCERPT)
    return best._replace(text=cut)
