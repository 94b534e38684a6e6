"""Each item's most similar items, learned from training events."""

import numpy as np

from recsys.data.dataset import Dataset, Part
from recsys.data.histories import Histories
from recsys.data.serving_data import ServingData
from recsys.models.towers import unit
from recsys.sources.neighbours import ItemKnn
from recsys.sources.ranking import rank_among
from recsys.training.side_models.skipgram import skip_gram

NEIGHBOURS = 3
DIMENSION, EPOCHS = 32, 8


def similar_items(dataset: Dataset, method: str, seed: int) -> np.ndarray:
    """[items, NEIGHBOURS]. An item stands in for the neighbours that it lacks."""
    histories, items = dataset.before(Part.VALIDATION), np.arange(len(dataset.items))
    if method == "cooccurrence":
        found = ItemKnn(neighbours=NEIGHBOURS).fit(ServingData.as_of(dataset, Part.VALIDATION))
        return np.where(found["weights"] > 0, found["neighbours"], items[:, None])
    table = unit(
        skip_gram(histories, items[:, None], DIMENSION, EPOCHS, seed, dataset.traits.ordered)
    ).numpy()
    candidates = np.flatnonzero(dataset.frequent_items())
    vectors = table[candidates]
    itself = Histories(np.arange(len(items) + 1), items)
    nearest = rank_among(
        lambda block: table[block] @ vectors.T, candidates, itself, NEIGHBOURS
    ).items
    return np.where(nearest >= 0, nearest, items[:, None])
