"""The one way in which items are retrieved: for evaluation, batch jobs and the service alike."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from recsys.blend.candidates import Candidates
from recsys.blend.pages import pages
from recsys.blend.policy import Policy
from recsys.blend.scoring import Scoring
from recsys.common.errors import UnknownItem
from recsys.common.labels import clean_label
from recsys.data.histories import SECOND, Histories
from recsys.data.queries import Queries
from recsys.data.serving_data import ServingData
from recsys.releases.edits import add_items, forget_users, set_available
from recsys.releases.files import load_release
from recsys.releases.overrides import Overrides
from recsys.releases.release import Release
from recsys.retrieval.indexes import Index, patched, serving_index
from recsys.retrieval.policies import Policies, policy_key
from recsys.retrieval.queries import as_baskets, build_queries, denied_items, item_columns
from recsys.retrieval.reasons import proposers, weightiest_events
from recsys.retrieval.requests import (
    ListRequest,
    Reason,
    Recommendation,
    Request,
    cursor_after,
    parse_request,
    shown_before,
)
from recsys.retrieval.scorers import MODEL, POPULAR, SIMILAR, TOGETHER, Scorers
from recsys.sources.base import blocks_of
from recsys.sources.ranking import Allowed, Ranking

if TYPE_CHECKING:
    import pyarrow as pa


class Retriever:
    """Answers requests for items from one release.

    `Retriever.load()` opens a project's current release. `recommend` gives a user's best items,
    `similar` an item's nearest, and `together` what goes with a basket. A Retriever never changes:
    `with_items` and `without` return new ones.
    """

    def __init__(self, release: Release, index: Index | None = None) -> None:
        """With no index, every item is scored."""
        self.release, self.data, self.index = release, release.data, index
        self.scorers = Scorers(release, index)
        self._policies = Policies(release.rules, release.data)

    @classmethod
    def load(cls, path: Path | str = ".") -> Self:
        """Open a release's folder, or the current release of a project or a store."""
        release = load_release(Path(path))
        indexed = release.whole.item_vectors
        index = patched(serving_index(release.folder, indexed), indexed, release.item_vectors)
        overrides = Overrides.load(release.folder.resolve().parent)
        return cls(release, index).reading(overrides.applied_to(release.data))

    @property
    def name(self) -> str:
        """The release's number, or the name of its folder."""
        return self.release.folder.name

    def recommend(self, user_id: object = None, k: int = 10, **options: Any) -> Recommendation:
        """The best k items. `options` are the other fields of `Request`."""
        return self.recommend_many([parse_request(user_id=user_id, k=k, **options)])[0]

    def similar(self, item_id: object, k: int = 10, **options: Any) -> Recommendation:
        """The k items with the highest cosine. `options` are the other fields of `ListRequest`."""
        request = parse_request(ListRequest, k=k, **options).about([item_id])
        return self.recommend_many([request], SIMILAR)[0]

    def together(self, items: Iterable[Any], k: int = 10, **options: Any) -> Recommendation:
        """The k items likeliest to join this basket. `options` are as for `similar`."""
        basket = [items] if isinstance(items, str) or not isinstance(items, Iterable) else items
        request = parse_request(ListRequest, k=k, **options).about(basket)
        return self.recommend_many([request], TOGETHER)[0]

    def recommend_many(
        self, requests: Sequence[Request], question: str = MODEL
    ) -> list[Recommendation]:
        """As `recommend` for each, and much faster.

        If the `question` is `similar` or `together`, each `history` holds the items asked about.
        """
        groups = defaultdict(list)
        for place, request in enumerate(requests):
            # A request that asks for reasons is answered alone.
            alone = place if request.explain else None
            groups[request.k, policy_key(request), request.cursor, alone].append(place)
        answers: dict[int, Recommendation] = {}
        for (_, key, *_), places in groups.items():
            found = self._answer([requests[n] for n in places], self._policies.of(key), question)
            answers |= zip(places, found, strict=True)
        return [answers[place] for place in range(len(requests))]

    # Quoted, as `inspect.signature` would otherwise look for pyarrow, which is imported late.
    def recommend_all(self, k: int = 10) -> "Iterator[pa.Table]":  # noqa: UP037
        """Arrow tables of `user_id, item_id, rank, score`, for every stored user."""
        from recsys.retrieval.batch import answer_all
        from recsys.retrieval.output import as_arrow

        return map(as_arrow, answer_all(self, k=k))

    def with_items(self, items: Mapping[Any, dict[str, Any]]) -> Retriever:
        """A Retriever that also has these items, each given by its id and its attributes."""
        columns = item_columns(self.data, list(items.values()))
        return self._edited(
            add_items(replace(self.release, data=self.data), _labels(items), columns)
        )

    def without(self, items: Iterable[Any] = (), users: Iterable[Any] = ()) -> Retriever:
        """A Retriever that never returns these items, and knows nothing of these users."""
        release = replace(self.release, data=self.data)
        release = set_available(release, self.data.items.positions_of(_labels(items)), False)
        return self._edited(forget_users(release, self.data.users.positions_of(_labels(users))))

    def tower_alone(self) -> Retriever:
        """Return a Retriever of the same release with no other source."""
        alone = replace(self.release, data=self.data, sources={}, blend=None, basket_blend=None)
        return Retriever(alone, self.index)

    def reading(self, data: ServingData) -> Self:
        """Return a copy whose rules and ids read `data`, which must give the same scores."""
        changed = copy(self)
        changed.data, changed._policies = data, Policies(self.release.rules, data)
        return changed

    def rank(
        self,
        queries: Queries,
        k: int,
        allowed: np.ndarray | None = None,
        denied: Histories | None = None,
    ) -> Ranking:
        """Rank items for queries that are already arrays, under the release's own rules.

        Evaluation gives an [items] mask as `allowed`. Ages then count back from the last event.
        """
        if allowed is None:
            policy = self._policies.of()
        else:
            policy = Policy.of(
                self.release.rules, self.data, Allowed(allowed), self.data.newest_time / SECOND
            )
        return self._ranked(queries, self.scorers.answerers(queries), policy, k, denied)

    def candidates(
        self, queries: Queries, k: int, allowed: np.ndarray, question: str = MODEL
    ) -> Iterator[Candidates]:
        """Yield what the sources propose, for one block of the queries after another."""
        items = Allowed(allowed)
        for rows in blocks_of(len(queries), len(allowed), k):
            block = queries.take(rows)
            scores = self.scorers.by_source(block)
            excluded = self.scorers.excluded(question, block.histories)
            yield Candidates.gather(scores, block.histories, self.data, k, items, excluded)

    def embed(self, queries: Queries) -> np.ndarray:
        """[Q, d + 1] user vectors."""
        return self.release.encoder.users(queries, self.release.item_vectors)

    def _answer(
        self, requests: list[Request], policy: Policy, question: str
    ) -> list[Recommendation]:
        """The requests differ only in their users, and in the items that they deny."""
        first, data = requests[0], self.data
        earlier = shown_before(first.cursor)
        shown = set(data.items.positions_of(earlier).tolist()) if earlier else set()
        queries, unknown = build_queries(data, requests)
        if question == SIMILAR and (missing := [item for items in unknown for item in items]):
            raise UnknownItem(f"The release has no item {missing[0]!r}.")
        if question == MODEL:
            answerers = self.scorers.answerers(queries)
        else:
            queries = as_baskets(data, queries)
            answerers = np.where(queries.histories.lengths > 0, question, POPULAR)
        denied = denied_items(data, requests) if any(r.deny for r in requests) else None
        k, reasons = min(first.k, len(data.items)), None
        if first.explain:
            ranking, reasons = self._explained(queries, answerers[0], policy, k, denied, shown)
        else:
            ranking = self._ranked(queries, answerers, policy, k, denied, shown)
        # A page that the caps cut short need not be the last.
        answers, ids, least = [], data.items.ids, 1 if policy.caps else first.k
        for row, name in enumerate(answerers.tolist()):
            count = np.count_nonzero(ranking.items[row] >= 0)
            items = [ids[item] for item in ranking.items[row, :count].tolist()]
            answers.append(
                Recommendation(
                    items,
                    ranking.scores[row, :count].tolist(),
                    "model" if name in (SIMILAR, TOGETHER) else name,
                    unknown[row],
                    dict(policy.unknown_values),
                    cursor_after(earlier + items) if count >= least else None,
                    reasons,
                )
            )
        return answers

    def _ranked(
        self,
        queries: Queries,
        answerers: np.ndarray,
        policy: Policy,
        k: int,
        denied: Histories | None,
        shown: Collection[int] = (),
    ) -> Ranking:
        result = Ranking.empty(len(queries), k)

        def score(name: str, rows: np.ndarray, place: int | slice = slice(None)) -> Scoring:
            if len(rows := np.atleast_1d(rows[place])) == len(queries):
                return self.scorers.scoring(name, queries, denied)
            return self.scorers.scoring(name, queries.take(rows), denied and denied.take(rows))

        for name in dict.fromkeys(answerers.tolist()):
            own = np.flatnonzero(answerers == name)
            for block in blocks_of(len(own), len(self.data.items), k + len(shown)):
                rows = own[block]
                found, _ = pages(score(name, rows), partial(score, name, rows), policy, k, shown)
                result.put(rows, found)
        return result

    def _explained(
        self,
        query: Queries,
        answerer: str,
        policy: Policy,
        k: int,
        denied: Histories | None,
        shown: Collection[int],
    ) -> tuple[Ranking, list[Reason]]:
        scoring, ids = self.scorers.scoring(answerer, query, denied), self.data.items.ids
        ranking, [is_placed] = pages(scoring, lambda _: scoring, policy, k, shown)
        items, sources = ranking.items[ranking.items >= 0], proposers(scoring.proposals)
        events = weightiest_events(partial(self.scorers.scoring, answerer), query, items)
        return ranking, [
            Reason("new_items" if is_new else sources[item], [ids[event] for event in own])
            for item, is_new, own in zip(items.tolist(), is_placed, events, strict=False)
        ]

    def _edited(self, release: Release) -> Retriever:
        old = self.release.item_vectors
        return Retriever(release, patched(self.index, old, release.item_vectors))


def _labels(ids: Iterable[Any]) -> list[str]:
    return [clean_label(str(id_)) for id_ in ids]
