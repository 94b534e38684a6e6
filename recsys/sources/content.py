"""Items whose features are like those of a history's items, by TF-IDF."""

from typing import Any

import numpy as np

from recsys.common.storage import Columns
from recsys.data.features import Features, first_tokens
from recsys.data.queries import Queries
from recsys.data.serving_data import ServingData
from recsys.sources.base import Scorer, Scores
from recsys.sources.profiles import FromHistory

MAX_ITEMS, MAX_VALUES = 2**15, 2**21
"""A query is compared with this many items at most, which have this many feature values at most."""


class Content(FromHistory):
    """It needs no event of an item, so it finds one that was just added."""

    def suits(self, data: ServingData) -> bool:
        return bool(data.items.features.fields)

    def load(self, arrays: Columns, data: ServingData) -> Scorer:
        features, is_warm = data.items.features, data.recent[:, -1] > 0
        searched = _searched(data, is_warm)
        present = features.take(searched[is_warm[searched]]).matrix().astype(bool)
        rarity = np.log((1 + present.shape[0]) / (1 + present.sum(axis=0))) + 1
        rarity[first_tokens(features.fields)] = 0
        described = _tf_idf(features.take(searched), rarity)

        def score(queries: Queries) -> Scores:
            items, weights = self.profiles(queries.histories, data.traits.ordered)
            tastes = (weights @ _tf_idf(features.take(items), rarity)).T.toarray()
            tastes /= np.linalg.norm(tastes, axis=0).clip(1e-12)
            return Scores(searched, np.ascontiguousarray((described @ tastes).T))

        return score


def _searched(data: ServingData, is_warm: np.ndarray) -> np.ndarray:
    """Available items, up to the limits: in turn a popular one, and one with no event yet."""
    features = data.items.features
    order = np.argsort(-data.popularity, kind="stable")
    warm, cold = (order[(is_warm[order] == kind) & data.available[order]] for kind in (True, False))
    turns = np.argsort(np.append(np.arange(len(warm)), np.arange(len(cold))), kind="stable")
    size = len(features.tokens) / len(features) + features.vectors.shape[1]
    return np.sort(np.append(warm, cold[::-1])[turns[: min(MAX_ITEMS, int(MAX_VALUES / size))]])


def _tf_idf(features: Features, rarity: np.ndarray) -> Any:
    """Sparse rows of unit length, or zero for an item with no known feature."""
    matrix = features.matrix().astype(np.float32)
    matrix.data *= rarity[matrix.indices]
    rows = np.repeat(np.arange(len(features)), np.diff(matrix.indptr))
    matrix.data /= np.sqrt(np.bincount(rows, matrix.data**2)).clip(1e-12)[rows]
    return matrix
