"""EASE (Steck 2019): each item as a ridge regression on the others, among the leading items."""

import numpy as np

from recsys.common.settings import Count, Positive
from recsys.common.storage import Columns
from recsys.data.serving_data import ServingData
from recsys.sources.neighbours import Neighbours
from recsys.sources.profiles import column_squares, users_items


class Ease(Neighbours):
    """Unlike a cosine, it does not count twice what two items of a history both suggest."""

    items: Count = 3072
    """How many of the recently popular items it covers. Fitting takes the cube of this."""
    neighbours: Count = 256
    """How many weights, the largest in size, are stored for an item."""
    penalty: Positive = 100.0
    """The ridge penalty."""
    half_life: Positive = 0.4
    """Under a split by time: the share of the log over which an event's weight halves."""

    def fit(self, data: ServingData) -> Columns:
        # Serving needs no torch.
        import torch

        users = users_items(data, self.half_life)
        counts = column_squares(users)
        items = np.argsort(-counts, kind="stable")[: min(self.items, np.count_nonzero(counts))]
        users = users[:, items]
        gram = torch.from_numpy((users.T @ users).toarray())
        gram.diagonal().add_(self.penalty)
        inverse = torch.cholesky_inverse(torch.linalg.cholesky(gram)).T
        table = inverse.div_(-inverse.diagonal().clone()).fill_diagonal_(0)
        best = table.abs().topk(min(self.neighbours, len(items))).indices
        neighbours = items[best.numpy()].astype(np.int32)
        return {"items": items, "neighbours": neighbours, "weights": table.gather(1, best).numpy()}

    def damped(self, weights: np.ndarray) -> np.ndarray:
        return np.minimum(weights, 1)
