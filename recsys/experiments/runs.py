"""Whole training runs that are stored by what decides them, so that none is made twice."""

import logging
import time
from dataclasses import dataclass
from functools import partial

import numpy as np

from recsys import layout
from recsys.config import Config
from recsys.data.dataset import Part
from recsys.evaluation.evaluate import measure_model
from recsys.evaluation.metrics import RANKING_METRICS
from recsys.experiments.datasets import Datasets
from recsys.experiments.fingerprints import training_fingerprint
from recsys.experiments.keys import log_epoch
from recsys.experiments.measures import evaluation_for
from recsys.experiments.tracking import flatten, track
from recsys.storage import check_format, json_digest, replacing
from recsys.training.defaults import resolve
from recsys.training.fit import fit

FORMAT = 1
logger = logging.getLogger(__name__)


@dataclass
class Run:
    users: np.ndarray
    """[Q] ids."""
    by_user: dict[str, np.ndarray]
    """[Q] for each `slice/metric@k`, with NaN for a user outside the slice."""
    figures: dict[str, float]
    """By `Measure`."""
    seconds: float
    """Of training."""


def stored_run(
    config: Config, datasets: Datasets, measures: list[str], part: Part, group: str, name: str
) -> Run:
    loaded, evaluation = datasets.get(config), evaluation_for(config, measures)
    recipe = resolve(config.recipe, loaded.dataset)
    job = [loaded.digest, recipe.dump(), training_fingerprint(recipe), evaluation.dump(), part]
    path = config.project / layout.STUDIES / "runs" / f"{json_digest(job)}.npz"
    logger.info("%s: %s", name, "reusing a finished run" if path.exists() else "training")
    if not path.exists():
        checkpoint = path.with_suffix(".safetensors")
        with track(config, "variant", group, loaded.digest, name) as tracker:
            start = time.perf_counter()
            model = fit(loaded.dataset, recipe, checkpoint, partial(log_epoch, tracker)).model
            seconds = time.perf_counter() - start
            found = measure_model(model, loaded.dataset, part, evaluation)
            tracker.log({part.name.lower(): found.overall})
        users = np.array([loaded.dataset.users.ids[user] for user in found.task.users])
        arrays = {f"figure:{k}": v for k, v in flatten(found.slices | found.overall, "/").items()}
        for slice_name, hits in found.hits.items():
            for metric in (f"{kind}@{k}" for kind in RANKING_METRICS for k in evaluation.ks):
                values = arrays[f"by_user:{slice_name}/{metric}"] = np.full(len(users), np.nan)
                values[hits.targets > 0] = hits.by_user(metric)
        with replacing(path) as scratch:
            np.savez_compressed(scratch, format=FORMAT, users=users, seconds=seconds, **arrays)
        checkpoint.unlink(missing_ok=True)
    with np.load(path, allow_pickle=False) as stored:
        check_format(int(stored["format"]), FORMAT, path)
        by_user, figures = (
            {key.removeprefix(kind): stored[key] for key in stored if key.startswith(kind)}
            for kind in ("by_user:", "figure:")
        )
        figures = {key: float(value) for key, value in figures.items()}
        return Run(stored["users"], by_user, figures, float(stored["seconds"]))
