"""Train the towers, resuming if an earlier run of the same job was killed."""

from functools import partial

import numpy as np

from recsys.common import paths
from recsys.common.logs import quiet
from recsys.common.storage import write_csv
from recsys.config import Config
from recsys.data.dataset import Dataset
from recsys.funnel.files import load_negatives
from recsys.project.stage_runs import job_digest, resumable, tracked
from recsys.reporting.keys import log_epoch
from recsys.training.callbacks import EachEpoch
from recsys.training.distributed import joined, launch, needs_launch, rank
from recsys.training.fit import fit


def run(config: Config) -> None:
    recipe = config.recipe
    if needs_launch(recipe.train):
        launch(recipe.train, "stage", "train")
        return
    dataset = Dataset.load(config.project / paths.DATA)
    hard = load_negatives(config.project / paths.MINED) if recipe.mining else None
    with joined(recipe.train, job_digest(config, recipe)):
        if rank() == 0:
            _lead(config, dataset, hard)
        else:
            with quiet("recsys.training"):
                fit(dataset, recipe, hard=hard)


def _lead(config: Config, dataset: Dataset, hard: np.ndarray | None) -> None:
    with (
        tracked(config, "train") as tracker,
        resumable(config, "train", job_digest(config, config.recipe)) as job,
    ):
        checkpoint = job.with_suffix(".safetensors")
        trained = fit(
            dataset, config.recipe, checkpoint, hard, [EachEpoch(partial(log_epoch, tracker))]
        )
        trained.save(config.project / paths.MODEL)
        curves = [row | {"monitored": row[config.recipe.train.monitor]} for row in trained.curves]
        write_csv(config.project / paths.CURVES, curves)
        tracker.configure({"resolved": trained.recipe.dump()})
        tracker.log({"best_epoch": trained.best_epoch})
