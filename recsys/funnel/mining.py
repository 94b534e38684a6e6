"""Replaying a funnel: retrieve at every training position, and keep what would be rejected."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from recsys.data.dataset import Dataset, Histories
from recsys.data.exposures import HARD_KINDS
from recsys.funnel.config import MiningConfig
from recsys.funnel.ranking import Moments
from recsys.models.fields import FieldInputs
from recsys.models.inference import to_device
from recsys.models.ranker import Ranker
from recsys.retrieval.exact import rank_among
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
    model, device, searched = base.model, base.model.device, dataset.frequent_items()
    recipe = replace(
        base.recipe,
        model=base.recipe.model.model_copy(update={"id_dropout": 0, "history_dropout": 0}),
        train=base.recipe.train.model_copy(update={"epochs": 1}),
    )
    items, trends, owners = (
        np.flatnonzero(searched),
        trend_table(dataset, recipe),
        dataset.events.owners,
    )
    inputs = FieldInputs.of(dataset.items.features.take(items), dataset.items.id_rows[items])
    inputs = to_device(inputs, device)
    snapshots = torch.from_numpy(trends.inputs[items]) if trends else torch.zeros(len(items), 0, 0)
    vectors, priors = (
        model.items(inputs),
        model.items.prior(inputs, snapshots.to(device)).T.contiguous(),
    )
    listed = torch.from_numpy(dataset.available_from[items]).to(device)

    def score(users: Tensor, periods: Tensor, times: Tensor, block: slice) -> Tensor:
        scores = torch.addmm(priors[periods[block]], users[block], vectors.T)
        if dataset.traits.cutoffs:
            scores.masked_fill_(listed > times[block, None], -torch.inf)
        return scores

    for step in Batches(dataset, recipe, trends, blank_rate=0).steps(Cursor()):
        batch = to_device(step.batch, device)
        real = batch.weights > 0
        if len(events := batch.events[real].cpu().numpy()):
            users = model.users(batch.users, model.items(batch.items))[real]
            times = torch.from_numpy(dataset.events.times[events]).to(device)
            scorer = partial(score, users, batch.periods[real], times)
            yield events, rank_among(scorer, searched, barred.take(owners[events]), depth).items
