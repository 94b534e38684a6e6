"""Train the towers, resuming if an earlier run of the same job was killed."""

from collections.abc import Callable
from functools import partial

import numpy as np

from recsys.common import paths
from recsys.common.digests import json_digest
from recsys.common.logs import quiet
from recsys.common.storage import write_csv
from recsys.config import Config
from recsys.data.dataset import Dataset
from recsys.funnel.files import load_negatives
from recsys.project.stage_runs import job_digest, resumable, tracked
from recsys.reporting.keys import log_epoch
from recsys.reporting.tracking import Tracker
from recsys.training.callbacks import EachEpoch, Row
from recsys.training.distributed import joined, launch, needs_launch, rank
from recsys.training.fit import fit
from recsys.training.refit import Refits
from recsys.training.trained import Trained


def run(config: Config) -> None:
    recipe = config.recipe
    if needs_launch(recipe.train):
        launch(recipe.train, "stage", "train")
        return
    dataset = Dataset.load(config.project / paths.DATA).without_ids()
    hard = load_negatives(config.project / paths.MINED) if recipe.mining else None
    with joined(recipe.train, job_digest(config, recipe)):
        if rank() == 0:
            with tracked(config, "train") as tracker:
                _record(config, _train(config, dataset, hard, partial(log_epoch, tracker)), tracker)
        else:
            with quiet("recsys.training"):
                _train(config, dataset, hard, lambda _: None)


def _train(
    config: Config, dataset: Dataset, hard: np.ndarray | None, log: Callable[[Row], None]
) -> Trained:
    recipe, folder = config.recipe, config.project / paths.MODEL
    with resumable(config, "train", job_digest(config, recipe)) as job:
        trained = fit(dataset, recipe, job.with_suffix(".safetensors"), hard, [EachEpoch(log)])
        if rank() == 0 or recipe.train.shard:
            trained.save(folder)
        if recipe.train.shard:
            # The `export` stage is one process, which may have no room to train whole tables.
            release = config.plan.release
            Refits(dataset, trained, release, hard, job / json_digest(release.dump())).save(folder)
    return trained


def _record(config: Config, trained: Trained, tracker: Tracker) -> None:
    curves = [row | {"monitored": row[config.recipe.train.monitor]} for row in trained.curves]
    write_csv(config.project / paths.CURVES, curves)
    tracker.configure({"resolved": trained.recipe.dump()})
    tracker.log({"best_epoch": trained.best_epoch})
