"""What is fitted before the towers are: the engagement predictor, and lagged item figures."""

from dataclasses import replace

import numpy as np
import torch

from recsys.data.dataset import Dataset, Part
from recsys.data.engagement import Predictor, lagged_figures, totals_of
from recsys.data.ragged import run_starts
from recsys.data.trends import HALF_LIVES, TrendTable, later_events
from recsys.models.spec import ModelSpec
from recsys.models.towers import TwoTower
from recsys.training.config import Recipe, TrainConfig

MIN_USER_WEIGHT = 500
"""A user with no more events than this always counts in full."""


def initial_model(dataset: Dataset, recipe: Recipe) -> TwoTower:
    """Random towers, beside the predictor, which their training leaves as it is."""
    config = recipe.model
    torch.manual_seed(recipe.seed)
    model = TwoTower(ModelSpec.of(config, dataset))
    if model.items.engagement is not None:
        assert dataset.impressions
        rows, predicts = (
            dataset.impressions.before(Part.VALIDATION),
            config.engagement == "predicted",
        )
        totals = totals_of(rows.items, rows.figures, len(dataset.items))
        content = dataset.items.features.matrix()
        model.items.engagement.adopt(
            Predictor.fit(content, totals, config.engagement_confidence, predicts)
        )
    return model


def weighted(dataset: Dataset, config: TrainConfig) -> Dataset:
    """Return the dataset with the weights that its training events have in the loss."""
    events, training = dataset.before(Part.VALIDATION), dataset.events_in(Part.TRAIN)
    weights = dataset.weights[training]
    if dataset.traits.event_types:
        # Several views of one item at one moment are one target.
        weights[~events.is_positive & run_starts(events.pairs, events.times)] = config.other_events
    if config.recency:
        weights *= np.exp2(-config.recency * later_events(events) / len(training)).clip(1e-6)
    # A bot weighs no more than a very active user.
    lengths = events.lengths[events.lengths > 0]
    most = max(MIN_USER_WEIGHT, 20 * np.quantile(lengths, 0.99, method="lower"))
    weights *= np.repeat(np.minimum(most / lengths, 1).astype(np.float32), lengths)
    dataset = replace(dataset, weights=dataset.weights.copy())
    dataset.weights[training] = weights
    return dataset


def trend_table(dataset: Dataset, recipe: Recipe) -> TrendTable | None:
    """Return the items' lagged counts and figures, or None if the model reads none."""
    config = recipe.model
    if not config.trend and config.engagement == "off":
        return None
    events = dataset.before(Part.VALIDATION)
    nothing_yet = np.zeros((len(dataset.items), config.trend_speeds), dtype=np.float32)
    half_lives = HALF_LIVES[-config.trend_speeds :] * len(events.items)
    trained_items = int(np.count_nonzero(dataset.train_counts))
    table = TrendTable.build(events, half_lives, nothing_yet, trained_items)
    if config.engagement == "off":
        return table
    assert dataset.impressions
    rows, predicts = dataset.impressions.before(Part.VALIDATION), config.engagement == "predicted"
    return table.beside(
        lagged_figures(
            dataset.items.features, rows, table.starts, config.engagement_confidence, predicts
        )
    )
