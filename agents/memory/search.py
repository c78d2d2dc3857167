"""Finds notes and passages by their terms. Rare terms count for more, and newer wins a tie."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice, pairwise
from pathlib import Path

from agents.memory import files
from agents.memory.notes import NOTE, indexed_terms
from crewgate.terms import folded, query_terms
from store import notes
from store.sql import Tx

MAX_HITS = 8
PER_TERM = 500  # a term in more notes than this is common, and only its latest are read
_MAX_PAIRS = 3
_CANDIDATES = 40
_EXCERPT = 600


@dataclass(frozen=True, slots=True)
class Hit:
    reference: str
    text: str
    at: float | None = None


def search(tx: Tx, spaces: tuple[str, ...], paths: Mapping[str, Path], query: str) -> list[Hit]:
    """A query without words gives the latest notes. It reads files, so run it on a thread."""
    if not (wanted := query_terms(query)):
        rows = (row for space in spaces for row in notes.latest(tx, space, MAX_HITS))
        return [Hit(NOTE + row.key, _excerpt(row.text, ()), row.at) for row in rows][:MAX_HITS]
    counts: Counter[str] = Counter()
    found = [each for space in spaces for each in _in_space(tx, space, wanted, counts)]
    for reference, path in paths.items():
        for passage in reversed(files.passages_of(path)):
            if matched := passage.terms.intersection(wanted):
                counts.update(matched)
                found.append((Hit(reference, passage.text), matched))
    weights = {term: _term_score(weight, counts[term]) for term, weight in wanted.items()}
    found.sort(key=lambda each: -math.fsum(weights[term] for term in each[1]))
    return [
        Hit(hit.reference, _excerpt(hit.text, sorted(matched, key=lambda t: -weights[t])), hit.at)
        for hit, matched in found[:MAX_HITS]
    ]


def _term_score(weight: float, count: int) -> float:
    return weight / math.log2(2 + count)


def _in_space(
    tx: Tx, space: str, wanted: dict[str, float], counts: Counter[str]
) -> Iterator[tuple[Hit, Collection[str]]]:
    holders = {term: set(notes.holding(tx, space, term, PER_TERM)) for term in wanted}
    counts.update({term: len(ids) for term, ids in holders.items()})
    # Common words may yet be rare together, in a note too old to be among the latest of either.
    common = [term for term in wanted if wanted[term] == 1 and len(holders[term]) == PER_TERM]
    for first, second in islice(pairwise(common), _MAX_PAIRS):
        both = notes.holding_both(tx, space, first, second, _CANDIDATES)
        holders[first].update(both)
        holders[second].update(both)
    scores: defaultdict[int, float] = defaultdict(float)
    for term, ids in holders.items():
        score = _term_score(wanted[term], len(ids))
        for note in ids:
            scores[note] += score
    best = sorted(scores, key=lambda note: (-scores[note], -note))[:_CANDIDATES]
    for note in sorted(best, reverse=True):
        if row := notes.by_id(tx, space, note):
            yield Hit(NOTE + row.key, row.text, row.at), indexed_terms(row.text).keys() & wanted


def _excerpt(text: str, terms: Collection[str]) -> str:
    if len(text) <= _EXCERPT:
        return text
    at = folded(text).find(next(iter(terms), ""))
    start = max(0, at - _EXCERPT // 3)
    end = start + _EXCERPT
    return ("…" if start else "") + text[start:end] + ("…" if end < len(text) else "")
