"""Puts steps in one order that ids dictate and clocks only refine. All edges then point forward in it."""

import heapq
from collections.abc import Sequence

from otel_paef.model.step import Step


def order_steps(in_time: Sequence[Step], constraints: Sequence[tuple[Step, Step]]) -> list[Step]:
    """Sorts the steps by their constraints, and then by time.

    Each constraint is (before, after). Where they contradict each other, the earliest step goes first.
    """
    rank = {step: index for index, step in enumerate(in_time)}
    for before, after in constraints:
        if rank[before] > rank[after]:
            return _sort_topologically(in_time, {(rank[a], rank[b]) for a, b in constraints if a is not b})
    return list(in_time)


def _sort_topologically(in_time: Sequence[Step], pairs: set[tuple[int, int]]) -> list[Step]:
    followers: list[list[int]] = [[] for _ in in_time]
    blockers = [0] * len(in_time)
    for before, after in pairs:
        followers[before].append(after)
        blockers[after] += 1
    ready = [index for index, count in enumerate(blockers) if not count]
    placed: dict[int, Step] = {}
    earliest = 0
    while len(placed) < len(in_time):
        while earliest in placed:
            earliest += 1
        index = heapq.heappop(ready) if ready else earliest
        placed[index] = in_time[index]
        for follower in followers[index]:
            blockers[follower] -= 1
            if not blockers[follower] and follower not in placed:
                heapq.heappush(ready, follower)
    return list(placed.values())
