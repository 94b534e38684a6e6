"""Filling a page place by place: past earlier pages, under the caps, with places for new items."""

import zlib
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from itertools import chain

import numpy as np

from recsys.blend.policy import Policy
from recsys.blend.scoring import Scoring
from recsys.sources.ranking import Ranking

DEEP = 512
"""Past this depth, barring what the caps rule out is cheaper than going through it."""
NEW_CANDIDATES = 1024
"""Of more new items than this, each query considers a sample of its own."""
Scored = Iterator[tuple[int, float]]
Rescore = Callable[[int], Scoring]
"""Gives the scoring of one of a block's queries alone."""


def pages(
    scoring: Scoring, rescore: Rescore, policy: Policy, k: int, shown: Collection[int] = ()
) -> tuple[Ranking, np.ndarray]:
    """Return each query's k items after those `shown`, and [Q, k] which were placed as new.

    Earlier pages are ranked again and passed over. So pages add up to one long list, and an item
    that has risen since is neither repeated nor skipped.
    """
    ranking = policy.ranked(scoring, len(shown) + k)
    is_placed = np.zeros((len(ranking.items), k), dtype=bool)
    if not (shown or policy.caps or policy.new_share):
        return ranking, is_placed
    result = Ranking.empty(len(ranking.items), k)
    # The share is rounded to the nearest place, so 0.1 takes the 5th, the 15th and so on.
    is_reserved = np.diff(
        np.floor(policy.new_share * np.arange(len(shown), len(shown) + k + 1) + 0.5)
    )
    for row in range(len(ranking.items)):
        page = _Page(policy, shown)
        best = page.best(ranking, row, len(shown) + k, rescore)
        new = _new_items(scoring, row, policy)
        for wants_new in is_reserved.tolist():
            if not page.add(chain(new, best) if wants_new else best):
                break
        is_placed[row, : len(page.items)] = np.isnan(page.scores)
        scores = _falling(page.scores, ranking.scores[row, 0])
        result.items[row, : len(scores)], result.scores[row, : len(scores)] = page.items, scores
    return result, is_placed


class _Page:
    """One list, and how much of each cap it has used."""

    def __init__(self, policy: Policy, shown: Collection[int]) -> None:
        self._policy, self._taken = policy, set(shown)
        self._caps = [(facet, most, Counter[int](), set[int]()) for facet, most in policy.caps]
        """Each with the uses of its labels, and those that are used up."""
        self.items: list[int] = []
        self.scores: list[float] = []

    def add(self, offered: Scored) -> bool:
        """Take the first offered item that there is room for, and tell whether there was one."""
        for item, score in offered:
            if item not in self._taken and self._has_room(item):
                for facet, most, uses, full in self._caps:
                    for code in facet.codes_of(item):
                        uses[code] += 1
                        if uses[code] == most:
                            full.add(code)
                self._taken.add(item)
                self.items.append(item)
                self.scores.append(score)
                return True
        return False

    def _has_room(self, item: int) -> bool:
        # A generator here would double the time of a page.
        for facet, _, _, full in self._caps:
            if full and not full.isdisjoint(facet.codes_of(item)):
                return False
        return True

    def best(self, ranking: Ranking, row: int, depth: int, rescore: Rescore) -> Scored:
        """Yield the query's ranking, and then ever deeper ones."""
        alone = None
        while True:
            count = int(np.count_nonzero(ranking.items[row] >= 0))
            items, scores = ranking.items[row, :count], ranking.scores[row, :count]
            yield from zip(items.tolist(), scores.tolist(), strict=True)
            if count < depth:
                return
            alone, depth, row = alone or rescore(row), max(4 * depth, 256), 0
            ranking = self._policy.ranked(alone, depth, self._barred() if depth > DEEP else None)

    def _barred(self) -> np.ndarray:
        barred = [np.fromiter(self._taken, dtype=int)]
        barred += [facet.between(code, code) for facet, *_, full in self._caps for code in full]
        return np.concatenate(barred)


def _new_items(scoring: Scoring, row: int, policy: Policy) -> Scored:
    """Yield new items as drawn from the tower's softmax, so that users share them out.

    The draw is fixed by the history. Their scores are NaN.
    """
    if not len(items := policy.new_items):
        return
    history, excluded = (
        each.take(np.array([row])) for each in (scoring.histories, scoring.excluded)
    )
    rng = np.random.default_rng(zlib.crc32(history.items.astype(np.int64).tobytes()))
    if len(items) > NEW_CANDIDATES:
        items = rng.choice(items, NEW_CANDIDATES, replace=False)
    keys = scoring.affinities(row, items) + rng.gumbel(size=len(items))
    items = items[np.argsort(-keys)]
    for item in items[~np.isin(items, excluded.items)].tolist():
        yield item, np.nan


def _falling(scores: list[float], best: float) -> np.ndarray:
    """Scores that never rise. A new item's is just below the one before it."""
    first = np.nanmax([best, *scores[:1]])
    falling = np.fmin.accumulate(np.array([first, *scores], dtype=np.float32))
    for place in np.flatnonzero(np.isnan(scores)):
        falling[place + 1] = np.nextafter(falling[place], np.float32(-np.inf))
    return np.minimum.accumulate(falling)[1:]
