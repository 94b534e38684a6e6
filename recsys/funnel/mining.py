"""Replaying a funnel: retrieve at every training position, and keep what would be rejected."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from recsys.data.dataset import Dataset
from recsys.data.histories import Histories
from recsys.data.impressions import HARD_KINDS
from recsys.funnel.ranking import Moments
from recsys.models.fields import FieldInputs
from recsys.models.inference import to_device
from recsys.models.ranker import Ranker
from recsys.objectives.mining import MiningConfig
from recsys.sources.ranking import rank_among
from recsys.training.batches.builder import Batches
from recsys.training.batches.step import Cursor
from recsys.training.preparation import trend_table
from recsys.training.trained import Trained

PAIRS_AT_ONCE = 2**15


@torch.no_grad()
def mine(
    dataset: Dataset, base: Trained, ranker: Ranker | None, barred: Histories, config: MiningConfig
) -> np.ndarray:
    """[events, kinds, keep] items, or -1. `barred` holds the items to pass over for each user."""
    hard = np.full((len(dataset.weights), len(HARD_KINDS), config.keep), -1, dtype=np.int32)
    rng, owners = np.random.default_rng(config.seed), dataset.events.owners
    moments = Moments(dataset) if ranker else None

    def merits(events: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        if not (ranker and moments):
            return rng.random(candidates.shape)
        log = dataset.events
        moment = owners[events], log.times[events], dataset.context_rows[events], log.items[events]
        return moments.score(ranker, *moment, candidates.clip(0)).numpy()

    bands = config.hard_ranks, config.very_hard_ranks
    for events, ranked in _retrieved(dataset, base, barred, max(stop for _, stop in bands)):
        for kind, (start, stop) in enumerate(bands):
            blocks = 1 + len(events) * (stop - start) // PAIRS_AT_ONCE
            for rows in np.array_split(np.arange(len(events)), blocks):
                own, candidates = events[rows], ranked[rows, start:stop]
                order = np.argsort(np.where(candidates >= 0, merits(own, candidates), np.inf))
                worst = np.take_along_axis(candidates, order[:, : config.keep], axis=1)
                hard[own, kind, : worst.shape[1]] = worst
    return hard


def _retrieved(
    dataset: Dataset, base: Trained, barred: Histories, depth: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """A step at a time, [P] events and the [P, depth] items that would be retrieved just before."""
    model, device, searched = base.model, base.model.device, dataset.frequent_items()
    nothing_hidden = {"id_dropout": 0, "history_dropout": 0, "feature_dropout": 0}
    recipe = replace(
        base.recipe,
        model=base.recipe.model.model_copy(update=nothing_hidden),
        train=base.recipe.train.model_copy(update={"epochs": 1}),
    )
    items, owners = np.flatnonzero(searched), dataset.events.owners
    trends = trend_table(dataset, recipe)
    inputs = FieldInputs.of(dataset.items.features.take(items), dataset.items.id_rows[items])
    inputs = to_device(inputs, device)
    snapshots = torch.from_numpy(trends.inputs[items]) if trends else torch.zeros(len(items), 0, 0)
    vectors = model.items(inputs)
    priors = model.items.prior(inputs, snapshots.to(device)).T.contiguous()
    listed = torch.from_numpy(dataset.available_from[items]).to(device)

    def score(users: Tensor, periods: Tensor, times: Tensor, block: slice) -> np.ndarray:
        scores = torch.addmm(priors[periods[block]], users[block], vectors.T)
        if dataset.traits.cutoffs:
            scores.masked_fill_(listed > times[block, None], -torch.inf)
        return scores.cpu().numpy()

    for step in Batches(dataset, recipe, trends, blank_rate=0, device=device).steps(Cursor()):
        batch = step.batch
        real = batch.weights > 0
        if len(events := batch.events[real].cpu().numpy()):
            users = model.users(batch.users, model.items(batch.items))[real]
            times = torch.from_numpy(dataset.events.times[events]).to(device)
            scorer = partial(score, users, batch.periods[real], times)
            yield events, rank_among(scorer, items, barred.take(owners[events]), depth).items
