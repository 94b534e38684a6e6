"""The two ways to train on new events. Both work in memory, and publish nothing."""

from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from recsys.common.storage import Columns
from recsys.data.serving_data import ServingData
from recsys.data.trends import TrendTable, decayed_counts
from recsys.models.inference import embed_items, item_priors
from recsys.models.towers import TwoTower
from recsys.objectives.streaming import GapEstimate, StreamSampler
from recsys.releases.edits import reencoded, with_ids
from recsys.releases.release import Release
from recsys.sources.base import fitted, refreshed
from recsys.training.config import Recipe
from recsys.training.fit import run
from recsys.training.growth import grown
from recsys.training.hardware import device_of, return_freed_memory, set_up_cpu
from recsys.training.module import RetrievalModule
from recsys.updates.arrivals import Arrivals, Updated, merge
from recsys.updates.batches import DayBatches, StreamBatches
from recsys.updates.config import UpdateConfig
from recsys.updates.delivery import Delivery
from recsys.updates.gate import Gate


def update_full(
    current: Release, delivery: Delivery, recipe: Recipe, config: UpdateConfig
) -> Updated:
    """Train for one shuffled epoch on the delivery, from the last release that is whole."""
    return recomputed(trained_in_full(current, delivery, recipe, config))


def trained_in_full(
    current: Release, delivery: Delivery, recipe: Recipe, config: UpdateConfig
) -> Updated:
    """The first half of a full update, after which a caller may let go of `current`."""
    arrivals = merge(current.data, delivery, grow_vocabularies=True, train_on_known=True)
    merged, half_lives = arrivals.data, current.whole.data.half_lives
    is_earlier = merged.histories.times < arrivals.dataset.events.times[arrivals.in_file].min()
    recent = decayed_counts(merged.histories.where(is_earlier), len(merged.items), half_lives)
    past = replace(merged, recent=recent, half_lives=half_lives)
    recipe = _for_one_epoch(recipe, config.full_learning_rate)
    model, state, report = _train(
        current.whole, current, past, arrivals, recipe, config, incremental=False
    )
    release = _journalled(current, arrivals).with_model(model)
    return Updated(replace(release, data=merged, optimizer=state, patches=None), report)


def recomputed(trained: Updated) -> Updated:
    """The second half of a full update: new counts, sources and item vectors."""
    release, data = trained.release, trained.release.data.recounted()
    sources = fitted({name: old.source for name, old in release.sources.items()}, data)
    vectors = embed_items(release.model, data)
    return Updated(
        replace(release, data=data, item_vectors=vectors, sources=sources), trained.report
    )


def update_incremental(
    current: Release, delivery: Delivery, recipe: Recipe, config: UpdateConfig
) -> Updated:
    """Move only the id embeddings of the users and items in the new events, and count again."""
    if not len(delivery.events.items):
        return Updated(current, {"new_events": 0, "trained_on": 0})
    arrivals = merge(current.data, delivery, grow_vocabularies=False, train_on_known=False)
    recipe = _for_one_epoch(recipe, config.incremental_learning_rate, weight_decay=0.0)
    model, state, report = _train(
        current, current, arrivals.data, arrivals, recipe, config, incremental=True
    )
    merged, arrived = arrivals.data.recounted(), arrivals.dataset.events
    id_rows = merged.items.id_rows
    moved = np.flatnonzero(np.isin(id_rows, id_rows[arrived.items[arrivals.is_new]]))
    sources = refreshed(current.sources, merged, np.unique(arrived.items))
    release = replace(_journalled(current, arrivals), sources=sources, optimizer=state)
    release = reencoded(release.with_model(model), merged, moved)
    release.item_vectors[:, -1] = item_priors(model, merged)
    return Updated(release, report | {"items_reencoded": len(moved)})


def _journalled(release: Release, arrivals: Arrivals) -> Release:
    journal = release.journal.followed_by(arrivals.journal) if release.journal else arrivals.journal
    return replace(release, journal=journal)


def _train(
    start: Release,
    current: Release,
    past: ServingData,
    arrivals: Arrivals,
    recipe: Recipe,
    config: UpdateConfig,
    incremental: bool,
) -> tuple[TwoTower, Columns, dict[str, Any]]:
    """`past` has the merged entities, and the recent counts from before the file."""
    set_up_cpu(recipe.train)
    torch.manual_seed(recipe.seed)
    old, state = grown(start.model, start.optimizer, past)
    gate = Gate(current, arrivals, config)
    dataset = replace(arrivals.dataset, weights=arrivals.dataset.weights * ~gate.held_out)
    targets = dataset.events.where(dataset.weights > 0)
    report = {"new_events": int(arrivals.is_new.sum()), "trained_on": len(targets.items)}
    if not len(targets.items):
        return old, state, report

    device = device_of(recipe.train)
    moments = {name: torch.from_numpy(array) for name, array in state.items()}
    module = RetrievalModule(deepcopy(old).to(device), recipe, state=moments)
    if incremental:
        _train_only(
            module, dataset.items.id_rows[targets.items], dataset.users.id_rows[targets.owners]
        )
    trends = None
    if recipe.model.trend or old.items.engagement:
        speeds = slice(-recipe.model.trend_speeds, None)
        trends = TrendTable.build(
            targets, past.half_lives[speeds], past.recent[:, speeds], len(past.items)
        )
    if trends and old.items.engagement:
        # The figures are those that the starting weights were served with, from before the file.
        totals = with_ids(start.data, [], past.items.ids).engagement
        assert totals is not None
        trends = trends.beside(old.items.engagement.figures(past.items.features, totals)[:, None])
    estimate = _estimate(start).resized(len(past.items))
    sampler = StreamSampler(recipe.negatives, np.flatnonzero(past.items.id_rows), estimate)
    batches = (StreamBatches if incremental else DayBatches)(
        dataset, recipe, trends, sampler=sampler, device=device
    )
    trained = run(module, batches)
    return_freed_memory()
    state = {name: tensor.cpu().numpy() for name, tensor in trained.optimizer.items()}
    state |= {f"stream/{name}": array for name, array in vars(estimate).items()}
    model = trained.model.cpu().requires_grad_(True)
    return model, state, report | {"gate": gate.judge(old, model, past)}


def _train_only(module: RetrievalModule, item_rows: np.ndarray, user_rows: np.ndarray) -> None:
    model = module.model.requires_grad_(False)
    tables = [model.items.fields.ids, model.items.popularity, model.users.profile.ids]
    for table, rows in zip(tables, [item_rows, item_rows, user_rows], strict=True):
        if table is not None:
            table.requires_grad_(True).sparse = True
            movable = torch.zeros(table.num_embeddings, dtype=torch.bool)
            movable[rows.astype(np.int64)] = True
            module.optimizer.movable[table.weight] = movable.to(table.weight.device)


def _estimate(release: Release) -> GapEstimate:
    prefix, data = "stream/", release.data
    stored = {
        k.removeprefix(prefix): v for k, v in release.optimizer.items() if k.startswith(prefix)
    }
    if stored:
        return GapEstimate(**stored)
    return GapEstimate.from_counts(np.bincount(data.histories.items, minlength=len(data.items)))


def _for_one_epoch(recipe: Recipe, learning_rate: float, **changes: Any) -> Recipe:
    changes |= {"epochs": 1, "learning_rate": learning_rate, "next_period": 0.0}
    return replace(recipe, train=recipe.train.model_copy(update=changes))
