"""Rules as they bear on a catalogue: which items may come, how boosted, and how many alike."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recsys.blend.conditions import Matcher
from recsys.blend.rules import Rules
from recsys.blend.scoring import Scoring
from recsys.common.errors import QueryError
from recsys.data.facets import Facet
from recsys.data.serving_data import ServingData
from recsys.sources.ranking import Allowed, Ranking

MAX_TIERS = 32


@dataclass
class Policy:
    """Many requests share one, as making it takes some passes over the catalogue."""

    data: ServingData
    allowed: Allowed
    tiers: list[tuple[float, Allowed]]
    """The allowed items, divided by the factor that the boosts put on their odds."""
    caps: list[tuple[Facet, int]]
    new_share: float
    unknown_values: dict[str, list[str]]

    @classmethod
    def of(cls, rules: Rules, data: ServingData, allowed: Allowed, now: float) -> Policy:
        """Apply the rules to the allowed items, at `now` in Unix seconds."""
        matcher = Matcher(data.facets, now)
        allowed = matcher.narrowed(allowed, rules.where).without(
            data.items.positions_of(rules.deny)
        )
        masks = {1.0: allowed.mask}
        for boost in rules.boost:
            chosen = allowed
            if boost.items is not None:
                chosen = allowed.among(data.items.positions_of(boost.items))
            masks = _divided(masks, matcher.narrowed(chosen, boost.where).mask, boost.by)
        tiers = [(factor, Allowed(of)) for factor, of in masks.items() if rules.boost]
        caps = [(matcher.capped(name), most) for name, most in rules.max_per.items() if most]
        share = rules.new_items or 0
        return cls(data, allowed, tiers or [(1, allowed)], caps, share, matcher.unknown_values)

    def ranked(self, scoring: Scoring, k: int, barred: np.ndarray | None = None) -> Ranking:
        """Return at least the best k by boosted score, less the `barred` items, before any cap."""
        rankings = []
        for factor, allowed in self.tiers:
            allowed = allowed if barred is None else allowed.without(barred)
            found = scoring.ranked(allowed, k, with_spares=bool(self.caps))
            scores = found.scores if factor == 1 else scoring.raised(found.scores, factor)
            rankings.append(Ranking(found.items, scores))
        width = max(ranking.items.shape[1] for ranking in rankings)
        return Ranking.merge(rankings, width) if len(rankings) > 1 else rankings[0]

    @cached_property
    def new_items(self) -> np.ndarray:
        """The allowed items that have no event yet."""
        return np.flatnonzero(self.allowed.mask & self.data.is_new)


def _divided(
    masks: dict[float, np.ndarray], chosen: np.ndarray, by: float
) -> dict[float, np.ndarray]:
    divided: dict[float, np.ndarray] = {}
    for factor, mask in masks.items():
        for raised, part in ((factor, mask & ~chosen), (factor * by, mask & chosen)):
            if part.any():
                raised = min(max(raised, 1e-24), 1e24)
                divided[raised] = part | divided[raised] if raised in divided else part
    if len(divided) > MAX_TIERS:
        raise QueryError(f"The boosts overlap in more than {MAX_TIERS} ways. Use fewer of them.")
    return divided
