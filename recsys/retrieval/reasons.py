"""Why each item is in a list: which source proposed it, and which events its score rests on."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from recsys.blend.scoring import Scoring
from recsys.data.queries import Queries
from recsys.sources.ranking import Ranking

EVENTS, MAX_TRIED, TRIED_AT_ONCE = 3, 96, 32
MIN_FALL = 1e-4


def proposers(proposals: list[dict[str, Ranking]]) -> dict[int, str]:
    """Return, for each item proposed for one query, the source that ranked it highest."""
    best: dict[int, tuple[int, str]] = {}
    for name, ranking in (pair for rankings in proposals for pair in rankings.items()):
        for rank, item in enumerate(ranking.items[0].tolist()):
            if item not in best or rank < best[item][0]:
                best[item] = rank, name
    return {item: name for item, (_, name) in best.items()}


def weightiest_events(
    score: Callable[[Queries], Scoring], query: Queries, items: np.ndarray
) -> list[list[int]]:
    """Return, for each of [k] items, those of the history without which it would score least.

    The query is scored again without each, so this holds for any tower, source and blend. Of a long
    history, only the listed items themselves and the latest others are tried.
    """
    latest = np.array(list(dict.fromkeys(query.histories.items[::-1].tolist())), dtype=int)
    tried = latest[np.argsort(~np.isin(latest, items), kind="stable")][:MAX_TRIED]
    if len(tried) <= 1 or not len(items):
        return [tried.tolist() for _ in items]

    def without(left_out: np.ndarray) -> np.ndarray:
        copies = query.take(np.zeros(len(left_out), dtype=int))
        histories = copies.histories.where(
            copies.histories.items != left_out[copies.histories.owners]
        )
        return score(replace(copies, histories=histories)).at(np.tile(items, (len(left_out), 1)))

    blocks = np.array_split(np.append(-1, tried), 1 + len(tried) // TRIED_AT_ONCE)
    scores = np.vstack([without(block) for block in blocks])
    falls = (scores[0] - scores[1:]).T
    order = np.argsort(-falls, kind="stable")[:, :EVENTS]
    return [
        tried[best[own[best] > MIN_FALL]].tolist() for own, best in zip(falls, order, strict=True)
    ]
