"""What every entrant of the race shares: the events, the clock and the scoring. NumPy only."""

import json
import sys
import time

import numpy as np

K = 10
PATIENCE = 4
"""Checks with no gain, after which an entrant has converged."""
GRACE = 300
"""Seconds after which a setting stops if it trails the `pace`, the curve of the best so far."""


class Track:
    """The clock runs only while an entrant trains: neither set-up nor scoring counts."""

    def __init__(self):
        path, settings = sys.argv[1:]
        self.settings = json.loads(settings)
        self.seed = self.settings["seed"]
        if torch := sys.modules.get("torch"):
            torch.manual_seed(self.seed)
        stored = np.load(path)
        self.users, self.items, self.targets = stored["users"], stored["items"], stored["targets"]
        self.user_count, self.item_count = len(self.targets), int(stored["item_count"])
        self.offsets = np.searchsorted(self.users, np.arange(self.user_count + 1))
        self.curve, self._spent = [], 0.0

    def start(self):
        self._started = time.perf_counter()

    @property
    def is_overdue(self):
        """Whether an epoch is so long that it must be checked before its end."""
        return time.perf_counter() - self._started > GRACE

    def check(self, top_items):
        """Score what `top_items()` gives, [users, K]. Returns whether to go on training."""
        self._spent += time.perf_counter() - self._started
        hits = top_items() == self.targets[:, None]
        self.curve.append([self._spent, float((hits / np.log2(np.arange(2, K + 2))).sum(1).mean())])
        print(self.curve[-1], file=sys.stderr)
        since_best = len(self.curve) - 1 - np.argmax([ndcg for _, ndcg in self.curve])
        to_match = max((ndcg for at, ndcg in self.settings["pace"] if at <= self._spent), default=0)
        trails = self._spent > GRACE and self.curve[-1 - since_best][1] < to_match
        self.start()
        return self._spent < self.settings["budget"] and since_best < PATIENCE and not trails

    def latest(self, ends, length, right_aligned=False):
        """[n, length] the items before the flat events `ends`, plus one, and 0 as padding."""
        starts = np.maximum(self.offsets[self.users[ends - 1]], ends - length)
        events = (ends - length if right_aligned else starts)[:, None] + np.arange(length)
        real = (events >= starts[:, None]) & (events < ends[:, None])
        return np.where(real, self.items[events.clip(0, len(self.items) - 1)] + 1, 0)

    def top_unseen(self, scores_of):
        """From a function of [n] users that gives [n, items] scores."""
        tops = []
        for users in np.array_split(np.arange(self.user_count), self.user_count // 500 + 1):
            scores, seen = scores_of(users), slice(*self.offsets[[users[0], users[-1] + 1]])
            scores[self.users[seen] - users[0], self.items[seen]] = -np.inf
            top = np.argpartition(-scores, K, axis=1)[:, :K]
            order = np.argsort(-np.take_along_axis(scores, top, 1), axis=1)
            tops.append(np.take_along_axis(top, order, 1))
        return np.concatenate(tops)

    def finish(self):
        print(json.dumps(self.curve))
