"""Each training event's hard negatives, from whichever source the data allows."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from safetensors.torch import load_file, save_file

from recsys.common.errors import ConfigError
from recsys.common.logs import quiet
from recsys.common.paths import RANKER_NOTES
from recsys.data.dataset import Dataset, Part
from recsys.data.impressions import HARD_KINDS
from recsys.data.ragged import Timeline, along_rows
from recsys.data.serving_data import ServingData
from recsys.funnel.files import RANKER_WEIGHTS, read_notes, save_negatives, write_notes
from recsys.funnel.mining import mine
from recsys.funnel.ranking import fit_ranker
from recsys.models.config import Automatic
from recsys.models.ranker import Ranker
from recsys.objectives.hard import own_items, without_own
from recsys.objectives.losses import Softmax
from recsys.objectives.mining import MiningConfig
from recsys.objectives.negatives import NegativesConfig
from recsys.sources.neighbours import ItemKnn
from recsys.training.config import Recipe, TrainConfig
from recsys.training.fit import fit

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    """All but the data that decides the negatives. The loss, the model and the mix are no part."""

    config: MiningConfig
    hardware: TrainConfig

    @classmethod
    def parse(cls, values: dict[str, Any]) -> Self:
        """From `Recipe.mining`."""
        return cls(MiningConfig(**values["mining"]), TrainConfig(**values["hardware"]))

    def source(self, dataset: Dataset) -> str:
        rows = dataset.impressions
        has_skips = bool(rows and (~rows.clicked & (rows.parts == Part.TRAIN)).any())
        source = self.config.source
        if source == "log" and not dataset.funnel:
            raise ConfigError("negatives.mining.source is 'log', which needs data.funnel.")
        if source == "ranker" and not has_skips:
            raise ConfigError(
                "negatives.mining.source is 'ranker', which learns from rows that were shown and "
                "not chosen. Set data.positives, or use 'band'."
            )
        if source == "auto":
            return "log" if dataset.funnel else "ranker" if has_skips else "band"
        return source

    def ranker(self, dataset: Dataset) -> tuple[Ranker | None, dict[str, float]]:
        """None unless it is the source."""
        torch.set_num_threads(self.hardware.threads)
        return fit_ranker(dataset, self.config) if self.source(dataset) == "ranker" else (None, {})

    def negatives(self, dataset: Dataset, ranker: Ranker | None) -> np.ndarray:
        """[events, kinds, keep] items, with -1 after the last of a list."""
        config = self.config
        if self.source(dataset) == "log":
            return without_own(_logged(dataset, config.keep), dataset)
        if self.source(dataset) == "neighbours":
            return without_own(_rejected_neighbours(dataset, config), dataset)
        train = self.hardware.model_copy(update={"epochs": config.epochs})
        model = Automatic(dimension=config.dimension)
        with quiet("recsys.training"):
            base = fit(dataset, Recipe(model, Softmax(), NegativesConfig(), train, config.seed))
        return mine(dataset, base, ranker, own_items(dataset), config)

    def write_ranker(self, dataset: Dataset, folder: Path) -> dict[str, float] | None:
        """Train and store the ranker, and return its report. None if it is not needed."""
        ranker, report = self.ranker(dataset)
        if ranker is None:
            return None
        save_file(ranker.state_dict(), folder / RANKER_WEIGHTS)
        write_notes(folder / RANKER_NOTES, trained=True, **report)
        logger.info("Trained the ranker. %s", " ".join(f"{k}: {v:.3f}" for k, v in report.items()))
        return report

    def write_negatives(self, dataset: Dataset, rankers: Path, folder: Path) -> dict[str, Any]:
        """Mine with the ranker stored in `rankers`, store the result, and return its counts."""
        ranker = Ranker(dataset) if read_notes(rankers / RANKER_NOTES)["trained"] else None
        if ranker:
            ranker.load_state_dict(load_file(rankers / RANKER_WEIGHTS))
        counts = save_negatives(self.negatives(dataset, ranker), folder, self.source(dataset))
        summary = "From the %s, %d events have hard negatives, and %d very hard."
        logger.info(summary, *counts.values())
        return counts


def hard_negatives(dataset: Dataset, recipe: Recipe) -> np.ndarray | None:
    """What `fit` takes as `hard`. None if the recipe has no use for them."""
    if recipe.mining is None:
        return None
    job = Job.parse(recipe.mining)
    return job.negatives(dataset, job.ranker(dataset)[0])


def _logged(dataset: Dataset, keep: int) -> np.ndarray:
    """The items most lately dropped for the user, up to and including each event's time."""
    assert dataset.funnel
    funnel, events = dataset.funnel, dataset.events_in(Part.TRAIN)
    users, times = dataset.events.owners[events], dataset.events.times[events]
    hard = np.full((len(dataset.weights), len(HARD_KINDS), keep), -1, dtype=np.int32)
    for kind in np.unique(funnel.kinds):
        owners, items, moments = (
            c[funnel.kinds == kind] for c in (funnel.users, funnel.items, funnel.times)
        )
        starts = np.searchsorted(owners, users)
        stops = Timeline(owners, moments).before(users, times + 1)
        for place in range(keep):
            rows = stops - 1 - place
            hard[events, kind, place] = np.where(rows >= starts, items[rows.clip(0)], -1)
    return hard


def _rejected_neighbours(dataset: Dataset, config: MiningConfig) -> np.ndarray:
    """What the `item_knn` source proposes after each event's predecessor, within each band."""
    bands, rng = (config.hard_ranks, config.very_hard_ranks), np.random.default_rng(config.seed)
    source = ItemKnn(neighbours=max(stop for _, stop in bands))
    found = source.fit(ServingData.as_of(dataset, Part.VALIDATION))
    order = np.argsort(-found["weights"], kind="stable")
    ranked = along_rows(np.where(found["weights"] > 0, found["neighbours"], -1), order)
    events = np.setdiff1d(dataset.events_in(Part.TRAIN), dataset.events.offsets)
    hard = np.full((len(dataset.weights), len(HARD_KINDS), config.keep), -1, dtype=np.int32)
    for kind, band in enumerate(bands):
        ranks = np.sort(rng.integers(*band, size=(len(events), config.keep)))
        hard[events, kind] = ranked[dataset.events.items[events - 1, None], ranks]
    return hard
