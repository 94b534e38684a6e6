"""Training the ranker on impressions. Here, and only here, shown but not clicked is a negative."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from recsys.data.dataset import Dataset, Part
from recsys.data.impressions import Impressions
from recsys.data.ragged import Timeline
from recsys.models.fields import FieldInputs
from recsys.models.ranker import Ranker, UserMoments
from recsys.objectives.mining import MiningConfig
from recsys.training.optimizer import RowAdamW

HISTORY = 20
MAX_BATCH, LEARNING_RATE, WEIGHT_DECAY = 1024, 0.01, 0.01
MAX_JUDGED = 100_000


class Moments:
    """Builds the ranker's inputs. A history holds only training events from before its moment."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset, self._past = dataset, dataset.before(Part.VALIDATION)
        self._timeline = (
            Timeline(self._past.owners, self._past.times) if dataset.traits.ordered else None
        )

    def score(
        self,
        ranker: Ranker,
        users: np.ndarray,
        times: np.ndarray,
        contexts: np.ndarray,
        own: np.ndarray,
        candidates: np.ndarray,
    ) -> Tensor:
        """Logits for [P, C] items. A history with no order omits its moment's [P] `own` item."""
        dataset, past = self._dataset, self._past
        stops = self._timeline.before(users, times) if self._timeline else past.offsets[users + 1]
        events = stops[:, None] - np.arange(1, HISTORY + 1)
        history = past.items[events.clip(0)]
        seen = (events >= past.offsets[users, None]) & (
            (history != own[:, None]) | dataset.traits.ordered
        )
        moments = UserMoments(
            torch.from_numpy(dataset.items.id_rows[history].astype(np.int64)),
            torch.from_numpy(seen / seen.sum(axis=1, keepdims=True).clip(1)).float(),
            FieldInputs.of(dataset.users.features.take(users)),
            FieldInputs.of(dataset.contexts.take(contexts)),
        )
        items, rows = np.unique(candidates, return_inverse=True)
        inputs = FieldInputs.of(dataset.items.features.take(items), dataset.items.id_rows[items])
        return ranker(moments, inputs, torch.from_numpy(rows.reshape(candidates.shape)))

    def score_shown(self, ranker: Ranker, rows: Impressions) -> Tensor:
        """[n]"""
        moments = rows.users, rows.times, rows.context_rows, rows.items
        return self.score(ranker, *moments, rows.items[:, None])[:, 0]


def fit_ranker(dataset: Dataset, config: MiningConfig) -> tuple[Ranker, dict[str, float]]:
    """The ranker, and its AUC on validation impressions where those have both outcomes."""
    assert dataset.impressions
    torch.manual_seed(config.seed)
    rng, ranker, moments = np.random.default_rng(config.seed), Ranker(dataset), Moments(dataset)
    optimizer = RowAdamW(ranker, LEARNING_RATE, WEIGHT_DECAY)
    training = np.flatnonzero(dataset.impressions.parts == Part.TRAIN)
    steps = min(len(training), max(100, len(training) // MAX_BATCH))
    for epoch in range(config.ranker_epochs):
        for step, batch in enumerate(np.array_split(rng.permutation(training), steps)):
            rows = dataset.impressions.where(batch)
            clicked = torch.from_numpy(rows.clicked).float()
            optimizer.zero_grad()
            binary_cross_entropy_with_logits(moments.score_shown(ranker, rows), clicked).backward()
            progress = (epoch + step / steps) / config.ranker_epochs
            optimizer.set_learning_rate(LEARNING_RATE * (1 - progress))
            optimizer.step()
    held_out = rng.permutation(np.flatnonzero(dataset.impressions.parts == Part.VALIDATION))
    rows = dataset.impressions.where(held_out[:MAX_JUDGED])
    if rows.clicked.all() or not rows.clicked.any():
        return ranker, {}
    with torch.no_grad():
        return ranker, {
            "validation_auc": auc(moments.score_shown(ranker, rows).numpy(), rows.clicked)
        }


def auc(scores: np.ndarray, clicked: np.ndarray) -> float:
    """The chance that a click outscores a skip, with ties as half."""
    skips = np.sort(scores[~clicked])
    below = sum(np.searchsorted(skips, scores[clicked], side).mean() for side in ("left", "right"))
    return float(below / 2 / len(skips))
