"""Test quality on the published protocols: what is served, and the tower alone.

    python benchmarks/quality.py [--seeds N] [NAME ...]

A name is a file of `configs`. Its `before` is the quantile of "Time to Split" (Gusak et al. 2025):
the model knows the events up to it, and each user whose last event is later is asked for that one,
with all their other events as the request's history.
"""

import argparse
from itertools import pairwise

import numpy as np
from common import HERE, load, one_job_a_core, print_table

from recsys.config import read_yaml
from recsys.data.dataset import Part
from recsys.evaluation.evaluate import measure, measure_model
from recsys.evaluation.metrics import Hits
from recsys.retrieval.requests import Request
from recsys.retrieval.retriever import Retriever
from recsys.training.assembly import Assembly
from recsys.training.fit import fit

METRICS = ("hit_rate@10", "ndcg@10", "recall@20")
CASES = {path.stem: read_yaml(path) for path in sorted(HERE.glob("configs/*.yaml"))}


def assembled(params):
    config, dataset = load(params | {"train.threads": 1, "train.precision": "float32"})
    return config, Assembly(dataset, fit(dataset, config.recipe), config.plan, explains=False)


def held_out(params):
    config, assembly = assembled(params)
    dataset, served = assembly.dataset, Retriever(assembly.snapshot)
    found = {
        "served": measure(served, dataset, Part.TEST, config.evaluate),
        "tower": measure(served.tower_alone(), dataset, Part.TEST, config.evaluate),
        "tower, not trained on validation": measure_model(
            assembly.trained.model, dataset, Part.TEST, config.evaluate
        ),
    }
    return {name: measurement.overall for name, measurement in found.items()}


def later_than(quantile, params):
    whole = load(params)[1]
    events, ids = whole.events, whole.items.ids
    cutoff = int(np.quantile(events.times // 10**9, quantile))
    served = Retriever(assembled(params | {"data.filters": [f"timestamp <= {cutoff}"]})[1].served)
    asked = events.take(np.flatnonzero(events.times[events.offsets[1:] - 1] // 10**9 > cutoff))
    timed = [
        {"item_id": ids[n], "time": at // 10**9}
        for n, at in zip(asked.items, asked.times.tolist(), strict=True)
    ]
    histories = [timed[start:stop] for start, stop in pairwise(asked.offsets)]
    requests = [Request(history=history[:-1], k=20) for history in histories]
    found = {}
    for name, retriever in [("served", served), ("tower", served.tower_alone())]:
        lists = np.array([answer.items for answer in retriever.recommend_many(requests)])
        targets = np.array([[history[-1]["item_id"]] for history in histories])
        hits = Hits(lists == targets, np.ones(len(lists), dtype=int))
        found[name] = {"users": len(lists)} | {m: hits.by_user(m).mean() for m in METRICS}
    return found


def run_seed(name, seed):
    params = CASES[name] | {"seed": seed}
    quantile = params.pop("before", None)
    found = later_than(quantile, params) if quantile else held_out(params)
    print(
        name,
        seed,
        {system: [round(of[m], 4) for m in METRICS] for system, of in found.items()},
        flush=True,
    )
    return found


def rows_of(name, runs):
    for system in runs[0]:
        row = {"data": name, "system": system, "users": runs[0][system]["users"]}
        for metric in METRICS:
            values = np.array([run[system][metric] for run in runs])
            row[metric] = f"{values.mean():.4f} ± {values.std(ddof=len(runs) > 1):.4f}"
        yield row


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(CASES))
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    with one_job_a_core() as cores:
        jobs = {
            name: [cores.submit(run_seed, name, seed) for seed in range(options.seeds)]
            for name in options.names
        }
        for name, runs in jobs.items():
            print_table(list(rows_of(name, [run.result() for run in runs])))
