"""Replaying a funnel: retrieve at every training position, and keep what would be rejected."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch

from recsys.data.dataset import Dataset, Histories
from recsys.data.exposures import HARD_KINDS
from recsys.funnel.config import MiningConfig
from recsys.funnel.ranking import Moments
from recsys.models.fields import FieldInputs
from recsys.models.inference import to_device
from recsys.models.ranker import Ranker
from recsys.retrieval.exact import rank_all
from recsys.training.batches import Batches
from recsys.training.preparation import trend_table
from recsys.training.step import Cursor
from recsys.training.trained import Trained

PAIRS_AT_ONCE = 2**15


@torch.no_grad()
def mine(
    dataset: Dataset, base: Trained, ranker: Ranker | None, barred: Histories, config: MiningConfig
) -> np.ndarray:
    """[events, kinds, keep] items, or -1. `barred` holds the items to pass over for each user."""
    hard = np.full((len(dataset.weights), len(HARD_KINDS), config.keep), -1, dtype=np.int32)
    rng, moments, owners = (
        np.random.default_rng(config.seed),
        Moments(dataset),
        dataset.events.owners,
    )
    bands = config.hard_ranks, config.very_hard_ranks
    for events, ranked in _retrieved(dataset, base, barred, max(stop for _, stop in bands)):
        for kind, band in enumerate(bands):
            for rows in np.array_split(
                np.arange(len(events)), 1 + len(events) * (band[1] - band[0]) // PAIRS_AT_ONCE
            ):
                own, candidates = events[rows], ranked[rows, slice(*band)]
                if ranker:
                    moment = (
                        dataset.events.times[own],
                        dataset.context_rows[own],
                        dataset.events.items[own],
                    )
                    merits = moments.score(ranker, owners[own], *moment, candidates.clip(0)).numpy()
                else:
                    merits = rng.random(candidates.shape)
                worst = np.argsort(np.where(candidates >= 0, merits, np.inf))[:, : config.keep]
                hard[own, kind, : worst.shape[1]] = np.take_along_axis(candidates, worst, axis=1)
    return hard


def _retrieved(
    dataset: Dataset, base: Trained, barred: Histories, depth: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """A step at a time, [P] events and the [P, depth] items that would be retrieved just before."""
    model, device, items = base.model, base.model.device, dataset.frequent_items()
    plain = {"id_dropout": 0, "feature_dropout": 0, "history_dropout": 0}
    recipe = replace(
        base.recipe,
        model=base.recipe.model.model_copy(update=plain),
        train=base.recipe.train.model_copy(update={"epochs": 1}),
    )
    trends, owners = trend_table(dataset, recipe), dataset.events.owners
    inputs = to_device(
        FieldInputs.of(dataset.items.features.take(items), dataset.items.id_rows[items]), device
    )
    snapshots = torch.from_numpy(trends.inputs[items]) if trends else torch.zeros(len(items), 0, 0)
    vectors, priors = (
        model.items(inputs),
        model.items.prior(inputs, snapshots.to(device)).T.contiguous(),
    )
    listed = torch.from_numpy(dataset.available_from[items] * bool(dataset.traits.cutoffs)).to(
        device
    )
    barred = barred.where(np.isin(barred.items, items))
    barred.items = np.searchsorted(items, barred.items)
    for step in Batches(dataset, recipe, trends, blank_rate=0).steps(Cursor()):
        batch = to_device(step.batch, device)
        real = batch.weights > 0
        users, periods = (
            model.users(batch.users, model.items(batch.items))[real],
            batch.periods[real],
        )
        events = batch.events[real].cpu().numpy()
        if not len(events):
            continue
        now = torch.from_numpy(dataset.events.times[events] * bool(dataset.traits.cutoffs)).to(
            device
        )

        def score(block: slice) -> torch.Tensor:
            scores = torch.addmm(priors[periods[block]], users[block], vectors.T)  # noqa: B023
            return scores.masked_fill_(listed > now[block, None], -torch.inf)  # noqa: B023

        everything = np.ones(len(items), dtype=bool)
        found = rank_all(score, everything, barred.take(owners[events]), depth).items
        yield events, np.where(found >= 0, items[found], -1)
