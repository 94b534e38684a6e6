"""Running trials, in this process or in several."""

import logging
import multiprocessing
import os
import time
import warnings
from threading import Thread
from typing import Any

import optuna
from filelock import FileLock
from optuna.exceptions import UpdateFinishedTrialError
from optuna.samplers import PartialFixedSampler, TPESampler
from optuna.trial import TrialState

from recsys.common.digests import json_digest
from recsys.common.logs import quiet, set_up_logging
from recsys.config import Config
from recsys.data.dataset import Part
from recsys.evaluation.metrics import RANKING_METRICS
from recsys.experiments.datasets import Datasets
from recsys.experiments.measures import evaluation_for, figure, measure_plan, plan_for
from recsys.experiments.sweep.space import Values
from recsys.experiments.sweep.study import Sweep, claim, counted, fixed_values, heartbeat
from recsys.reporting.keys import log_epoch
from recsys.training.assembly import Assembly
from recsys.training.callbacks import EachEpoch
from recsys.training.defaults import resolve
from recsys.training.fit import fit
from recsys.training.trained import Trained

logger = logging.getLogger(__name__)
RANDOM_TRIALS = 8


def run_workers(sweep: Sweep, datasets: Datasets, workers: int) -> None:
    """This process is one of the workers."""
    context = multiprocessing.get_context("spawn")
    others = [context.Process(target=_child, args=[sweep], daemon=True) for _ in range(workers - 1)]
    for process in others:
        process.start()
    work(sweep, datasets)
    for process in others:
        process.join()
    if any(process.exitcode for process in others):
        work(sweep, datasets)


def work(sweep: Sweep, datasets: Datasets) -> None:
    """Run trials until the study's budget or the deadline is reached."""
    study, config = sweep.open(), sweep.config
    sweep.folder.mkdir(exist_ok=True)
    latest: dict[str, Trained] = {}
    while sweep.deadline is None or time.time() < sweep.deadline:
        with FileLock(sweep.folder / ".claim.lock"):
            trial = claim(study, sweep.trials)
        if trial is None:
            return
        values = _choose(sweep, study, trial)
        start = time.perf_counter()
        figures, state = None, TrialState.COMPLETE
        notes: dict[str, Any] = {}
        try:
            with heartbeat(trial), quiet("recsys.training"):
                figures = _train(sweep, trial, config.override(values), datasets, latest)
            outcome = "  ".join(
                map("{} {:.4f}".format, sweep.space.objectives, figures, strict=False)
            )
        except optuna.TrialPruned:
            state, outcome = TrialState.PRUNED, "pruned"
        except Exception as error:
            state, outcome = TrialState.FAIL, f"failed ({error})"
            notes["error"] = str(error)
        try:
            for key, value in (notes | {"seconds": time.perf_counter() - start}).items():
                trial.set_user_attr(key, value)
            study.tell(trial, figures, state)
        except UpdateFinishedTrialError:
            outcome = "given to another worker, as this one was silent"
        done = sum(trial.state.is_finished() for trial in counted(study))
        logger.info(
            "[%d/%s] trial %d: %s after %.0f s  %s",
            *(done, sweep.trials or "-", trial.number, outcome, time.perf_counter() - start),
            " ".join(f"{key}={value}" for key, value in values.items()),
        )


def _choose(sweep: Sweep, study: optuna.Study, trial: optuna.Trial) -> Values:
    config, space = sweep.config, sweep.space
    # Seeded by the trial's number, so that workers and resumed runs never repeat a draw.
    seed = (config.recipe.seed * 100_003 + trial.number) % 2**32
    study.sampler = TPESampler(seed=seed, n_startup_trials=RANDOM_TRIALS, multivariate=False)
    values = fixed_values(study, trial)
    if values is None:
        values = space.sample(trial, config)
    else:
        # The sampler learns from those of the values that lie inside the space.
        inside = {key: value for key, value in values.items() if space.dimensions[key].holds(value)}
        with warnings.catch_warnings(action="ignore"):
            study.sampler = PartialFixedSampler(inside, study.sampler)
        for key in inside:
            space.dimensions[key].suggest(trial, key)
    trial.set_user_attr("values", values)
    return values


def _train(
    sweep: Sweep,
    trial: optuna.Trial,
    config: Config,
    datasets: Datasets,
    latest: dict[str, Trained],
) -> list[float]:
    loaded, objectives = datasets.get(config), sweep.space.objectives
    recipe = resolve(config.recipe, loaded.dataset)
    # Epochs are compared on train.monitor, which says little about a slice or coverage.
    prunes = sweep.pruning and len(objectives) == 1 and objectives[0].startswith(RANKING_METRICS)
    is_start = trial.user_attrs["values"] in trial.study.user_attrs["recsys"]["starts"]
    name = f"trial-{trial.number}"
    with config.track("trial", f"study-{sweep.name}", loaded.digest, name) as tracker:

        def on_epoch(row: dict[str, float]) -> None:
            log_epoch(tracker, row)
            if prunes and row["epoch"] < recipe.train.epochs:
                trial.report(
                    row[recipe.train.monitor], int(100 * row["epoch"] / recipe.train.epochs)
                )
                if trial.should_prune() and not is_start:
                    raise optuna.TrialPruned

        try:
            job, hard = json_digest([loaded.digest, recipe.dump()]), loaded.hard_negatives(recipe)
            # Trials that differ only in sources or the blend share the towers.
            if job not in latest:
                latest.clear()
                latest[job] = fit(
                    loaded.dataset, recipe, hard=hard, callbacks=[EachEpoch(on_epoch)]
                )
        except optuna.TrialPruned:
            tracker.log({"pruned": True})
        else:
            plan = plan_for(config, sweep.space.dimensions)
            assembly = Assembly(loaded.dataset, latest[job], plan, explains=False)
            found = measure_plan(assembly, Part.VALIDATION, evaluation_for(config, objectives))
            figures = [figure(found, measure) for measure in objectives]
            tracker.log({"objective": figures[0], "validation": found.overall, "pruned": False})
            return figures
    raise optuna.TrialPruned


def _child(sweep: Sweep) -> None:
    def die_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    set_up_logging()
    Thread(target=die_with_parent, daemon=True).start()
    work(sweep, Datasets())
