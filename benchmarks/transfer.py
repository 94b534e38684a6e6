"""Transfer between Amazon's Cloth and Sport through `dvc repro`, beside cross-domain co-occurrence.

python benchmarks/transfer.py [cloth | sport]

Held-out users have no event in the target domain. Co-occurrence is tuned on validation.
"""

import sys
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from common import measured, print_table
from scipy import sparse

from recsys.config import Config
from recsys.data.dataset import Dataset, Part
from recsys.evaluation.folds import Fold
from recsys.evaluation.intervals import bootstrap
from recsys.experiments.ablation import Ablation
from recsys.experiments.datasets import Datasets
from recsys.experiments.runs import stored_run
from recsys.sources.ranking import rank_all

PRESETS = {"cloth": "amazon-cdr", "sport": "amazon-cdr-sport"}
METRIC = "recall@50"


def matrix(dataset):
    events = dataset.before(Part.VALIDATION)
    ones = np.ones(len(events.items), dtype=np.float32)
    return sparse.csr_array((ones, events.items, events.offsets), (len(events), len(dataset.items)))


def co_occurrence(source, target, part, damping, popularity):
    """[users] the recall of counting shared users between each source item and each target item."""
    rows = source.users.find(target.users.ids)
    theirs = matrix(source)[rows.clip(0)].multiply((rows >= 0)[:, None]).tocsr()
    fold, counts = Fold.build(target, part, sys.maxsize), target.train_counts
    scores = theirs[fold.users].multiply(theirs.sum(0).clip(1) ** -damping) @ (
        theirs.T @ matrix(target)
    )
    scores = (scores.toarray() + popularity * counts / counts.max()).astype(np.float32)
    ranking = rank_all(lambda block: scores[block], target.available(part), fold.histories, 51)
    return fold.hits(ranking).by_user(METRIC)


def direction(name, folder):
    [other] = set(PRESETS) - {name}
    for project, preset in (("source", PRESETS[other]), ("target", PRESETS[name])):
        measured(
            ["recsys", "init", project, f"--set=data.name={preset}", "--set=train.threads=1"],
            folder,
        )
    measured(["dvc", "repro", "export"], folder / "source")
    source, datasets = Dataset.load(folder / "source/artifacts/data"), Datasets()
    ablation = Ablation.load(folder / "target", "transfer")
    base = Config.load(folder / "target").override(ablation.base | {"data.name": PRESETS[name]})
    target = datasets.get(base).dataset
    settings = max(
        product((0, 0.5, 1), (0.001, 0.5, 2)),
        key=lambda tried: co_occurrence(source, target, Part.VALIDATION, *tried).mean(),
    )
    baseline = co_occurrence(source, target, Part.TEST, *settings)
    for label, values in ({"no transfer": {}} | ablation.variants).items():
        configs = [base.override(values | {"seed": seed}) for seed in range(ablation.seeds)]
        runs = [
            stored_run(config, datasets, [METRIC], Part.TEST, "transfer", label)
            for config in configs
        ]
        recalls = np.array([run.by_user[f"overall/{METRIC}"] for run in runs])
        lead = bootstrap((recalls - baseline) / baseline.mean())
        yield {
            "target": name,
            "model": label,
            METRIC: recalls.mean(),
            "sd": recalls.mean(axis=1).std(ddof=1),
            "co-occurrence": baseline.mean(),
            "lead": f"{lead.mean:+.0%} [{lead.low:+.0%}, {lead.high:+.0%}]",
            "seconds": np.mean([run.seconds for run in runs]),
        }


if __name__ == "__main__":
    for name in sys.argv[1:] or PRESETS:
        with TemporaryDirectory() as folder:
            print_table(list(direction(name, Path(folder))))
