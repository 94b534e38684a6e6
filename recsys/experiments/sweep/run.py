"""A whole sweep: open the study, run its trials, and write what it found."""

import re
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from recsys.common.errors import ConfigError
from recsys.config import Config
from recsys.experiments.datasets import Datasets
from recsys.experiments.sweep.space import Space
from recsys.experiments.sweep.study import Sweep, begin
from recsys.experiments.sweep.summary import summarise, write_summary
from recsys.experiments.sweep.worker import run_workers


def run_sweep(
    config: Config,
    name: str,
    trials: int | None,
    minutes: float | None,
    workers: int,
    storage: str | None,
    study: str | None,
    seeds: int | None,
    pruning: bool,
    apply: bool,
) -> tuple[Path, dict[str, Any]]:
    """Take the options of `recsys sweep`, and return the reports' folder and the best trial."""
    datasets = Datasets()
    space = Space.load(config.project, name).suited_to(config)
    if not re.fullmatch(r"\w[\w.-]*", study := study or name):
        raise ConfigError("A study's name may hold letters, digits, dots, dashes and underscores.")
    job = Sweep(config.project, config.params, space, study, storage, trials, None, pruning)
    if trials is None and minutes is None:
        # With no budget, `--apply` and `--seeds` act on the trials that there are.
        job = replace(job, trials=0 if (apply or seeds) and job.open().trials else space.trials)
    opened = begin(job, datasets)
    if minutes is not None:
        job = replace(job, deadline=time.time() + 60 * minutes)
    run_workers(job, datasets, workers)
    summary = summarise(job, opened, datasets, seeds)
    # Where the current params are the best, those that are `auto` stay so.
    best, current = summary["best"], space.values_in(config, datasets.get(config).dataset)
    changes = {} if best["params"].items() <= current.items() else best["params"]
    return write_summary(job, opened, summary), best | {"changes": changes}
