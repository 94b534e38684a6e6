"""Scoring a model between epochs, through the same Retriever that serves it."""

import numpy as np

from recsys.common.errors import TrainingError
from recsys.data.dataset import Dataset, Part
from recsys.data.serving_data import ServingData
from recsys.evaluation.folds import Fold
from recsys.evaluation.metrics import ranking_metrics
from recsys.models.inference import embed_items
from recsys.models.towers import TwoTower
from recsys.releases.release import Release
from recsys.retrieval.retriever import Retriever
from recsys.sources.ranking import Ranking
from recsys.training.config import TrainConfig
from recsys.training.distributed import from_each
from recsys.training.shards import sharded_tables
from recsys.training.shortlist import among, narrowed, shortlist

MIN_SPREAD = 1e-4
MIN_VECTORS = 20
"""Fewer users or items than this may be alike in truth."""
FEW_USERS = 500
SHORTLIST_ABOVE = 2**17


class Validator:
    """Measures the towers on a fixed sample of validation users."""

    def __init__(self, dataset: Dataset, config: TrainConfig) -> None:
        self._k = int(config.monitor.split("@")[1])
        self._fold = Fold.build(dataset, Part.VALIDATION, config.validation_users)
        self._data = ServingData.as_of(dataset, Part.VALIDATION)
        self._queries = self._data.queries(self._fold.users)
        self._trained = _sample(dataset.items.id_rows > 0, 2**12)

    def noise(self, figure: float) -> float:
        """The lead by which an epoch may beat a later one by luck, where that luck is costly.

        It is half of the largest standard error that a mean of values from 0 to 1 can have.
        """
        users = len(self._fold.users)
        return 0.5 * (figure * (1 - figure) / users) ** 0.5 if users < FEW_USERS else 0

    def __call__(self, model: TwoTower) -> dict[str, float]:
        data, queries, depth = self._data, self._queries, self._k + 1
        items, is_sharded = np.arange(len(data.items)), bool(sharded_tables(model))
        if is_sharded or len(items) > SHORTLIST_ABOVE:
            items = shortlist(model, data, queries, depth)
            data, queries = narrowed(data, items), among(queries, items)
        retriever = Retriever(Release.build(model, data))
        informed = queries.take(_sample(queries.histories.lengths > 0, 256))
        sides = {"item_spread": embed_items(model, self._data, self._trained)}
        sides["user_spread"] = retriever.embed(informed) if len(informed) else np.zeros(0)
        figures = {key: spread(rows) for key, rows in sides.items() if len(rows) >= MIN_VECTORS}
        found = retriever.rank(queries, depth)
        ranking = Ranking(np.where(found.items >= 0, items[found.items], -1), found.scores)
        figures = ranking_metrics(self._fold.hits(ranking), [self._k]) | figures
        # Shards must agree on the best epoch, even where their machines round differently.
        return from_each(figures)[0] if is_sharded else figures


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
