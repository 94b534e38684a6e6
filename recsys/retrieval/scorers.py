"""Choosing what scores a query: the blend, the tower, a user's type, or popularity."""

from functools import cached_property

import numpy as np

from recsys.blend.blend import Blend
from recsys.blend.scoring import Raise, Scoring, raised_cosines, raised_counts, raised_logits
from recsys.data.histories import Histories
from recsys.data.queries import Queries
from recsys.data.trends import trend_inputs
from recsys.releases.release import Release
from recsys.sources.base import TOWER, Scorer, Scores
from recsys.sources.popular import SharedScores, Trending
from recsys.sources.ranking import excluded_items
from recsys.sources.tower import Search, TowerScores, VectorIndex

MODEL, GROUPS, POPULAR, SIMILAR, TOGETHER = "model", "groups", "popular", "similar", "together"


class Scorers:
    """The loaded tower and sources of a release."""

    def __init__(self, release: Release, index: VectorIndex | None) -> None:
        self._release, self._data = release, release.data
        self._search = Search(release.encoder, release.item_vectors, index)

    def answerers(self, queries: Queries) -> np.ndarray:
        """Return [Q] what answers each user's query, as `Recommendation.source` names it."""
        names = np.where(queries.are_blank, POPULAR, MODEL)
        if types := self._release.encoder.types:
            names[(queries.histories.lengths == 0) & types.suit(queries.profiles)] = GROUPS
        return names

    def scoring(self, answerer: str, queries: Queries, denied: Histories | None = None) -> Scoring:
        """Score a block of queries. For `similar` and `together`, a history is the given items."""
        release, histories = self._release, queries.histories
        blend: Blend | None = None
        raised: Raise = raised_cosines
        if answerer == POPULAR:
            scores, raised = {"popularity": self._popular}, raised_counts
        elif answerer == GROUPS:
            scores, raised = {GROUPS: self._by_type(queries)}, raised_logits
        elif answerer == SIMILAR:
            vectors = release.item_vectors[histories.items]
            vectors[:, -1] = 0
            scores = {TOWER: TowerScores.of(self._search, vectors)}
        else:
            blend = (answerer == TOGETHER and release.basket_blend) or release.blend
            scores = self.by_source(queries) if blend else {TOWER: self._search.scores(queries)}
        if blend:
            raised = raised_logits if blend.weights else raised_counts
        excluded = self.excluded(answerer, histories, denied)
        return Scoring(scores, blend, raised, self._data, histories, excluded)

    def excluded(
        self, answerer: str, histories: Histories, denied: Histories | None = None
    ) -> Histories:
        """Return what each query may not get. The items that it asks about are never its answer."""
        repeats = self._data.traits.repeats and answerer not in (SIMILAR, TOGETHER)
        return excluded_items(histories, repeats, denied)

    def by_source(self, queries: Queries) -> dict[str, Scores]:
        """Return the scores of the tower, and of every other source."""
        others = {name: score(queries) for name, score in self._sources.items()}
        return {TOWER: self._search.scores(queries), **others}

    @cached_property
    def _sources(self) -> dict[str, Scorer]:
        sources = self._release.sources.items()
        return {name: fitted.source.load(fitted.arrays, self._data) for name, fitted in sources}

    @cached_property
    def _popular(self) -> Scores:
        """Counts at the speed that the trending source was tuned to, if it is blended."""
        release = self._release
        sources = [fitted.source for fitted in release.sources.values() if release.blend]
        tuned = [source.counts(self._data) for source in sources if isinstance(source, Trending)]
        scores = SharedScores.of([*tuned, self._data.popularity][0], [])
        scores.floor = -np.inf
        return scores

    def _by_type(self, queries: Queries) -> Scores:
        """Items of the types nearest to each user's, and within a type the popular ones."""
        types = self._release.encoder.types
        assert types
        items, popularity = self._item_types
        scores = Scores(
            np.arange(len(items)), types.of("users", queries.profiles) @ items.T + popularity
        )
        scores.floor = -np.inf
        return scores

    @cached_property
    def _item_types(self) -> tuple[np.ndarray, np.ndarray]:
        data, types = self._data, self._release.encoder.types
        assert types
        # As in the towers, recent counts have a say only where the model was judged on the future.
        counts = data.recent if data.traits.cutoffs else data.recent[:, -1:]
        popularity = types.config.popularity * trend_inputs(counts).mean(axis=1)
        return types.of("items", data.items.features), popularity
