"""The pipeline's evaluation, repeated at earlier cutoffs. Nothing is published."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from recsys.common import paths
from recsys.common.digests import json_digest
from recsys.common.errors import ConfigError, DataError
from recsys.common.logs import quiet
from recsys.common.storage import write_csv
from recsys.config import Config
from recsys.data.dataset import NEVER, Dataset, Part
from recsys.data.periods import as_text, end_of
from recsys.data.prepare import prepare
from recsys.data.splits import Assignment, GlobalTime, Log, Split
from recsys.evaluation.comparison import compare
from recsys.evaluation.verdict import standing
from recsys.experiments.datasets import Datasets
from recsys.funnel.negatives import hard_negatives
from recsys.reporting.charts import lines
from recsys.reporting.pages import render
from recsys.training.assembly import Assembly
from recsys.training.fit import fit

logger = logging.getLogger(__name__)
Row = dict[str, Any]
SYSTEMS = ("model", "tower", "best_baseline")


class Between(Split):
    """A split by time at given moments, which drops every event from `end` on."""

    validation: int
    test: int
    end: int

    def assign(self, log: Log) -> Assignment:
        edges = [self.validation, self.test, self.end]
        parts = np.searchsorted(edges, log.events.times, side="right").astype(np.int8)
        return Assignment(parts, (self.validation, self.test))


def backtest(config: Config, folds: int) -> list[Row]:
    """Return a row for each fold and headline metric. The last fold is the pipeline's test."""
    loaded, rows = Datasets().get(config.check()), []
    splits = list(rolling_splits(config.split, loaded.dataset, folds))[::-1]
    group = f"backtest-{json_digest([config.composed(), loaded.digest])[:8]}"
    with config.track("backtest", group, loaded.digest) as tracker:
        for fold, split in enumerate(splits, start=1):
            logger.info("Fold %d of %d", fold, folds)
            try:
                dataset = prepare(config.data, split, config.project).dataset
            except DataError as error:
                raise DataError(f"In fold {fold}: {error} Try fewer folds.") from None
            found = [{"fold": fold} | row for row in _evaluate(config, dataset)]
            figures = {name: {row["metric"]: row[name] for row in found} for name in SYSTEMS}
            tracker.log({"fold": fold, "backtest": figures})
            rows += found
    return rows


def rolling_splits(split: Split, dataset: Dataset, folds: int) -> Iterator[Between]:
    """Yield splits from the latest back. Each test ends where the one before it in time begins.

    They are as long as the project's: in time if that was a date or a duration, else in events.
    """
    if not (isinstance(split, GlobalTime) and dataset.traits.cutoffs):
        raise ConfigError("A back-test needs a split by time. Set split.name to time.")
    times, (validation, test), end = np.sort(dataset.events.times), dataset.traits.cutoffs, NEVER
    by_time = isinstance(split.test, str) and split.test != "auto"
    starts = np.array([validation, test]) if by_time else np.searchsorted(times, [validation, test])
    step = (end_of(times) + 1 if by_time else len(times)) - starts[1]
    for back in range(folds):
        moved = starts - back * step
        validation, test = (moved if by_time else times[moved.clip(0)]).tolist()
        if validation <= times[0]:
            raise ConfigError(f"The log is too short for {folds} folds. It has room for {back}.")
        yield Between(validation=validation, test=test, end=end)
        end = test


def _evaluate(config: Config, dataset: Dataset) -> Iterator[Row]:
    with quiet("recsys.training"):
        hard = hard_negatives(dataset, config.recipe)
        trained = fit(dataset, config.recipe, hard=hard)
        built = Assembly(dataset, trained, config.plan, hard, explains=False)
        found = compare(built.validation, built.snapshot, built.selection, dataset, config.evaluate)
    if not found.verdict:
        raise ConfigError("A back-test needs a source beside the tower, as its baseline.")
    times, users = (
        dataset.events.times[dataset.events_in(Part.TEST)],
        found.metrics["test"]["users"],
    )
    period = (
        {"from": as_text(times.min()), "to": as_text(times.max())} if dataset.traits.timed else {}
    )
    for row in found.verdict:
        yield period | {
            "users": users,
            "metric": row["metric"],
            "model": float(row["model"]),
            "tower": found.metrics["tower"]["test"][row["metric"]],
            "best_baseline": float(row["theirs"]),
            "baseline": row["baseline"],
            "lead": row["mean"],
            "low": row["low"],
            "high": row["high"],
            "verdict": standing(row, users),
        }


def write_backtest(config: Config, rows: list[Row]) -> Path:
    """Write the table and the page, and return their folder."""
    folder, simulated = config.project / paths.BACKTEST, config.data.simulate is not None
    write_csv(folder / "table.csv", rows)
    charts = [
        lines([row for row in rows if row["metric"] == metric], "fold", SYSTEMS, metric)
        for metric in config.evaluate.headline
    ]
    page = render("backtest.html", rows=rows, charts=charts, simulated=simulated)
    (folder / "report.html").write_text(page, encoding="utf-8")
    return folder
