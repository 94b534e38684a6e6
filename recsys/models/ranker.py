"""The early-fusion ranker. It scores a user and an item together, so it has no vectors to index."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from recsys.data.dataset import Dataset
from recsys.models.fields import FieldEncoder, FieldInputs, embedding

DIMENSION, HIDDEN = 16, 64


class UserMoments(NamedTuple):
    """P users, each at one moment."""

    history: Tensor
    """[P, L] id rows of the latest items."""
    history_weights: Tensor
    """[P, L], adding up to one, or to zero with no history."""
    profiles: FieldInputs
    contexts: FieldInputs


class Ranker(nn.Module):
    """A small network over a user's and an item's features together, which predicts a click."""

    def __init__(self, dataset: Dataset) -> None:
        super().__init__()
        id_rows = int(dataset.items.id_rows.max()) + 1
        self.history = embedding(id_rows, DIMENSION)
        self.profile = FieldEncoder(dataset.users.features.fields, 0, DIMENSION)
        self.context = FieldEncoder(dataset.contexts.fields, 0, DIMENSION)
        self.item = FieldEncoder(dataset.items.features.fields, id_rows, DIMENSION)
        # One layer over the concatenation, in three blocks so that each side is multiplied once.
        user_parts = 1 + self.profile.count + self.context.count
        self.from_user = nn.Linear(user_parts * DIMENSION, HIDDEN)
        self.from_item = nn.Linear(self.item.count * DIMENSION, HIDDEN, bias=False)
        self.from_product = nn.Linear(DIMENSION, HIDDEN, bias=False)
        self.network = nn.Sequential(
            nn.ReLU(), nn.Linear(HIDDEN, HIDDEN // 2), nn.ReLU(), nn.Linear(HIDDEN // 2, 1)
        )

    def forward(self, users: UserMoments, items: FieldInputs, candidates: Tensor) -> Tensor:
        """The logits of a click, [P, C], for `candidates` that are [P, C] rows of `items`."""
        history = (self.history(users.history) * users.history_weights[..., None]).sum(1)
        user = torch.stack(
            [history, *self.profile(users.profiles), *self.context(users.contexts)], 1
        )
        item = torch.stack(self.item(items), 1)
        product = user.sum(1)[:, None] * item.sum(1)[candidates]
        joined = (
            self.from_user(user.flatten(1))[:, None] + self.from_item(item.flatten(1))[candidates]
        )
        return self.network(joined + self.from_product(product))[..., 0]
