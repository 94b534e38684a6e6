"""What `auto` becomes. Every rule reads only the shape of the training data."""

from dataclasses import replace

import numpy as np

from recsys.common.errors import ConfigError
from recsys.common.settings import AUTO
from recsys.data.dataset import Dataset, Part
from recsys.data.periods import turnover_share
from recsys.data.ragged import round_up
from recsys.models.config import ModelConfig, NoHistory
from recsys.models.groups import SIDES
from recsys.objectives.losses import Softmax
from recsys.training.config import Recipe, TrainConfig


def resolve(recipe: Recipe, dataset: Dataset) -> Recipe:
    """Return the recipe with every `auto` replaced, or raise if it does not suit the data."""
    traits = dataset.traits
    lengths = dataset.bounds[:, Part.VALIDATION] - dataset.bounds[:, Part.TRAIN]
    events, items = int(lengths.sum()), int(np.count_nonzero(dataset.train_counts))
    # 0 where items have few events each and the model overfits, 1 where they have many.
    density = float(np.clip(np.log(events / items / 12) / np.log(20), 0, 1))
    longest = np.quantile(lengths[lengths > 0], 0.99)
    by_time = traits.cutoffs is not None

    has_features = bool(dataset.items.features.fields)

    model = recipe.model.suited_to(traits).fill(
        dimension=128 if items <= 200_000 else 64,
        max_length=(48 if longest <= 64 else 200) if traits.ordered else 512,
        dropout=round(0.4 - 0.3 * density**2, 2) if traits.ordered else 0.05,
        id_dropout=0.1 if has_features else 0.02 * by_time,
        user_id=False,
        time_gaps=traits.timed,
        popularity=True,
        trend=by_time,
        repeat_boost=traits.repeats or bool(traits.event_types),
        history_dropout=_history_dropout(dataset, lengths),
        blocks=1 if by_time else 2,
    )
    most_epochs = np.clip(round(1.5e6 / events), 6, 10) if by_time else 16
    train = recipe.train.fill(
        epochs=int(np.clip(round(12e6 / events), 4, most_epochs)),
        batch_size=int(np.clip(2 ** round(np.log2(events / 60)), 128, 4096)),
        learning_rate=0.005,
        weight_decay=0.01,
        recency=2.0 * by_time,
        next_period=0.5 * by_time,
    )
    if train.horizon == AUTO:
        share = turnover_share(dataset.before(Part.VALIDATION)) if by_time else 1
        train = train.fill(horizon=min(share, 0.06))
    # The weight is on the softmax's scale, and helps only items with few events.
    is_softmax = isinstance(recipe.loss, Softmax)
    needs_contrast = has_features and density < 0.25 and not by_time and is_softmax
    item_contrast = train.item_contrast.fill(weight=0.3 * needs_contrast)
    train = train.model_copy(update={"item_contrast": item_contrast})
    _refuse_unsuited(model, train, dataset)
    # Many varied targets for one query call for a softer softmax than one next item does.
    temperature = 0.22 if by_time else round(0.085 - 0.02 * density * traits.ordered, 3)
    return replace(
        recipe,
        model=model,
        loss=recipe.loss.fill(temperature=temperature),
        negatives=recipe.negatives.fill(count=int(np.clip(round_up(items // 12, 512), 1024, 4096))),
        train=train,
    )


def _history_dropout(dataset: Dataset, lengths: np.ndarray) -> float:
    """Half the share of validation users who are new, if anything else is known about users."""
    fields = dataset.users.features.fields
    is_asked = dataset.bounds[:, Part.TEST] > dataset.bounds[:, Part.VALIDATION]
    new_share = (lengths[is_asked] == 0).mean() if fields and is_asked.any() else 0
    return round(max(float(new_share) / 2, 0.1 * any(field.transferred for field in fields)), 2)


def _refuse_unsuited(model: ModelConfig, train: TrainConfig, dataset: Dataset) -> None:
    for side, entities in zip(SIDES, (dataset.users, dataset.items), strict=True):
        if model.groups.users:
            model.groups.keys(side, entities.features.take(np.arange(1)))
    traits, engaged = dataset.traits, model.engagement != "off"
    has_figures = dataset.impressions and dataset.impressions.figures.size
    faults = {
        "model.trend needs a split by time: any other would show it the future.": (
            model.trend and not traits.cutoffs
        ),
        "model.engagement needs a split by time: any other would show it the future.": (
            engaged and not traits.cutoffs
        ),
        "model.engagement needs data.engagement.": engaged and not has_figures,
        "train.recency and train.next_period need a split by time.": (
            (train.recency or train.next_period) and not traits.cutoffs
        ),
        "model.repeat_boost needs data.repeats or data.event_column: repeats are filtered out.": (
            model.repeat_boost and not (traits.repeats or traits.event_types)
        ),
        "model.content_prior, feature_dropout and predicted engagement need data.item_features.": (
            (model.content_prior or model.feature_dropout or model.engagement == "predicted")
            and not dataset.items.features.fields
        ),
        "model.new_user_events must be at most model.max_length.": (
            model.new_user_gate and model.new_user_events > model.max_length
        ),
        "train.history_contrast needs a model that reads histories, which 'dssm' does not.": (
            train.history_contrast.weight and isinstance(model, NoHistory)
        ),
    }
    for message, is_at_fault in faults.items():
        if is_at_fault:
            raise ConfigError(message)
