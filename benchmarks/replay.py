"""Do incremental updates alone fall behind full ones? A replay of the second half of a log.

A model is trained on the first half. The rest arrives as seven days of equal numbers of events,
each in four files. Before a file is applied, every strategy recommends for the users in it, from
the same fresh histories and recent counts, so that only the weights differ.

    python benchmarks/replay.py [PRESET ...]
"""

import csv
import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from common import load, print_table

from recsys.data.dataset import Part
from recsys.data.serving_data import ServingData
from recsys.evaluation.folds import Fold
from recsys.evaluation.intervals import bootstrap
from recsys.releases.release import Release
from recsys.retrieval.retriever import Retriever
from recsys.sources.ranking import rank_all
from recsys.training.fit import fit
from recsys.updates.delivery import read_new
from recsys.updates.gate import UpdateRefused
from recsys.updates.modes import update_full, update_incremental

DAYS, FILES_A_DAY, SEEDS, K = 7, 4, 3, 50
HALVES = {"split.name": "time", "split.validation": 0.05, "split.test": 0.5}
STRATEGIES = ("frozen", "incremental only", "full only", "both", "daily popularity")


def write_events(dataset, events, path):
    users, items = dataset.events.owners[events], dataset.events.items[events]
    ids = [dataset.users.ids[user] for user in users], [dataset.items.ids[item] for item in items]
    with path.open("w", newline="") as file:
        rows = zip(*ids, dataset.events.times[events].tolist(), strict=True)
        csv.writer(file).writerows([("user_id", "item_id", "timestamp"), *rows])
    return str(path)


def moment(dataset, known, events):
    """What is known just before these events, and the fold of predicting them."""
    log, start = dataset.events, dataset.events.times[events].min()
    histories = log.where(log.times < start)
    recent = replace(known, histories=histories).recounted().recent
    pairs = np.unique(log.pairs[events[dataset.weights[events] > 0]])
    users, queries = np.unique(pairs >> 32, return_inverse=True)
    fold = Fold(Part.TEST, users, histories.take(users), queries, pairs & 0xFFFFFFFF)
    fresh = {"histories": histories, "recent": recent, "available": dataset.available_from < start}
    return fresh, fold


def replay(config, dataset, folder):
    """For each strategy, recall for every user in every file; and the updates that were refused."""
    trained = fit(dataset, config.recipe)
    known = ServingData.as_of(dataset, Part.TEST)
    state = {name: tensor.cpu().numpy() for name, tensor in trained.optimizer.items()}
    frozen = incremental = full = both = replace(
        Release.build(trained.model.cpu(), known), optimizer=state
    )
    base_of_both, refused = frozen, 0
    columns = {"user_column": "user_id", "item_column": "item_id", "time_column": "timestamp"}
    reader = config.override({f"data.{key}": value for key, value in columns.items()})
    reader = reader.override({"data.positives": [], "data.interactions": "events.csv"}).data

    def attempt(update, otherwise, *arguments):
        nonlocal refused
        try:
            return update(*arguments, trained.recipe, config.update).release
        except UpdateRefused:
            refused += 1
            return otherwise

    later, times = dataset.events_in(Part.TEST), dataset.events.times
    edges = np.quantile(
        times[later], np.arange(1, DAYS * FILES_A_DAY) / DAYS / FILES_A_DAY, method="lower"
    )
    files = np.searchsorted(edges, times[later], side="right")
    yesterday = np.argsort(times, kind="stable")[: -len(later)][-len(later) // DAYS :]
    recalls = {name: [] for name in STRATEGIES}
    for day in range(DAYS):
        counts = np.bincount(dataset.events.items[yesterday], minlength=len(known.items))
        popular = (counts + dataset.train_counts / dataset.train_counts.sum()).astype(np.float32)
        for number in range(day * FILES_A_DAY, (day + 1) * FILES_A_DAY):
            events = later[files == number]
            fresh, fold = moment(dataset, known, events)
            rankings = []
            for release in (frozen, incremental, full, both):
                now = replace(release.data, **fresh)
                retriever = Retriever(Release.build(release.model, now))
                rankings.append(retriever.rank(now.queries(fold.users), K + 1))
            score = lambda block, popular=popular: np.tile(popular, (block.stop - block.start, 1))  # noqa: E731
            rankings.append(rank_all(score, fresh["available"], fold.histories, K + 1))
            for name, ranking in zip(STRATEGIES, rankings, strict=True):
                recalls[name] += fold.hits(ranking).by_user(f"recall@{K}").tolist()
            tables = read_new(reader, known, write_events(dataset, events, folder / "file.csv"))
            incremental = attempt(update_incremental, incremental, incremental, tables)
            both = attempt(update_incremental, both, both, tables)
        yesterday = later[files // FILES_A_DAY == day]
        tables = read_new(reader, known, write_events(dataset, yesterday, folder / "day.csv"))
        full = attempt(update_full, full, full, tables)
        if updated := attempt(update_full, None, replace(both, patches=base_of_both), tables):
            both = base_of_both = updated
    return recalls, refused


def compare(name):
    bare = {"data.context_features": {}, "data.engagement": []}
    config, dataset = load(HALVES | bare | {"data.name": name})
    with TemporaryDirectory() as folder:
        runs = [
            replay(config.override({"seed": seed}), dataset, Path(folder)) for seed in range(SEEDS)
        ]
    recalls = {key: np.array([run[0][key] for run in runs]) for key in STRATEGIES}

    def change(key, base):
        found = bootstrap(recalls[key] - recalls[base])
        return "" if key == base else f"{found.mean:+.4f} [{found.low:+.4f}, {found.high:+.4f}]"

    print(f"{name}: {recalls['frozen'].shape[1]} queries, {sum(run[1] for run in runs)} refusals")
    return [
        {"data": name, "strategy": key, f"recall@{K}": recalls[key].mean()}
        | {f"against {base}": change(key, base) for base in ("frozen", "full only")}
        for key in STRATEGIES
    ]


if __name__ == "__main__":
    for name in sys.argv[1:] or ["kuairand-pure", "ml-100k"]:
        print_table(compare(name))
