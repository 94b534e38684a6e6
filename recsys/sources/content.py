"""Items whose features are like those of a history's items, by TF-IDF."""

from itertools import pairwise

import numpy as np

from recsys.common.storage import Columns
from recsys.data.features import Features, first_tokens
from recsys.data.histories import Histories
from recsys.data.queries import Queries
from recsys.data.ragged import offsets_of
from recsys.data.serving_data import ServingData
from recsys.sources.base import Scorer, Scores
from recsys.sources.profiles import FromHistory, summed

MAX_ITEMS, MAX_VALUES = 2**15, 2**21
"""A query is compared with this many items at most, which have this many feature values at most."""


class Content(FromHistory):
    """It needs no event of an item, so it finds one that was just added."""

    def suits(self, data: ServingData) -> bool:
        return bool(data.items.features.fields)

    def load(self, arrays: Columns, data: ServingData) -> Scorer:
        features, is_warm = data.items.features, ~data.is_new
        searched = _searched(data, is_warm)
        warm = _terms(features.take(searched[is_warm[searched]]))
        width = sum(field.size + field.width for field in features.fields)
        counts = np.bincount(warm.items, warm.columns["weights"] != 0, width)
        rarity = np.log((1 + len(warm)) / (1 + counts)) + 1
        rarity[first_tokens(features.fields)] = 0
        postings = _Postings(_tf_idf(features.take(searched), rarity), width)

        def score(queries: Queries) -> Scores:
            profiles = self.profiles(queries.histories, data.traits.ordered)
            terms = _tf_idf(features.take(profiles.items), rarity)
            weights = terms.columns["weights"] * np.repeat(
                profiles.columns["weights"], terms.lengths
            )
            tastes = summed(Histories(terms.offsets[profiles.offsets], terms.items), weights)
            return Scores(searched, postings.products(_of_unit_length(tastes)))

        return score


class _Postings:
    """For each term, the items that have it. A common term is a dense row, which is faster."""

    def __init__(self, described: Histories, width: int) -> None:
        terms, weights, items = described.items, described.columns["weights"], described.owners
        is_common = np.bincount(terms, minlength=width) > len(described) / 8
        self._rows = np.where(is_common, np.cumsum(is_common) - 1, -1)
        self._dense = np.zeros((is_common.sum(), len(described)), dtype=np.float32)
        common = is_common[terms]
        self._dense[self._rows[terms[common]], items[common]] = weights[common]
        rare = np.flatnonzero(~common)[np.argsort(terms[~common], kind="stable")]
        offsets = offsets_of(np.bincount(terms[rare], minlength=width))
        self._rare = Histories(offsets, items[rare], {"weights": weights[rare]})

    def products(self, tastes: Histories) -> np.ndarray:
        """Return [Q, items] from the weighted terms of Q queries."""
        weights, rows = tastes.columns["weights"], self._rows[tastes.items]
        dense = np.zeros((len(tastes), len(self._dense)), dtype=np.float32)
        dense[tastes.owners[rows >= 0], rows[rows >= 0]] = weights[rows >= 0]
        values = dense @ self._dense
        for sums, (start, stop) in zip(values, pairwise(tastes.offsets.tolist()), strict=True):
            found = self._rare.take(tastes.items[start:stop])
            terms = found.columns["weights"] * np.repeat(weights[start:stop], found.lengths)
            np.add.at(sums, found.items, terms)
        return values


def _searched(data: ServingData, is_warm: np.ndarray) -> np.ndarray:
    """Available items, up to the limits: in turn a popular one, and one with no event yet."""
    features = data.items.features
    order = np.argsort(-data.popularity, kind="stable")
    warm, cold = (order[(is_warm[order] == kind) & data.available[order]] for kind in (True, False))
    turns = np.argsort(np.append(np.arange(len(warm)), np.arange(len(cold))), kind="stable")
    size = len(features.tokens) / len(features) + features.vectors.shape[1]
    return np.sort(np.append(warm, cold[::-1])[turns[: min(MAX_ITEMS, int(MAX_VALUES / size))]])


def _terms(features: Features) -> Histories:
    """Each row's tokens and then the places of its vectors, with the column `weights`."""
    starts = features.offsets[:: len(features.fields)]
    terms = Histories(starts, features.tokens, {"weights": features.weights})
    if not features.vectors.size:
        return terms
    rows, places = np.nonzero(features.vectors)
    offsets = np.searchsorted(rows, np.arange(len(starts)))
    first = sum(f.size for f in features.fields)
    return terms.followed_by(
        Histories(offsets, first + places, {"weights": features.vectors[rows, places]})
    )


def _tf_idf(features: Features, rarity: np.ndarray) -> Histories:
    terms = _terms(features)
    return _of_unit_length(
        terms.with_columns(weights=terms.columns["weights"] * rarity[terms.items])
    )


def _of_unit_length(terms: Histories) -> Histories:
    """A row with no known feature stays zero."""
    weights, rows = terms.columns["weights"], terms.owners
    norms = np.sqrt(np.bincount(rows, weights**2)).clip(1e-12)
    return terms.with_columns(weights=(weights / norms[rows]).astype(np.float32))
