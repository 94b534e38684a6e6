"""What a study found: its best trials, a table, a page, and the finalists over several seeds."""

import warnings
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import optuna
from optuna.trial import FrozenTrial, TrialState

from recsys.common import paths
from recsys.common.errors import TrainingError
from recsys.common.logs import quiet
from recsys.common.storage import write_csv, write_json
from recsys.data.dataset import Part
from recsys.experiments.datasets import Datasets
from recsys.experiments.measures import sign
from recsys.experiments.runs import stored_run
from recsys.experiments.sweep.study import Sweep, counted
from recsys.reporting.charts import Chart, bars, drawing
from recsys.reporting.pages import render

FINALISTS = 3
Json = dict[str, Any]


def summarise(sweep: Sweep, study: optuna.Study, datasets: Datasets, seeds: int | None) -> Json:
    """`best` leads on the first objective: over the seeds, if the finalists were rerun."""
    objectives, direction = sweep.space.objectives, sign(sweep.space.objectives[0])
    trials = [trial for trial in counted(study) if trial.state.is_finished()]
    complete = [trial for trial in trials if trial.state == TrialState.COMPLETE]
    if not complete:
        causes = [trial.user_attrs["error"] for trial in trials if "error" in trial.user_attrs]
        raise TrainingError(" ".join(["No trial has completed.", *causes[:1]]))

    def entry(trial: FrozenTrial) -> Json:
        figures = dict(zip(objectives, trial.values, strict=True))
        return {"trial": trial.number, "validation": figures, "params": trial.user_attrs["values"]}

    def ranked(some: list[FrozenTrial]) -> list[Json]:
        return [entry(trial) for trial in sorted(some, key=lambda t: -direction * t.values[0])]

    front = ranked(study.best_trials)
    summary = {
        "study": sweep.name,
        "objectives": objectives,
        "simulated": sweep.config.data.simulate is not None,
        "trials": Counter(trial.state.name.lower() for trial in trials),
        "best": front[0],
        "front": front,
        "importances": _importances(trials, direction),
    }
    if seeds:
        candidates = (front if len(objectives) > 1 else ranked(complete))[:FINALISTS]
        finalists = [_over_seeds(sweep, datasets, finalist, seeds) for finalist in candidates]
        best = max(finalists, key=lambda finalist: direction * finalist["mean"][objectives[0]])
        summary |= {"finalists": finalists, "best": best}
    return summary


def write_summary(sweep: Sweep, study: optuna.Study, summary: Json) -> Path:
    """Write the summary, the table of trials and the page, and return their folder."""
    objectives = sweep.space.objectives
    rows = [
        {"trial": trial.number, "state": trial.state.name.lower()}
        | {
            measure: trial.values[place] if trial.state == TrialState.COMPLETE else None
            for place, measure in enumerate(objectives)
        }
        | {key: trial.user_attrs["values"].get(key) for key in sweep.space.dimensions}
        | {"seconds": round(trial.user_attrs["seconds"]), "error": trial.user_attrs.get("error")}
        for trial in counted(study)
        if trial.state.is_finished()
    ]
    folder = sweep.project / paths.REPORTS / "sweeps" / sweep.name
    write_json(folder / "summary.json", summary)
    write_csv(folder / "trials.csv", rows)
    importances = [{"key": key, "share": share} for key, share in summary["importances"].items()]
    page = render(
        "sweep.html",
        summary=summary,
        rows=rows,
        history=_history(rows, objectives[0]),
        importances=bars(importances, "key", ["share"], "importance") if importances else None,
        front=_front(rows, summary["front"], objectives) if len(objectives) > 1 else None,
    )
    (folder / "report.html").write_text(page, encoding="utf-8")
    return folder


def _over_seeds(sweep: Sweep, datasets: Datasets, finalist: Json, seeds: int) -> Json:
    """The seeds are new ones, as the search has flattered each finalist on its own."""
    config, objectives = sweep.config.override(finalist["params"]), sweep.space.objectives
    with quiet("recsys.training"):
        runs = [
            stored_run(
                *(config.override({"seed": seed}), datasets, objectives, Part.VALIDATION),
                group=f"study-{sweep.name}",
                name=f"trial {finalist['trial']}, seed {seed}",
                varied=sweep.space.dimensions,
            )
            for seed in range(config.recipe.seed + 1, config.recipe.seed + 1 + seeds)
        ]
    figures = {measure: np.array([run.figures[measure] for run in runs]) for measure in objectives}
    spread = {"sd": {m: values.std(ddof=1) for m, values in figures.items()}} if seeds > 1 else {}
    return finalist | {"seeds": seeds, "mean": {m: v.mean() for m, v in figures.items()}} | spread


def _importances(trials: list[FrozenTrial], direction: int) -> dict[str, float]:
    """From the trials' ranks, so that pruned ones count too. Empty with too few trials to tell."""

    def merit(trial: FrozenTrial) -> tuple[float, float]:
        if trial.state == TrialState.COMPLETE:
            return np.inf, direction * trial.values[0]
        return max(trial.intermediate_values.items())

    ranked = optuna.create_study(direction="maximize")
    for rank, trial in enumerate(
        sorted((t for t in trials if t.state != TrialState.FAIL), key=merit)
    ):
        drawn: Json = {"params": trial.params, "distributions": trial.distributions}
        ranked.add_trial(optuna.trial.create_trial(value=rank, **drawn))
    with suppress(ValueError), warnings.catch_warnings(action="ignore"):
        found = optuna.importance.get_param_importances(ranked)
        return {key: float(share) for key, share in found.items() if np.isfinite(share)}
    return {}


def _history(rows: list[Json], objective: str) -> Chart:
    complete = [row for row in rows if row["state"] == "complete"]
    numbers, figures = (np.array([row[key] for row in complete]) for key in ("trial", objective))
    with drawing("trial", f"validation {objective}") as chart:
        chart.axes.plot(numbers, figures, "o", label="completed")
        best = sign(objective) * np.maximum.accumulate(sign(objective) * figures)
        chart.axes.step(numbers, best, where="post", label="best so far")
        if stopped := [row["trial"] for row in rows if row["state"] != "complete"]:
            along = chart.axes.get_xaxis_transform()
            chart.axes.plot(
                stopped, [0.02] * len(stopped), "x", transform=along, label="pruned or failed"
            )
    return chart


def _front(rows: list[Json], front: list[Json], objectives: list[str]) -> Chart:
    x, y = objectives[:2]
    complete = [row for row in rows if row["state"] == "complete"]
    with drawing(x, y) as chart:
        chart.axes.plot(
            [row[x] for row in complete], [row[y] for row in complete], "o", label="trials"
        )
        points = np.array([[entry["validation"][x], entry["validation"][y]] for entry in front])
        chart.axes.plot(*points.T, "o-", label="Pareto front")
        for entry, point in zip(front, points, strict=True):
            chart.axes.annotate(entry["trial"], point, xytext=(4, 4), textcoords="offset points")
    return chart
