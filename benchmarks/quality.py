"""Test quality with default settings over three seeds, beside the best baseline.

python benchmarks/quality.py [NAME ...]
"""

import os
import sys
from pathlib import Path

import numpy as np
from common import load, print_table

from recsys.data.dataset import Part
from recsys.evaluation.evaluate import compare
from recsys.retrieval.release import Knowledge, Release
from recsys.retrieval.retriever import Retriever
from recsys.scaffold.proposal import propose
from recsys.training.fit import fit

SEEDS = 3
DATA = Path(os.environ["RECSYS_DATA_DIR"]).resolve()
PUBLISHED = {"split.name": "leave_one_out"}
RETAIL = {"interactions": "online-retail/online_retail.csv.gz"}
KUAIRAND = {
    "interactions": "kuairand-pure*/log_standard_*.csv",
    "items": "kuairand-pure*/video_features_basic_pure.csv",
    "users": "kuairand-pure*/user_features_pure.csv",
}
MOVIES = {"interactions": "ml-latest-small/ratings.csv", "items": "ml-latest-small/movies.csv"}
# The metrics, the params, and any files for which `recsys init` proposes the data section.
CASES = {
    "beauty": (["hit_rate@10", "ndcg@10"], PUBLISHED | {"data.name": "amazon-beauty"}, None),
    "beauty-ids": (
        ["hit_rate@10", "ndcg@10"],
        PUBLISHED | {"data.name": "amazon-beauty", "data.item_features": {}},
        None,
    ),
    "ml-1m": (["hit_rate@10", "ndcg@10"], PUBLISHED | {"data.name": "ml-1m"}, None),
    "gowalla": (["recall@20"], {"data.name": "gowalla"}, None),
    "retail": (["recall@50"], {"data.repeats": False}, RETAIL),
    "retail-repeats": (["recall@50"], {"data.repeats": True}, RETAIL),
    "kuairand": (["recall@50"], {}, KUAIRAND),
    "ml-latest-small": (["recall@50"], {}, MOVIES),
}


def run_case(name):
    shown, params, files = CASES[name]
    if files:
        paths = {table: str(DATA / path) for table, path in files.items()}
        params = {"data": propose({"name": "files"} | paths).data} | params
    config, dataset = load(params)
    runs = []
    for seed in range(SEEDS):
        model = fit(dataset, config.override({"seed": seed}).recipe).model
        snapshot = Retriever(Release.build(model, Knowledge.before(dataset, Part.TEST)))
        runs.append(compare(snapshot, dataset, config.evaluate).metrics)
    rows = []
    for metric in shown:
        ours = np.array([run["test"][metric] for run in runs])
        baselines = {name: found["test"][metric] for name, found in runs[0]["baselines"].items()}
        best = max(baselines, key=baselines.get)
        rows.append(
            {"data": name, "metric": metric, "users": runs[0]["test"]["users"]}
            | {"model": ours.mean(), "sd": ours.std(ddof=1), "best baseline": best}
            | {"its figure": baselines[best], "lead": f"{ours.mean() / baselines[best] - 1:+.0%}"}
        )
    return rows


if __name__ == "__main__":
    print_table([row for name in sys.argv[1:] or CASES for row in run_case(name)])
