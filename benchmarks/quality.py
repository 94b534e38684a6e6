"""The tower alone on the published protocols: test quality over three seeds.

python benchmarks/quality.py [NAME ...]
"""

import sys

import numpy as np
from common import HERE, load, one_job_a_core, print_table

from recsys.config import read_yaml
from recsys.data.dataset import Part
from recsys.evaluation.evaluate import measure_model
from recsys.training.fit import fit

SEEDS = 3
METRICS = ("hit_rate@10", "ndcg@10", "recall@20")
CASES = {path.stem: read_yaml(path) for path in sorted(HERE.glob("configs/*.yaml"))}


def run_seed(name, seed):
    config, dataset = load(CASES[name] | {"seed": seed, "train.threads": 1})
    model = fit(dataset, config.recipe).model
    return measure_model(model, dataset, Part.TEST, config.evaluate).overall


def rows_of(name, runs):
    for metric in METRICS:
        ours = np.array([run[metric] for run in runs])
        row = {"data": name, "metric": metric, "users": runs[0]["users"]}
        yield row | {"model": ours.mean(), "sd": ours.std(ddof=1)}


if __name__ == "__main__":
    with one_job_a_core() as cores:
        jobs = {
            name: [cores.submit(run_seed, name, seed) for seed in range(SEEDS)]
            for name in sys.argv[1:] or CASES
        }
        for name, runs in jobs.items():
            print_table(list(rows_of(name, [run.result() for run in runs])))
