"""Conventional systems for `future.py`: python rivals.py CASE_FOLDER USERS.json

Each is tuned on the last `horizon` events of the past, and fitted again on all of it. LightGBM
ranks the others' candidates, and learns on that same period. Scores are dense, for small cases.
"""

import json
import sys
from functools import cache
from itertools import product
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
from implicit.als import AlternatingLeastSquares
from scipy import linalg, sparse

K, CANDIDATES, EASE_ITEMS, TUNING_USERS = 50, 80, 5000, 2500
MEMORIES = (2, 8, 64, 1e9)
GRIDS = {
    "popular": {"half_life": (0.002, 0.01, 0.03, 0.1, 0.5)},
    "knn": {"memory": MEMORIES},
    "ease": {"penalty": (30, 300), "memory": MEMORIES[1:]},
    "als": {"half_life": (0.05, 0.3)},
    "again": {"memory": (*MEMORIES, 512)},
}


class Past:
    """The log up to one moment. Each system gives [asked users, items] scores."""

    def __init__(self, log, asked, shape, repeats):
        self.log, self.asked, self.shape = log, asked, shape
        self.ages = np.linspace(1, 0, len(log))
        self.later = log.groupby("user").cumcount(ascending=False).to_numpy()
        self.is_barred = self.own(log.positive * (not repeats)) > 0
        self.is_barred[:, self.counts(9) == 0] = True

    def matrix(self, weights):
        cells = np.asarray(weights, dtype="f"), (self.log.user, self.log["item"])
        return sparse.csr_matrix(cells, self.shape)

    def own(self, weights):
        return self.matrix(weights)[self.asked].toarray()

    def faded(self, half_life):
        return self.matrix(np.exp2(-self.ages / half_life)).minimum(1)

    def counts(self, half_life):
        weights = np.exp2(-self.ages / half_life) * np.where(self.log.positive, 1, 0.2)
        return np.bincount(self.log["item"], weights, self.shape[1]).astype("f")

    def popular(self, half_life):
        return self.counts(half_life)[None].repeat(len(self.asked), 0)

    def again(self, memory):
        return self.own(np.exp2(-self.later / memory))

    def knn(self, memory):
        return (self.matrix(np.exp2(-self.later / memory))[self.asked] @ self.cosines()).toarray()

    def ease(self, penalty, memory):
        items, weights = self.regression(penalty)
        scores = np.zeros(self.is_barred.shape, dtype="f")
        scores[:, items] = self.again(memory)[:, items].clip(max=1) @ weights
        return scores

    def als(self, half_life):
        model = AlternatingLeastSquares(64, 10, 20, iterations=10, random_state=0, num_threads=1)
        model.fit(self.faded(half_life), show_progress=False)
        return model.user_factors[self.asked] @ model.item_factors.T

    @cache  # noqa: B019
    def cosines(self):
        users = self.faded(0.5)
        shared = users.T @ sparse.diags((1.0 + users.getnnz(1)) ** -0.5, dtype="f") @ users
        norms = 1 + shared.diagonal()
        return (sparse.diags(norms**-0.5) @ shared @ sparse.diags(norms**-0.2)).tocsr()

    @cache  # noqa: B019
    def regression(self, penalty):
        items = np.argsort(-self.counts(0.2))[:EASE_ITEMS]
        users = self.faded(0.3)[:, items]
        gram = (users.T @ users).toarray() + penalty * np.eye(len(items), dtype="f")
        weights = linalg.inv(gram, assume_a="pos")
        weights /= -weights.diagonal().copy()
        np.fill_diagonal(weights, 0)
        return items, weights

    def top(self, scores, k=K):
        """Recent popularity fills a short list."""
        fill = self.counts(0.03)
        costs = np.where(self.is_barred, np.inf, -scores - 1e-5 * fill / fill.max())
        best = costs.argpartition(k)[:, :k]
        return np.take_along_axis(best, np.take_along_axis(costs, best, 1).argsort(), 1)

    def candidates(self, scores):
        """The rows and items that some system proposes, and their features."""
        is_proposed = np.zeros_like(self.is_barred)
        for own in scores:
            np.put_along_axis(is_proposed, self.top(own, CANDIDATES), True, 1)
        rows, items = np.nonzero(is_proposed & ~self.is_barred)
        features = [own[rows, items] for own in scores]
        features += [own[rows, items] / (own.max(1)[rows] + 1e-9) for own in scores]
        rates = np.array([self.counts(h) / h / len(self.log) for h in (0.002, 0.01, 0.05, 0.3, 9)])
        features += [*rates[:, items], *(rates[:-1] / (rates[1:] + 1e-6))[:, items]]
        for weights in (
            1 + 0 * self.ages,
            self.log.positive,
            *np.exp2(-self.ages / [[0.01], [0.1]]),
        ):
            own = self.own(weights)
            features += [own[rows, items], own.sum(1)[rows]]
        return rows, items, np.column_stack(features)


case, wanted = Path(sys.argv[1]), json.loads(Path(sys.argv[2]).read_text())
about = json.loads((case / "case.json").read_text())
log = pd.read_csv(case / "past.csv.gz", dtype={"user_id": str, "item_id": str}, na_filter=False)
log = log.sort_values("timestamp", kind="stable")
log["positive"] = log.event.isin(about["positives"]) if "positives" in about else True
(log["user"], user_ids), (log["item"], item_ids) = map(pd.factorize, (log.user_id, log.item_id))
shape, repeats = (len(user_ids), len(item_ids)), about["repeats"]
if not repeats and log.positive.all():
    del GRIDS["again"]

is_late = log.timestamp >= log.timestamp.iloc[-about["horizon"]]
earlier, held = log[~is_late], log[is_late & log.positive]
tuning = np.random.default_rng(0).permutation(np.intersect1d(earlier.user, held.user))[
    :TUNING_USERS
]
then, now = (
    Past(earlier, tuning, shape, repeats),
    Past(log, user_ids.get_indexer(wanted), shape, repeats),
)
is_target = sparse.csr_matrix((held.positive, (held.user, held["item"])), shape)[tuning].toarray()
is_target &= ~then.is_barred


def merit(scores):
    gains = np.take_along_axis(is_target, then.top(scores), 1) @ (1 / np.log2(np.arange(K) + 2))
    return np.mean(gains / np.sqrt(is_target.sum(1).clip(1)))


lists, tuned, final = {}, [], []
for name, grid in GRIDS.items():
    trials = ((getattr(then, name)(*values), values) for values in product(*grid.values()))
    scores, values = max(trials, key=lambda trial: merit(trial[0]))
    tuned.append(scores)
    final.append(getattr(now, name)(*values))
    lists[name] = [item_ids[row].tolist() for row in now.top(final[-1])]

rows, items, features = then.candidates(tuned)
has_hit = np.isin(rows, rows[is_target[rows, items]])
groups = np.unique(rows[has_hit], return_counts=True)[1]
examples = lightgbm.Dataset(features[has_hit], is_target[rows, items][has_hit], group=groups)
settings = {"objective": "lambdarank", "lambdarank_truncation_level": 60, "learning_rate": 0.04}
settings |= {"num_leaves": 15, "min_data_in_leaf": 100, "feature_fraction": 0.5}
ranker = lightgbm.train(settings | {"num_threads": 1, "verbose": -1}, examples, 200)
rows, items, features = now.candidates(final)
order = np.lexsort((-ranker.predict(features), rows))
ranked = np.split(items[order], np.searchsorted(rows, np.arange(1, len(wanted))))
lists["lightgbm"] = [item_ids[row[:K]].tolist() for row in ranked]
print(json.dumps({name: dict(zip(wanted, own, strict=True)) for name, own in lists.items()}))
