"""SLIM with feature selection (Ning and Karypis 2011), with a ridge penalty alone."""

from typing import Any

import numpy as np

from recsys.common.settings import Count, Positive
from recsys.data.serving_data import ServingData
from recsys.sources.ease import Ease
from recsys.sources.neighbours import Counted, ItemKnn
from recsys.sources.profiles import MAX_HISTORY, users_items

MAX_ITEMS, MAX_PAIRS = 2**17, 2**27
"""Past these, fitting takes minutes, or the counts of shared users take gigabytes."""
PAIRS_AT_ONCE = 2**22


class Slim(Counted):
    """Each item as a regression on its nearest items, which reaches more of them than EASE does."""

    predictors: Count = 64
    """How many of an item's `item_knn` neighbours it is regressed on."""
    penalty: Positive = 30.0
    """The ridge penalty."""

    def suits(self, data: ServingData) -> bool:
        items, lengths = len(data.items), data.histories.lengths.clip(max=MAX_HISTORY)
        fits = items <= MAX_ITEMS and min(np.square(lengths).sum(), items**2) <= MAX_PAIRS
        return not data.traits.ordered and items > Ease().items and bool(fits)

    def factors(self, data: ServingData) -> tuple[Any, Any]:
        from scipy import sparse

        nearest = ItemKnn(neighbours=self.predictors, half_life=self.half_life).fit(data)
        predictors, is_real = nearest["neighbours"], nearest["weights"] > 0
        users, items = users_items(data, self.half_life), np.arange(len(data.items), dtype=np.int32)
        gram = (users.T @ users).tocsr()
        gram.sort_indices()
        # SciPy bisects a row only if it is asked for over a tenth as many cells as it stores.
        size = 1 + max(PAIRS_AT_ONCE, gram.nnz // 4) // self.predictors**2
        weights = [
            self._regressions(gram, block, predictors[block], is_real[block])
            for block in np.array_split(items, max(len(items) // size, 1))
        ]
        cells = predictors[is_real], items.repeat(is_real.sum(axis=1))
        table = sparse.csr_array((np.concatenate(weights)[is_real], cells), gram.shape)
        return sparse.eye_array(len(items), dtype=np.float32, format="csr"), table

    def damped(self, weights: np.ndarray) -> np.ndarray:
        return np.minimum(weights, 1)

    def _regressions(
        self, gram: Any, items: np.ndarray, predictors: np.ndarray, is_real: np.ndarray
    ) -> np.ndarray:
        """Return [n, N] the coefficients of each of the [n] items on its [n, N] predictors."""
        members, count = np.column_stack([predictors, items]), self.predictors
        rows, columns = np.triu_indices(count + 1)
        local = np.empty((len(items), count + 1, count + 1), dtype=np.float32)
        cells = gram[members[:, rows].ravel(), members[:, columns].ravel()]
        local[:, rows, columns] = local[:, columns, rows] = cells.reshape(len(items), -1)
        # An equation that reads "penalty * coefficient = 0" stands in for a missing predictor.
        equations = local[:, :-1] * is_real[:, :, None]
        left = equations[..., :-1] + self.penalty * np.eye(count, dtype=np.float32)
        return np.linalg.solve(left, equations[..., -1:])[..., 0]
