"""What `auto` becomes. Every rule reads only the shape of the training data."""

from dataclasses import replace

import numpy as np

from recsys.data.dataset import Dataset, Part
from recsys.data.ragged import round_up
from recsys.errors import ConfigError
from recsys.training.config import Recipe


def resolve(recipe: Recipe, dataset: Dataset) -> Recipe:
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
        repeat_boost=traits.repeats,
        blocks=1 if by_time else 2,
    )
    train = recipe.train.fill(
        epochs=int(np.clip(round(12e6 / events), 4, 10 if by_time else 16)),
        batch_size=int(np.clip(2 ** round(np.log2(events / 60)), 128, 4096)),
        learning_rate=0.005,
        weight_decay=0.01,
    )
    if model.trend and not by_time:
        raise ConfigError("model.trend needs the 'time' split: any other would show it the future.")
    if model.repeat_boost and not traits.repeats:
        raise ConfigError("model.repeat_boost needs data.repeats: repeats are filtered out.")
    # Many varied targets for one query call for a softer softmax than one next item does.
    temperature = 0.22 if by_time else round(0.085 - 0.02 * density * traits.ordered, 3)
    return replace(
        recipe,
        model=model,
        loss=recipe.loss.fill(temperature=temperature),
        negatives=recipe.negatives.fill(count=int(np.clip(round_up(items // 12, 512), 1024, 4096))),
        train=train,
    )
