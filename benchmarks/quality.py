"""Test quality with default settings, from `recsys init` through `dvc repro`, over seeds.

python benchmarks/quality.py [--seeds N] [NAME ...]
"""

import argparse
import os
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from common import measured, print_table

from recsys.params_file import write_values
from recsys.storage import read_json

DATA = Path(os.environ["RECSYS_DATA_DIR"]).resolve()
RETAIL = ["--interactions", DATA / "online-retail/online_retail.csv.gz"]
[KUAIRAND] = DATA.glob("kuairand-pure*")
PUBLISHED = ["hit_rate@10", "ndcg@10"]


def preset(name, *others):
    return [f"--set={value}" for value in (f"data.name={name}", *others)]


CASES = {
    "beauty": (PUBLISHED, preset("amazon-beauty", "split.name=leave_one_out")),
    "beauty-ids": (
        PUBLISHED,
        preset("amazon-beauty", "split.name=leave_one_out", "data.item_features={}"),
    ),
    "ml-1m": (PUBLISHED, preset("ml-1m", "split.name=leave_one_out")),
    "gowalla": (["recall@20"], preset("gowalla")),
    "retail": (["recall@50"], [*RETAIL, "--set=data.repeats=false"]),
    "retail-repeats": (["recall@50"], RETAIL),
    "kuairand": (
        ["recall@50"],
        [
            *("--interactions", KUAIRAND / "log_standard_*.csv"),
            *("--items", KUAIRAND / "video_features_basic_pure.csv"),
            *("--users", KUAIRAND / "user_features_pure.csv"),
        ],
    ),
    "ml-latest-small": (
        ["recall@50"],
        [
            *("--interactions", DATA / "ml-latest-small/ratings.csv"),
            *("--items", DATA / "ml-latest-small/movies.csv"),
        ],
    ),
}


def run_case(name, seeds):
    shown, flags = CASES[name]
    runs, costs = [], []
    with TemporaryDirectory() as folder:
        project = Path(folder)
        measured(["recsys", "init", project, *flags], project)
        for seed in range(seeds):
            write_values(project, {"seed": seed})
            measured(["dvc", "repro", "prepare"], project)
            seconds, memory = measured(["dvc", "repro", "--single-item", "train"], project)
            costs.append((seconds, max(memory, measured(["dvc", "repro", "evaluate"], project)[1])))
            runs.append(read_json(project / "reports/metrics.json"))
    rows = []
    for metric in shown:
        ours = np.array([run["test"][metric] for run in runs])
        baselines = {name: found["test"][metric] for name, found in runs[0]["baselines"].items()}
        best = max(baselines, key=baselines.get)
        rows.append(
            {
                "data": name,
                "metric": metric,
                "users": runs[0]["test"]["users"],
                "model": ours.mean(),
            }
            | {"sd": ours.std(ddof=1) if seeds > 1 else "", "best baseline": best}
            | {"its figure": baselines[best], "lead": f"{ours.mean() / baselines[best] - 1:+.0%}"}
            | {
                "train stage (s)": round(np.median(costs, axis=0)[0]),
                "GB": round(np.max(costs, axis=0)[1], 1),
            }
        )
    return rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(CASES))
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    for name in options.names:
        print_table(run_case(name, options.seeds))
