"""`together` on held-out baskets, beside lift and popularity: Recall@10.

    python benchmarks/together.py LOG.csv ...

A log has `user_id,item_id,timestamp`, and a basket is what one user had at one moment. Each system
knows the events before the last tenth. It gets part of each later basket, and must find the rest.
Lift and popularity are tuned on the tenth before, and then counted again up to the test.
"""

import argparse
from itertools import product
from pathlib import Path

import numpy as np
from common import ROOT, one_job_a_core, print_table
from scipy import sparse

from recsys.config import Config
from recsys.data.dataset import Part
from recsys.data.prepare import prepare
from recsys.retrieval.requests import Request
from recsys.retrieval.retriever import Retriever
from recsys.training.assembly import Assembly
from recsys.training.fit import fit

K, MAX_BASKETS = 10, 3000
GIVEN = {
    "one item": lambda size: 1,
    "half": lambda size: size // 2,
    "all but one": lambda size: size - 1,
}


def baskets_of(events, items):
    """A sparse [baskets, items] matrix of ones, and each basket's time."""
    rows = events.moments()
    matrix = sparse.csr_array((np.ones(len(rows)), (rows, events.items)), (rows[-1] + 1, items))
    return (matrix > 0).astype(np.float32), events.times[np.unique(rows, return_index=True)[1]]


def cases(dataset, part, given):
    """Pairs of the items that are given and those that are to be found."""
    events = dataset.events.cut(dataset.bounds[:, part], dataset.bounds[:, part + 1])
    matrix, rng = baskets_of(events, len(dataset.items))[0], np.random.default_rng(0)
    baskets = [items for items in np.split(matrix.indices, matrix.indptr[1:-1]) if len(items) > 1]
    chosen = (rng.permutation(baskets[n]) for n in rng.permutation(len(baskets))[:MAX_BASKETS])
    return [np.split(items, [GIVEN[given](len(items))]) for items in chosen]


def recall(lists, pairs):
    return np.mean(
        [np.isin(rest, found).mean() for found, (_, rest) in zip(lists, pairs, strict=True)]
    )


def rivals(dataset, part):
    """By system and setting, a function from the given items to every item's score."""
    matrix, times = baskets_of(dataset.before(part), len(dataset.items))
    counts, pairs, ages = matrix.sum(axis=0), (matrix.T @ matrix).tocsr(), times.max() - times
    for days in (np.inf, 28, 7, 2):
        recent = np.exp2(-ages / 86_400e9 / days) @ matrix
        yield "popularity", days, lambda given, recent=recent: recent.copy()
    for floor, joined in product((1, 3, 10, 30, 100), ("sum", "max")):
        lifts = sparse.diags_array(1 / counts.clip(1)) @ pairs.multiply(pairs >= floor)
        lifts = (lifts @ sparse.diags_array(matrix.shape[0] / counts.clip(1))).tocsr()

        def score(given, lifts=lifts, joined=joined):
            # Popularity fills the list where too few pairs reach the floor.
            return getattr(lifts[given].toarray(), joined)(axis=0) + counts / counts.sum() / 1e3

        yield "lift", (floor, joined), score


def top(score, pairs):
    for given, _ in pairs:
        scores = score(given)
        scores[given] = -np.inf
        yield np.argpartition(-scores, K)[:K]


def prepared(log, seed=0):
    data = {"name": "files", "interactions": str(log), "time_column": "timestamp", "repeats": True}
    values = {"data": data, "split.test": 0.1, "split.validation": 0.1, "train.threads": 1}
    config = Config.load(ROOT).override(values | {"seed": seed})
    return config, prepare(config.data, config.split, ROOT).dataset


def theirs(log):
    dataset, best = prepared(log)[1], {}
    tuning = {given: cases(dataset, Part.VALIDATION, given)[:1000] for given in GIVEN}
    for name, setting, score in rivals(dataset, Part.VALIDATION):
        for given, pairs in tuning.items():
            best[given, name] = max(
                best.get((given, name), (-1,)), (recall(top(score, pairs), pairs), setting)
            )
    tests = {given: cases(dataset, Part.TEST, given) for given in GIVEN}
    return {
        (given, name): recall(top(score, pairs), pairs)
        for name, setting, score in rivals(dataset, Part.TEST)
        for given, pairs in tests.items()
        if best[given, name][1] == setting
    }


def ours(log, seed):
    config, dataset = prepared(log, seed)
    release = Assembly(dataset, fit(dataset, config.recipe), config.plan, explains=False).snapshot
    retriever, ids, found = Retriever(release), dataset.items.ids, {}
    for given in GIVEN:
        pairs = cases(dataset, Part.TEST, given)
        requests = [Request(history=[ids[n] for n in items], k=K) for items, _ in pairs]
        answers = retriever.recommend_many(requests, "together")
        found[given] = recall((dataset.items.find(answer.items) for answer in answers), pairs)
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", nargs="+", type=lambda path: Path(path).resolve())
    parser.add_argument("--seeds", type=int, default=3)
    options, rows = parser.parse_args(), []
    with one_job_a_core() as cores:
        jobs = {
            log: [
                cores.submit(theirs, log),
                *(cores.submit(ours, log, n) for n in range(options.seeds)),
            ]
            for log in options.logs
        }
        for (log, (others, *runs)), given in product(jobs.items(), GIVEN):
            own = np.array([run.result()[given] for run in runs])
            row = {name: others.result()[given, name] for name in ("lift", "popularity")}
            row |= {
                "together": own.mean(),
                "sd": own.std(),
                "lead": own.mean() / max(row.values()) - 1,
            }
            rows.append({"log": log.parent.name, "given": given} | row)
    print_table(rows)
