"""What is fitted before the towers are: the engagement predictor, and lagged item figures."""

import numpy as np
import torch

from recsys.data.dataset import Dataset, Part
from recsys.data.engagement import Predictor, lagged_figures, totals_of
from recsys.data.trends import HALF_LIVES, TrendTable
from recsys.models.spec import ModelSpec
from recsys.models.towers import TwoTower
from recsys.training.config import Recipe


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


def trend_table(dataset: Dataset, recipe: Recipe) -> TrendTable | None:
    """Return the items' lagged counts and figures, or None if the model reads none."""
    config = recipe.model
    if not config.trend and config.engagement == "off":
        return None
    events = dataset.before(Part.VALIDATION)
    nothing_yet = np.zeros((len(dataset.items), len(HALF_LIVES)), dtype=np.float32)
    trained_items = int(np.count_nonzero(dataset.train_counts))
    table = TrendTable.build(events, HALF_LIVES * len(events.items), nothing_yet, trained_items)
    if config.engagement == "off":
        return table
    assert dataset.impressions
    rows, predicts = dataset.impressions.before(Part.VALIDATION), config.engagement == "predicted"
    return table.beside(
        lagged_figures(
            dataset.items.features, rows, table.starts, config.engagement_confidence, predicts
        )
    )
