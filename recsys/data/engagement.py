"""Items' engagement figures: predicted from content, and giving way to what is observed.

Totals are [items, F, 2]: for each figure, its sum and how many rows it rests on.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from recsys.data.features import Features
from recsys.data.impressions import Impressions

RIDGE = 3.0


def totals_of(items: np.ndarray, figures: np.ndarray, item_count: int) -> np.ndarray:
    """From [n] items and their [n, F] figures. The log scale tames one such as play time."""
    totals = np.zeros((item_count, figures.shape[1], 2))
    for place, values in enumerate(figures.T):
        scaled = np.nan_to_num(np.sign(values) * np.log1p(np.abs(values)))
        totals[:, place, 0] = np.bincount(items, scaled, item_count)
        totals[:, place, 1] = np.bincount(items, ~np.isnan(values), item_count)
    return totals


@dataclass
class Predictor:
    """A ridge regression of each figure on an item's features, without its id."""

    coefficients: np.ndarray
    """[columns of `Features.matrix`, F], in standard deviations."""
    mean: np.ndarray
    spread: np.ndarray
    """[F] each, between items."""

    @classmethod
    def fit(cls, content: Any, totals: np.ndarray, confidence: float, predicts: bool) -> Self:
        """`content` is `Features.matrix`. An item counts as far as its figure is confident."""
        from scipy.sparse.linalg import lsqr

        sums, counts = totals.transpose(2, 1, 0)
        means, trust = sums / counts.clip(1), counts / (counts + confidence)
        shares = trust / trust.sum(1, keepdims=True).clip(1e-12)
        mean = (means * shares).sum(1)
        spread = np.sqrt(((means - mean[:, None]) ** 2 * shares).sum(1)).clip(1e-6)
        coefficients = np.zeros((content.shape[1], len(mean)))
        for place, weights in enumerate(np.sqrt(trust) if predicts and content.nnz else []):
            wanted = weights * (means[place] - mean[place]) / spread[place]
            weighted = content.multiply(weights[:, None]).tocsr()
            coefficients[:, place] = lsqr(weighted, wanted, damp=RIDGE, iter_lim=20)[0]
        return cls(coefficients, mean, spread)

    def blend(self, content: Any, totals: np.ndarray, confidence: float) -> np.ndarray:
        """[items, F] in standard deviations. The prediction counts as `confidence` rows."""
        sums, counts = totals[..., 0], totals[..., 1]
        observed = (sums - counts * self.mean) / self.spread
        blended = (observed + confidence * (content @ self.coefficients)) / (counts + confidence)
        return blended.clip(-5, 5).astype(np.float32)


def lagged_figures(
    features: Features, rows: Impressions, starts: np.ndarray, confidence: float, predicts: bool
) -> np.ndarray:
    """[items, periods, F] as of each period's start: both the totals and the regression."""
    content, periods = features.matrix(), np.searchsorted(starts, rows.times, side="right")
    totals = np.zeros((len(features), rows.figures.shape[1], 2))
    table = np.empty((len(features), len(starts), totals.shape[1]), dtype=np.float16)
    for period in range(len(starts)):
        latest = periods == period
        totals += totals_of(rows.items[latest], rows.figures[latest], len(features))
        predictor = Predictor.fit(content, totals, confidence, predicts)
        table[:, period] = predictor.blend(content, totals, confidence)
    return table
