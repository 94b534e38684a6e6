"""Finding, a block of the catalogue at a time, the only items that can matter to some queries.

Validation then needs no table of all the item vectors, and shards divide the work.
"""

from dataclasses import replace

import numpy as np
import torch

from recsys.data.dataset import Entities
from recsys.data.histories import Histories
from recsys.data.queries import Queries
from recsys.data.serving_data import ServingData
from recsys.models.inference import ITEMS_AT_ONCE, TorchEncoder, embed_items
from recsys.models.towers import TwoTower
from recsys.training.distributed import from_each, rank, ranks
from recsys.training.shards import sharded_tables

QUERIES_AT_ONCE = 256


def shortlist(model: TwoTower, data: ServingData, queries: Queries, k: int) -> np.ndarray:
    """Return sorted items: the histories' own, each query's best k others, and the popular ones."""
    own, histories = np.unique(queries.histories.items), queries.histories
    users = TorchEncoder(model).users(
        among(queries, own), embed_items(model, data, np.pad(own, (0, 1)))
    )
    users_sent = torch.from_numpy(users).to(model.device)
    share, shares = (rank(), ranks()) if sharded_tables(model) else (0, 1)
    best = users_sent.new_full((len(users), k), -torch.inf)
    items = torch.zeros_like(best, dtype=torch.int64)
    for first in range(0, len(data.items), ITEMS_AT_ONCE * shares):
        # A process with no items left still asks for one, or the others would wait for it.
        start = first + share * ITEMS_AT_ONCE
        block = np.arange(start, max(min(start + ITEMS_AT_ONCE, len(data.items)), start + 1))
        vectors = embed_items(model, data, block % len(data.items))
        vectors[~data.available[block % len(data.items)] | (block >= len(data.items)), -1] = -np.inf
        found = _best_of(
            users_sent, torch.from_numpy(vectors).to(model.device), start, histories, k
        )
        best, places = torch.cat([best, found[0]], 1).topk(k)
        items = torch.cat([items, found[1]], 1).gather(1, places)
    lists = items[best > -torch.inf].unique().tolist()
    reach = k + histories.lengths.max(initial=0)
    popular = np.argsort(-data.popularity * data.available, kind="stable")[:reach]
    others = from_each(lists) if shares > 1 else [lists]
    return np.unique(np.concatenate([own, popular, *others]).astype(int))


def _best_of(
    users: torch.Tensor, vectors: torch.Tensor, start: int, histories: Histories, k: int
) -> tuple[torch.Tensor, torch.Tensor]:
    """[Q, k or fewer] scores and items of one block, less each query's own."""
    own = histories.where((histories.items >= start) & (histories.items < start + len(vectors)))
    found = []
    for first in range(0, len(users), QUERIES_AT_ONCE):
        scores = users[first : first + QUERIES_AT_ONCE] @ vectors.T
        part = own.take(first + np.arange(len(scores)))
        scores[part.owners, part.items - start] = -torch.inf
        found.append(scores.topk(min(k, len(vectors)), sorted=False))
    return torch.cat([each[0] for each in found]), torch.cat([each[1] for each in found]) + start


def among(queries: Queries, items: np.ndarray) -> Queries:
    """Return the queries with their histories as positions in the sorted `items`."""
    histories = queries.histories
    return replace(queries, histories=replace(histories, items=items.searchsorted(histories.items)))


def narrowed(data: ServingData, items: np.ndarray) -> ServingData:
    """Return what the tower needs to rank these items alone. The stored histories do not fit it."""
    catalogue = data.items
    return replace(
        data,
        items=Entities([""] * len(items), catalogue.id_rows[items], catalogue.features.take(items)),
        available=data.available[items],
        recent=data.recent[items],
        engagement=None if data.engagement is None else data.engagement[items],
    )
