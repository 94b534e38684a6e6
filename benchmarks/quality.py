"""Test quality over three seeds. A log from `recsys init` is set beside its best baseline.

python benchmarks/quality.py [NAME ...]
"""

import os
import sys
from pathlib import Path

import numpy as np
from common import HERE, load, one_job_a_core, print_table

from recsys.config import read_yaml
from recsys.data.dataset import Part
from recsys.data.serving_data import ServingData
from recsys.evaluation.evaluate import compare, measure_model
from recsys.project.proposal import propose
from recsys.releases.release import Release
from recsys.retrieval.retriever import Retriever
from recsys.training.fit import fit

SEEDS = 3
DATA = Path(os.environ["RECSYS_DATA_DIR"]).resolve()
RETAIL = {"interactions": "online-retail/online_retail.csv.gz"}
KUAIRAND = {
    "interactions": "kuairand-pure*/log_standard_*.csv",
    "items": "kuairand-pure*/video_features_basic_pure.csv",
    "users": "kuairand-pure*/user_features_pure.csv",
}
MOVIES = {"interactions": "ml-latest-small/ratings.csv", "items": "ml-latest-small/movies.csv"}
# The metrics, the params, and any files for which `recsys init` proposes the data section.
CASES = {
    **{
        path.stem: (["hit_rate@10", "ndcg@10", "recall@20"], read_yaml(path), None)
        for path in sorted(HERE.glob("configs/*.yaml"))
    },
    "retail": (["recall@50"], {"data.repeats": False}, RETAIL),
    "retail-repeats": (["recall@50"], {"data.repeats": True}, RETAIL),
    "kuairand": (["recall@50"], {}, KUAIRAND),
    "ml-latest-small": (["recall@50"], {}, MOVIES),
}


def run_seed(name, seed):
    """The test figures of the model and, with the first seed, of the baselines."""
    _, params, files = CASES[name]
    if files:
        paths = {table: str(DATA / path) for table, path in files.items()}
        params = {"data": propose({"name": "files"} | paths).data} | params
    config, dataset = load(params | {"seed": seed, "train.threads": 1})
    model = fit(dataset, config.recipe).model
    if seed or not files:
        return {"test": measure_model(model, dataset, Part.TEST, config.evaluate).overall}
    snapshot = Retriever(Release.build(model, ServingData.as_of(dataset, Part.TEST)))
    return compare(snapshot, dataset, config.evaluate).metrics


def rows_of(name, runs):
    for metric in CASES[name][0]:
        ours = np.array([run["test"][metric] for run in runs])
        row = {"data": name, "metric": metric, "users": runs[0]["test"]["users"]}
        row |= {"model": ours.mean(), "sd": ours.std(ddof=1)}
        if baselines := {
            n: found["test"][metric] for n, found in runs[0].get("baselines", {}).items()
        }:
            best = max(baselines, key=baselines.get)
            row |= {"best baseline": best, "its figure": baselines[best]}
            row |= {"lead": f"{ours.mean() / baselines[best] - 1:+.0%}"}
        yield row


if __name__ == "__main__":
    with one_job_a_core() as cores:
        jobs = {
            name: [cores.submit(run_seed, name, seed) for seed in range(SEEDS)]
            for name in sys.argv[1:] or CASES
        }
        for name, runs in jobs.items():
            print_table(list(rows_of(name, [run.result() for run in runs])))
