"""What pruning saved in a finished sweep, and each trial's overhead beyond its training.

Run it in the project, with the study's name. Pruned trials are run again to their end.
"""

import csv
import sys
from pathlib import Path

from common import print_table, stopwatch

from recsys.config import Config, parse_assignments
from recsys.data.dataset import Part
from recsys.evaluation.evaluate import measure_model
from recsys.experiments.datasets import Datasets
from recsys.experiments.measures import evaluation_for
from recsys.reporting.tracking import track
from recsys.training.fit import fit

config, datasets = Config.load(), Datasets()
with Path("reports/sweeps", sys.argv[1], "trials.csv").open() as file:
    trials = list(csv.DictReader(file))
with_pruning = without = 0.0
overheads = []
for trial in trials:
    with_pruning += float(trial["seconds"])
    if trial["state"] != "pruned":
        without += float(trial["seconds"])
        continue
    values = parse_assignments(
        f"{key}={cell}" for key, cell in trial.items() if "." in key and cell
    )
    with stopwatch() as whole:
        chosen = config.override(values)
        loaded = datasets.get(chosen)
        dataset, hard = loaded.dataset, loaded.hard_negatives(chosen.recipe)
        with track(chosen, "trial", "benchmark", ""):
            with stopwatch() as training:
                model = fit(dataset, chosen.recipe, hard=hard).model
            found = measure_model(
                model, dataset, Part.VALIDATION, evaluation_for(chosen, ["ndcg@10"])
            )
    without += whole[0]
    overheads.append(whole[0] / training[0] - 1)
    figure = found.overall["ndcg@10"]
    print(f"trial {trial['trial']}: {figure:.4f}, {whole[0]:.1f} s, overhead {overheads[-1]:.1%}")

row = {"pruned (s)": with_pruning, "unpruned (s)": without, "ratio": with_pruning / without}
print_table([row | {"median overhead": sorted(overheads)[len(overheads) // 2]}])
