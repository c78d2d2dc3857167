"""Carries the steady clock over restarts and between nodes, and notes the wall clock's jumps."""

from typing import NamedTuple

from store import kv, leases
from store.sql import Tx
from store.steady_clock import TOLERANCE


class _Reading(NamedTuple):
    steady: float
    wall: float


_CLOCK = kv.Namespace("clock", _Reading)
_JUMPS = kv.Namespace("clock jumps", float)  # by steady time: how far the clock was set forward


def resume(tx: Tx) -> float:
    """The steady time at a start. If the clock was set back since the last reading, none passed."""
    wall = shared_wall(tx)
    if (last := _CLOCK.get(tx, "reading")) is None:
        return wall
    if wall < last.wall - TOLERANCE:
        _CLOCK.put(tx, "reading", _Reading(last.steady, wall))
    return last.steady + max(wall - last.wall, 0)


def record(tx: Tx, jump: float) -> float:
    """Store a reading, and a jump if it was forward. Returns how far this node is behind the others."""
    tx.lock(_CLOCK.scope)
    last, wall = _CLOCK.get(tx, "reading"), shared_wall(tx)
    steady = max(tx.steady, last.steady) if last else tx.steady
    _CLOCK.put(tx, "reading", _Reading(steady, wall))
    if jump > 0:
        _JUMPS.put(tx, repr(steady), jump)
    return steady - tx.steady


def ago(tx: Tx, seconds: float) -> float:
    """What is dated before this is at least `seconds` old, even if the clock was set forward."""
    return tx.now - seconds - _skipped(tx, seconds)


def age(tx: Tx, date: float) -> float:
    """How old something with this date is. If the clock was set meanwhile, it may be older."""
    seconds = tx.now - date
    return max(seconds - _skipped(tx, seconds), 0)


def _skipped(tx: Tx, within: float) -> float:
    """How far the wall clock was set forward in the last so many seconds."""
    jumps = _JUMPS.all(tx).items()
    noted = sum(size for at, size in jumps if float(at) > tx.steady - within)
    return noted + max(tx.clock.unnoted_jump(), 0)


def shared_wall(tx: Tx) -> float:
    """The wall clock that is the same for every node."""
    return leases.now(tx) if tx.shared else tx.now
