"""Scoring a model between epochs, through the same Retriever that serves it."""

import numpy as np

from recsys.common.errors import TrainingError
from recsys.data.dataset import Dataset, Part
from recsys.data.serving_data import ServingData
from recsys.evaluation.folds import Fold
from recsys.evaluation.metrics import ranking_metrics
from recsys.models.towers import TwoTower
from recsys.releases.release import Release
from recsys.retrieval.retriever import Retriever
from recsys.training.config import TrainConfig

MIN_SPREAD = 1e-4
MIN_VECTORS = 20
"""Fewer users or items than this may be alike in truth."""
FEW_USERS = 500


class Validator:
    """Measures the towers on a fixed sample of validation users."""

    def __init__(self, dataset: Dataset, config: TrainConfig) -> None:
        self._k = int(config.monitor.split("@")[1])
        self._fold = Fold.build(dataset, Part.VALIDATION, config.validation_users)
        self._data = ServingData.as_of(dataset, Part.VALIDATION)
        self._queries = self._data.queries(self._fold.users)
        self._informed = self._queries.take(_sample(self._queries.histories.lengths > 0, 256))
        self._trained = _sample(dataset.items.id_rows > 0, 2**16)

    def noise(self, figure: float) -> float:
        """The lead by which an epoch may beat a later one by luck, where that luck is costly.

        It is half of the largest standard error that a mean of values from 0 to 1 can have.
        """
        users = len(self._fold.users)
        return 0.5 * (figure * (1 - figure) / users) ** 0.5 if users < FEW_USERS else 0

    def __call__(self, model: TwoTower) -> dict[str, float]:
        retriever = Retriever(Release.build(model, self._data))
        vectors = retriever.release.item_vectors
        sides = {
            "item_spread": vectors[self._trained],
            "user_spread": retriever.embed(self._informed),
        }
        spreads = {key: spread(rows) for key, rows in sides.items() if len(rows) >= MIN_VECTORS}
        ranking = retriever.rank(self._queries, self._k + 1)
        return ranking_metrics(self._fold.hits(ranking), [self._k]) | spreads


def spread(vectors: np.ndarray) -> float:
    """One minus the mean cosine between the rows of [n, d + 1]: 0 when they all agree."""
    return 1 - float(np.square(vectors[:, :-1].mean(0, dtype=float)).sum())


def _sample(mask: np.ndarray, size: int) -> np.ndarray:
    rows = np.flatnonzero(mask)
    return rows[:: 1 + len(rows) // size]


def refuse_collapse(curves: list[dict[str, float]]) -> None:
    """Raise if either side's vectors were all alike after every one of these epochs."""
    for side in ("item", "user"):
        if not any(row.get(f"{side}_spread", 1) > MIN_SPREAD for row in curves):
            raise TrainingError(
                f"The {side} vectors have collapsed to one point by epoch {curves[-1]['epoch']}. "
                "Lower train.learning_rate or train.weight_decay, or raise the loss's margin."
            )
