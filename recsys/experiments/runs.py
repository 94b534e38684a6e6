"""Whole training runs that are stored by what decides them, so that none is made twice."""

import logging
import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from filelock import FileLock

from recsys.common import paths
from recsys.common.digests import files_digest, json_digest
from recsys.common.nested import flatten
from recsys.common.storage import check_format, read_json, replacing, write_json
from recsys.config import Config
from recsys.data.dataset import Part
from recsys.evaluation.metrics import RANKING_METRICS
from recsys.experiments.datasets import Datasets, Loaded
from recsys.experiments.measures import evaluation_for, measure_plan, plan_for
from recsys.project.fingerprints import custom_files, training_fingerprint
from recsys.reporting.keys import log_epoch
from recsys.reporting.tracking import Tracker
from recsys.training.assembly import Assembly
from recsys.training.callbacks import EachEpoch
from recsys.training.config import Recipe
from recsys.training.defaults import resolve
from recsys.training.fit import fit
from recsys.training.hardware import device_of
from recsys.training.side_models.finishing import finish
from recsys.training.trained import Trained

FORMAT = 1
logger = logging.getLogger(__name__)


@dataclass
class Run:
    """The figures of one trained model, overall and for each user."""

    users: np.ndarray
    """[Q] ids."""
    by_user: dict[str, np.ndarray]
    """[Q] for each `slice/metric@k`, with NaN for a user outside the slice."""
    figures: dict[str, float]
    """By `Measure`."""
    seconds: float
    """Of training."""


def stored_run(
    config: Config,
    datasets: Datasets,
    measures: list[str],
    part: Part,
    group: str,
    name: str,
    varied: Iterable[str] = (),
) -> Run:
    """Return the figures of a config, and train it only if they are not stored yet.

    They are the tower's alone, unless a key of `sources` or `blend` is among the `varied`.
    """
    loaded, evaluation = datasets.get(config), evaluation_for(config, measures)
    recipe = resolve(config.recipe, loaded.dataset)
    plan = plan_for(config, varied)
    code = [training_fingerprint(recipe), files_digest(custom_files(plan.sources.values()))]
    job = [loaded.digest, recipe.dump(), plan.dump(), code, evaluation.dump(), part]
    path = config.project / paths.STUDIES / "runs" / f"{json_digest(job)}.npz"
    logger.info("%s: %s", name, "reusing a finished run" if path.exists() else "training")
    if not path.exists():
        with config.track("variant", group, loaded.digest, name) as tracker:
            trained, seconds = _trained(config, loaded, recipe, tracker)
            hard = loaded.hard_negatives(recipe)
            assembly = Assembly(loaded.dataset, trained, plan, hard, explains=False)
            found = measure_plan(assembly, part, evaluation)
            tracker.log({part.name.lower(): found.overall})
        users = np.array([loaded.dataset.users.ids[user] for user in found.fold.users])
        arrays = {f"figure:{k}": v for k, v in flatten(found.slices | found.overall, "/").items()}
        for slice_name, hits in found.hits.items():
            for metric in (f"{kind}@{k}" for kind in RANKING_METRICS for k in evaluation.ks):
                values = arrays[f"by_user:{slice_name}/{metric}"] = np.full(len(users), np.nan)
                values[hits.targets > 0] = hits.by_user(metric)
        with replacing(path) as scratch:
            np.savez_compressed(scratch, format=FORMAT, users=users, seconds=seconds, **arrays)
    with np.load(path, allow_pickle=False) as stored:
        check_format(int(stored["format"]), FORMAT, path)
        by_user, figures = (
            {key.removeprefix(kind): stored[key] for key in stored if key.startswith(kind)}
            for kind in ("by_user:", "figure:")
        )
        figures = {key: float(value) for key, value in figures.items()}
        return Run(stored["users"], by_user, figures, float(stored["seconds"]))


def _trained(
    config: Config, loaded: Loaded, recipe: Recipe, tracker: Tracker
) -> tuple[Trained, float]:
    """The model and its seconds of training. Runs that differ only after training share it."""
    towers = recipe.towers_only()
    job = [loaded.digest, towers.dump(), training_fingerprint(recipe)]
    folder = config.project / paths.TRAINED / json_digest(job)
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):
        if not (folder / "seconds.json").exists():
            checkpoint, hard = folder / "checkpoint.safetensors", loaded.hard_negatives(recipe)
            start = time.perf_counter()
            trained = fit(
                loaded.dataset, towers, checkpoint, hard, [EachEpoch(partial(log_epoch, tracker))]
            )
            trained.save(folder)
            write_json(folder / "seconds.json", time.perf_counter() - start)
            checkpoint.unlink(missing_ok=True)
    trained, start = replace(Trained.load(folder), recipe=recipe), time.perf_counter()
    finish(trained.model.to(device_of(recipe.train)), loaded.dataset, recipe)
    return trained, read_json(folder / "seconds.json") + time.perf_counter() - start
