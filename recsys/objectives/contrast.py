"""The contrastive tasks' settings, and their loss: two views of one thing should agree."""

from typing import Literal, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor
from torch.nn.functional import cross_entropy

from recsys.common.settings import AUTO, Auto, Count, NonNegative, Positive, Settings, Share

OPERATORS = ("mask", "crop", "reorder", "substitute", "insert")


class Contrast(Settings):
    """The settings that both contrastive tasks have."""

    weight: NonNegative = 0.0
    """Of this task's loss, beside the main one. 0 turns the task off."""
    temperature: Positive = 0.2
    """Divides the cosines between views."""
    head: int = Field(default=0, ge=0)
    """The width of a projection head that only this task uses, and serving drops. 0 has none."""


class ItemContrast(Contrast):
    """The `train.item_contrast` section."""

    weight: Auto[NonNegative] = AUTO
    """Of this task's loss, beside the main one. 0 turns the task off."""
    items: Count = 512
    """Drawn for each step."""
    sampling: Literal["uniform", "inverse_exposure"] = "uniform"
    """Over the whole catalogue, or in proportion to 1 / (1 + times shown)."""
    augmentation: Literal["mask", "dropout", "complementary", "correlated"] = "dropout"
    """How fields go to the two views. `dropout` keeps them all, and the others end with it too."""
    mask: Share = 0.5
    """For `mask`: how often a view hides a field."""
    dropout: Share | Literal["split"] = "split"
    """How often a view drops one of an item's tags or words. `split` divides them between views."""
    groups: list[list[str]] = []
    """For `correlated`: features that stay together, in place of their mutual information."""


class HistoryContrast(Contrast):
    """The `train.history_contrast` section."""

    users: Count = 64
    """Drawn for each step."""
    sampling: Literal["uniform", "inverse_activity"] = "uniform"
    """Over the users, or in proportion to 1 / events."""
    mask: Share = 0.3
    """The share of a history that this operator hides. An operator at 0 is not used."""
    crop: Share = 0.3
    """The share that is cut from the ends."""
    reorder: Share = 0.3
    """The share, in one stretch, that is shuffled."""
    substitute: Share = 0.1
    """The share that is replaced by similar items."""
    insert: Share = 0.3
    """The share before which a similar item is put."""
    short: int = Field(default=4, ge=0)
    """A history of this many events or fewer gets only `substitute` and `insert`."""
    similar: Literal["item2vec", "cooccurrence"] = "item2vec"
    """Where similar items come from. Both learn from training events only."""

    @model_validator(mode="after")
    def _some_operator_is_on(self) -> Self:
        if not any(getattr(self, name) for name in OPERATORS):
            raise ValueError(f"one of {', '.join(OPERATORS)} must be above 0.")
        return self


def info_nce(views: Tensor, sources: Tensor, temperature: float) -> Tensor:
    """The mean loss of finding each view's partner among the other side's views.

    `views` is [2 B, d]: the first views, then the second. Rows with the same [B] `sources` are
    views of one thing, and so no negatives for each other.
    """
    first, second = views.chunk(2)
    partners = torch.arange(len(first), device=views.device)
    is_twin = (sources[:, None] == sources).fill_diagonal_(False)
    logits = (first / temperature @ second.T).float().masked_fill(is_twin, -torch.inf)
    return (cross_entropy(logits, partners) + cross_entropy(logits.T, partners)) / 2
