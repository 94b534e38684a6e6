"""How much each field of an item tells about each other one."""

from typing import Any

import numpy as np
from scipy import sparse

from recsys.data.dataset import Dataset
from recsys.data.features import Features, first_tokens

MAX_ITEMS = 20_000
MAX_VALUES = 32
"""Rarer values are merged: a field that is nearly an id would seem to predict everything."""
VECTOR_BITS = 4


def item_information(dataset: Dataset) -> np.ndarray:
    """`mutual_information` over a sample of the trained items."""
    items = np.random.default_rng(0).permutation(np.flatnonzero(dataset.train_counts))
    return mutual_information(dataset.items.features.take(items[:MAX_ITEMS]))


def mutual_information(features: Features) -> np.ndarray:
    """[F, F] in nats. An item with several values of a field is shared between them."""
    content = features.matrix()
    values = [_shares(features, content, place) for place in range(len(features.fields))]
    matrix = np.zeros((len(values), len(values)))
    for first, second in np.ndindex(matrix.shape):
        joint = values[first].T @ values[second] / len(features)
        independent = np.outer(joint.sum(1), joint.sum(0))
        seen = joint > 0
        matrix[first, second] = joint[seen] @ np.log(joint[seen] / independent[seen])
    return matrix.clip(0)


def _shares(features: Features, content: Any, place: int) -> Any:
    """[n, values], whose rows add up to one. `content` is `features.matrix()`."""
    field, start = features.fields[place], first_tokens(features.fields)[place]
    if field.width:
        centred = features.vectors_of(place) - features.vectors_of(place).mean(0)
        axes = np.linalg.eigh(centred.T @ centred)[1][:, -VECTOR_BITS:]
        return np.eye(2**VECTOR_BITS)[(centred @ axes > 0) @ 2 ** np.arange(axes.shape[1])]
    bags = content[:, start : start + field.size]
    ranks = np.argsort(np.argsort(-bags.sum(0), kind="stable"))
    merging = sparse.csr_array(
        (np.ones(field.size), (np.arange(field.size), ranks.clip(0, MAX_VALUES)))
    )
    merged = (bags @ merging).toarray()
    return merged / merged.sum(1, keepdims=True)
