"""The one way in which items are retrieved: for evaluation, batch jobs and the service alike."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from torch import Tensor

from recsys.blend.candidates import Candidates
from recsys.common.errors import UnknownItem
from recsys.common.labels import clean_label
from recsys.data.histories import Histories
from recsys.data.queries import Queries
from recsys.data.trends import trend_inputs
from recsys.models.inference import embed_users
from recsys.releases.edits import FORGOTTEN, add_items, forget_users, set_available
from recsys.releases.files import load_release
from recsys.releases.release import Release
from recsys.retrieval.indexes import Index, patched, serving_index
from recsys.retrieval.queries import allowed_items, build_queries, denied_items
from recsys.retrieval.requests import Recommendation, Request, feature_columns, parse_request
from recsys.sources.base import TOWER, Scorer, Scores, blocks_of
from recsys.sources.popular import Trending
from recsys.sources.ranking import Ranking, excluded_items, rank_all
from recsys.sources.tower import Search, TowerScores

if TYPE_CHECKING:
    import pyarrow as pa

ITEMS_AT_ONCE = 2**18
"""How many recommendations a batch job holds in memory."""


class Retriever:
    """Answers requests for items from one release.

    `Retriever.load()` opens a project's current release, `recommend` gives a user's best items and
    `similar` an item's nearest. A Retriever never changes: `with_items` and `without` return
    new ones.
    """

    def __init__(self, release: Release, index: Index | None = None) -> None:
        """With no index, every item is scored."""
        self.release, self.data, self.index = release, release.data, index
        self.item_vectors = torch.from_numpy(release.item_vectors).to(release.model.device)
        self._search = Search(release.model, self.item_vectors, index)

    @classmethod
    def load(cls, path: Path | str = ".") -> Self:
        """Open a release's folder, or the current release of a project or a store."""
        release = load_release(Path(path))
        indexed = release.whole.item_vectors
        index = patched(serving_index(release.folder, indexed), indexed, release.item_vectors)
        return cls(release, index)

    @property
    def name(self) -> str:
        """The release's number, or the name of its folder."""
        return self.release.folder.name

    def with_items(self, items: Mapping[Any, dict[str, Any]]) -> "Retriever":
        """A Retriever that also has these items, each given by its id and its features."""
        columns = feature_columns(self.data.items.features.fields, list(items.values()), "item")
        return self._edited(add_items(self.release, _labels(items), columns))

    def without(self, items: Iterable[Any] = (), users: Iterable[Any] = ()) -> "Retriever":
        """A Retriever that never returns these items, and knows nothing of these users."""
        withdrawn = self.data.items.find(_labels(items))
        gone = self.data.users.find(_labels(users))
        release = set_available(self.release, withdrawn[withdrawn >= 0], False)
        return self._edited(forget_users(release, gone[gone >= 0]))

    def recommend(self, user_id: object = None, k: int = 10, **options: Any) -> Recommendation:
        """The best k items. `options` are the other fields of `Request`."""
        return self.recommend_many([parse_request(user_id=user_id, k=k, **options)])[0]

    def recommend_many(self, requests: Sequence[Request]) -> list[Recommendation]:
        """As `recommend` for each, and much faster."""
        groups = defaultdict(list)
        for place, request in enumerate(requests):
            groups[request.k, repr((request.allow, request.where))].append(place)
        answers = {}
        for (k, _), places in groups.items():
            group = [requests[place] for place in places]
            queries, unknown = build_queries(self.data, group)
            denied = denied_items(self.data, group) if any(r.deny for r in group) else None
            allowed = allowed_items(self.data, group[0])
            ranking = self.rank(queries, min(k, len(allowed)), allowed, denied)
            answerers = self.answerers(queries).tolist()
            for row, place in enumerate(places):
                answers[place] = self._named(ranking, row)
                answers[place].source = answerers[row]
                answers[place].unknown_items = unknown[row]
        return [answers[place] for place in range(len(requests))]

    def recommend_all(self, k: int = 10) -> Iterator["pa.Table"]:
        """Arrow tables of `user_id, item_id, rank, score`, for every stored user."""
        import pyarrow as pa

        from recsys.retrieval.output import ranked_table

        k = min(parse_request(k=k).k, len(self.data.items))
        ids, items = self.data.users.ids, pa.array(self.data.items.ids, pa.string())
        users = np.flatnonzero([id_ != FORGOTTEN for id_ in ids])
        for block in np.array_split(users, -(-len(users) // max(1, ITEMS_AT_ONCE // k))):
            ranking = self.rank(self.data.queries(block), k)
            found = ranking.items >= 0
            lists = items.take(ranking.items[found]), ranking.scores[found]
            yield ranked_table([ids[user] for user in block.tolist()], found.sum(axis=1), *lists)

    def count_popular(self) -> int:
        """How many of the stored users get popular items, as nothing is known of them."""
        idle = np.flatnonzero(self.data.histories.lengths == 0)
        idle = idle[[self.data.users.ids[user] != FORGOTTEN for user in idle.tolist()]]
        return int((self.answerers(self.data.queries(idle)) == "popular").sum())

    def similar(self, item_id: object, k: int = 10, **filters: Any) -> Recommendation:
        """The k items with the highest cosine. `filters` are `allow`, `deny` and `where`."""
        request = parse_request(events=[item_id], k=k, **filters)
        [item] = self.data.items.find([str(request.events[0])])
        if item < 0:
            raise UnknownItem(f"The release has no item {item_id!r}.")
        vector = self.item_vectors[item : item + 1].clone()
        vector[:, -1] = 0
        request.deny = [*request.deny, self.data.items.ids[item]]
        allowed, denied = allowed_items(self.data, request), denied_items(self.data, [request])
        ranking = self._search.nearest(vector, denied, min(k, len(allowed)), allowed)
        return self._named(ranking, 0)

    def rank(
        self,
        queries: Queries,
        k: int,
        allowed: np.ndarray | None = None,
        denied: Histories | None = None,
        users: Tensor | None = None,
    ) -> Ranking:
        """Rank items for queries that are already arrays, as evaluation does.

        `allowed` is an [items] mask, and `users` spares the tower alone an `embed`.
        """
        allowed = self.data.recommendable() if allowed is None else allowed
        if blend := self.release.blend:
            blocks = self.candidates(queries, k, allowed, denied)
            ranking = Ranking.stack(blend.rank(block, k) for block in blocks)
        else:
            users = self.embed(queries) if users is None else users
            excluded = excluded_items(queries.histories, self.data.traits.repeats, denied)
            ranking = self._search.run(users, queries.histories, k, allowed, excluded)
        return self.with_fallbacks(ranking, queries, allowed, denied)

    def candidates(
        self, queries: Queries, k: int, allowed: np.ndarray, denied: Histories | None = None
    ) -> Iterator[Candidates]:
        """Yield what the sources propose, for one block of the queries after another."""
        for rows in blocks_of(len(queries), len(allowed), k):
            block = queries if len(rows) == len(queries) else queries.take(rows)
            barred = denied.take(rows) if denied else None
            excluded = excluded_items(block.histories, self.data.traits.repeats, barred)
            tower: Scores = TowerScores.of(self._search, self.embed(block), block.histories)
            scores = {TOWER: tower} | {name: score(block) for name, score in self._scorers.items()}
            yield Candidates.gather(scores, block.histories, self.data, k, allowed, excluded)

    def with_fallbacks(
        self,
        ranking: Ranking,
        queries: Queries,
        allowed: np.ndarray,
        denied: Histories | None = None,
    ) -> Ranking:
        """Replace the lists of the users of whom nothing, or only a type, is known."""
        answerers, k = self.answerers(queries), ranking.items.shape[1]
        for name in set(answerers.tolist()) - {"model"}:
            rows = np.flatnonzero(answerers == name)
            score = self.by_popularity if name == "popular" else self._by_type(queries.take(rows))
            found = rank_all(score, allowed, (denied or queries.histories).take(rows), k)
            ranking.items[rows], ranking.scores[rows] = found.items, found.scores
        return ranking

    def tower_alone(self) -> "Retriever":
        """Return a Retriever of the same release with no other source."""
        return Retriever(replace(self.release, sources={}, blend=None), self.index)

    def answerers(self, queries: Queries) -> np.ndarray:
        """[Q] what answers each query, as `Recommendation.source` names it."""
        names = np.where(queries.are_blank, "popular", "model")
        if groups := self.release.model.groups:
            names[(queries.histories.lengths == 0) & groups.suit(queries.profiles)] = "groups"
        return names

    def embed(self, queries: Queries) -> Tensor:
        """[Q, d + 1] user vectors."""
        return embed_users(self.release.model, queries, self.item_vectors)

    def by_popularity(self, block: slice) -> Tensor:
        """Return [block, items] the scores that a user of whom nothing is known gets."""
        return self._popularity.repeat(block.stop - block.start, 1)

    @cached_property
    def _popularity(self) -> Tensor:
        """Counts at the speed that the trending source was tuned to, if it is blended."""
        sources = [fitted.source for fitted in self.release.sources.values() if self.release.blend]
        tuned = [source.counts(self.data) for source in sources if isinstance(source, Trending)]
        return torch.from_numpy(np.ascontiguousarray([*tuned, self.data.popularity][0]))

    @cached_property
    def _scorers(self) -> dict[str, Scorer]:
        sources = self.release.sources.items()
        return {name: fitted.source.load(fitted.arrays, self.data) for name, fitted in sources}

    def _by_type(self, queries: Queries) -> Callable[[slice], Tensor]:
        """Items of the types nearest to each user's, and within a type the popular ones."""
        assert self.release.model.groups
        users = self.release.model.groups("users", queries.profiles)
        types, popularity = self._item_types
        return lambda block: torch.addmm(popularity, users[block], types.T)

    @cached_property
    def _item_types(self) -> tuple[Tensor, Tensor]:
        groups = self.release.model.groups
        assert groups
        types = groups("items", self.data.items.features)
        # As in the towers, recent counts have a say only where the model was judged on the future.
        counts = self.data.recent if self.data.traits.cutoffs else self.data.recent[:, -1:]
        popularity = groups.config.popularity * trend_inputs(counts).mean(axis=1)
        return types, torch.from_numpy(popularity).to(types.device)

    def _edited(self, release: Release) -> "Retriever":
        old = self.release.item_vectors
        return Retriever(release, patched(self.index, old, release.item_vectors))

    def _named(self, ranking: Ranking, row: int) -> Recommendation:
        ids, found = self.data.items.ids, ranking.items[row] >= 0
        items = [ids[item] for item in ranking.items[row, found].tolist()]
        return Recommendation(items, ranking.scores[row, found].tolist())


def _labels(ids: Iterable[Any]) -> list[str]:
    return [clean_label(str(id_)) for id_ in ids]
