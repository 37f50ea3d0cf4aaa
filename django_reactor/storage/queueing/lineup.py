"""Who goes next in a queue: the highest priority, and within it the keys in turn."""

import math
from collections import Counter
from collections.abc import Callable, Collection
from functools import partial

from django_reactor.notifiers.base import TrackTurns
from django_reactor.storage.queueing import tracks
from django_reactor.storage.queueing.tracks import LEVEL, Candidate

#: One look goes no further round the keys than this many reads take it. The next goes on.
_MOST_READS = 8

_Read = Callable[[int, int, int], list[Candidate]]


def choose(
    queue: str,
    limit: int,
    turns: TrackTurns,
    *,
    suspects: bool = False,
    without: Collection[int] = (),
    among: tuple[Collection[str], int] | None = None,
) -> list[Candidate]:
    """The next, in order, and their turns count as taken.

    `among` is the only reactors to choose, and how far down the queue to look for them.
    """
    reactors, length = among or (None, limit)
    read = partial(tracks.read, queue, suspects=suspects, without=without)
    candidates, reached = read(tracks.SUSPECTS, tracks.END, length), None
    if len(candidates) == length and (level := candidates[-1].track // LEVEL):
        # The levels before the last are here whole. This one may have more keys than were read.
        ring, reached = _ring(read, level, turns.last(level), length)
        spread = [x for x in candidates if x.track // LEVEL < level] + ring
        # If others have taken it meanwhile, a short answer would say that nothing else is due.
        candidates = spread if len(spread) >= length else candidates
    chosen = _dealt([x for x in candidates if reactors is None or x.reactor in reactors], turns)[
        :limit
    ]
    if chosen:
        turns.note(chosen[-1].track // LEVEL, chosen[-1].track)
    # With keys still to come, a second round among those that were read does not count.
    if reached and (len(chosen) < limit or _repeats_its_last(chosen)):
        turns.note(reached // LEVEL, reached)
    return chosen


def _ring(read: _Read, level: int, last: int, length: int) -> tuple[list[Candidate], int | None]:
    """The first on each track from the one after `last`, and where it stopped, if short of it."""
    start, end = level * LEVEL, (level + 1) * LEVEL
    middle = max(start, last + 1)
    found: list[Candidate] = []
    reads = long_tracks = 0
    for low, high in ((middle, end), (start, middle)):
        while low < high:
            if reads == _MOST_READS:
                return found, found[-1].track
            # Beside so many long tracks, this one's share can be no larger.
            share = math.ceil(length / (long_tracks + 1))
            candidates = read(low, high, share)
            if len(candidates) < share:
                found += candidates
                break
            reads, cut_short = reads + 1, candidates[-1].track
            if len({x.track for x in found + candidates}) >= length:
                return found + candidates, cut_short
            if candidates[0].track == cut_short:
                found, low, long_tracks = found + candidates, cut_short + 1, long_tracks + 1
            else:
                found, low = found + [x for x in candidates if x.track != cut_short], cut_short
    return found, None


def _dealt(candidates: list[Candidate], turns: TrackTurns) -> list[Candidate]:
    """Level by level, one from each track and then round again."""
    seen: Counter[int] = Counter()

    def place(candidate: Candidate) -> tuple[int, int, bool, int]:
        level = candidate.track // LEVEL
        seen[candidate.track] += 1
        return level, seen[candidate.track], candidate.track <= turns.last(level), candidate.track

    return sorted(candidates, key=place)


def _repeats_its_last(chosen: list[Candidate]) -> bool:
    return any(x.track == chosen[-1].track for x in chosen[:-1])
