"""Two releases side by side, on the same users, and what was served beside what users then did."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from recsys.common.errors import DataError
from recsys.common.storage import load_tree
from recsys.data.histories import Histories
from recsys.data.ragged import offsets_of
from recsys.evaluation.evaluate import Measurement
from recsys.evaluation.intervals import bootstrap
from recsys.evaluation.metrics import Hits
from recsys.evaluation.verdict import MIN_USERS
from recsys.releases.records import Tested
from recsys.retrieval.requests import Request
from recsys.retrieval.retriever import Retriever

MAX_USERS = 5000
Lists = Mapping[str, list[str]]
Targets = Mapping[str, set[str]]
Event = tuple[str, str, int]
"""A user's id, an item's id and a time."""


@dataclass
class Test:
    """A release's `Tested` by ids, under which it can meet another's."""

    lists: Lists
    targets: Targets
    begins: int | None

    @classmethod
    def load(cls, release: Path, folder: Path | None = None) -> Test | None:
        """Read the record in `folder`, or else in the release. None if there is none."""
        if not any((folder or release).glob("tested.*")):
            return None
        tested: Tested = load_tree(Tested, folder or release, "tested")
        users, items = (load_tree(list[str], release, f"known.{s}.ids") for s in ("users", "items"))
        names, chosen = [users[n] for n in tested.users], tested.targets
        lists = [[items[n] for n in row if n >= 0] for row in tested.lists.tolist()]
        targets = [{items[n] for n in row} for row in np.split(chosen.items, chosen.offsets[1:-1])]
        by_user = dict(zip(names, lists, strict=True)), dict(zip(names, targets, strict=False))
        return cls(*by_user, tested.begins)


def record_of(test: Measurement, depth: int, begins: int | None) -> Tested:
    """Return what a release keeps of its test."""
    fold = test.fold
    offsets = offsets_of(np.bincount(fold.target_queries))
    lists = test.ranking.items[:, :depth].astype(np.int32)
    return Tested(fold.users, lists, Histories(offsets, fold.target_items), begins)


def paired(
    first: Lists, second: Lists, targets: Targets, metrics: list[str]
) -> list[dict[str, Any]]:
    """Return a row for each metric with the second's lead, or none if the users are too few."""
    if len(targets) < MIN_USERS:
        return []
    depth, hits = max(int(metric.split("@")[1]) for metric in metrics), []
    for lists in (first, second):
        found = np.zeros((len(targets), depth), dtype=bool)
        for own, (user, items) in zip(found, targets.items(), strict=True):
            own[: len(lists[user])] = [item in items for item in lists[user][:depth]]
        hits.append(Hits(found, np.array([len(items) for items in targets.values()])))
    rows = []
    for metric in metrics:
        before, after = (each.by_user(metric) for each in hits)
        row = {
            "metric": metric,
            "users": len(targets),
            "first": before.mean(),
            "second": after.mean(),
        }
        rows.append(row | asdict(bootstrap(after - before)))
    return rows


def on_common_test(
    first: Test | None, second: Test | None, metrics: list[str]
) -> list[dict[str, Any]]:
    """Compare the stored test lists, on the targets that both tests have."""
    if not (first and second):
        return []
    shared = {
        user: items & first.targets.get(user, set()) for user, items in second.targets.items()
    }
    depth = min(max(map(len, test.lists.values()), default=0) for test in (first, second))
    lists = (
        {user: items[:depth] for user, items in test.lists.items()} for test in (first, second)
    )
    return paired(
        next(lists), next(lists), {u: items for u, items in shared.items() if items}, metrics
    )


def lists_of(retriever: Retriever, users: Iterable[str], metrics: list[str]) -> Lists:
    """Return what a release serves these users."""
    users, depth = list(users), max(int(metric.split("@")[1]) for metric in metrics)
    answers = retriever.recommend_many([Request(user_id=user, k=depth) for user in users])
    return {user: answer.items for user, answer in zip(users, answers, strict=True)}


def sample_of(targets: Targets) -> Targets:
    """Return at most `MAX_USERS` of the users, evenly spread."""
    return dict(list(targets.items())[:: 1 + len(targets) // MAX_USERS])


def on_events(
    first: Retriever, second: Retriever, events: Iterable[Event], metrics: list[str]
) -> list[dict[str, Any]]:
    """Compare what two releases serve, on those of the events that neither has seen."""
    latest = max(int(each.data.histories.times.max()) for each in (first, second))
    targets = defaultdict(set)
    for user, item, at in events:
        if at > latest or not first.data.traits.timed:
            targets[user].add(item)
    chosen = dict(sample_of(targets))
    for data in (first.data, second.data):
        for user, position in zip(chosen, data.users.find(chosen), strict=True):
            if position >= 0 and not data.traits.repeats:
                seen = data.histories.take(np.array([position])).positives.items
                chosen[user] -= {data.items.ids[item] for item in seen}
    chosen = {user: items for user, items in chosen.items() if items}
    return paired(
        lists_of(first, chosen, metrics), lists_of(second, chosen, metrics), chosen, metrics
    )


def live_hit_rates(
    log: Iterable[Mapping[str, Any]], events: Iterable[Event]
) -> list[dict[str, Any]]:
    """Return for each release the share of its logged lists from which the user chose later.

    Lists from after the last event cannot have a hit yet, and are left out.
    """
    latest: dict[tuple[str, str], int] = {}
    for user, item, at in events:
        latest[user, item] = max(at, latest.get((user, item), at))
    end, hits = max(latest.values(), default=0), defaultdict(list)
    for line in log:
        if line["user_id"] is not None and line["time"] < end:
            times = [latest.get((line["user_id"], item), 0) for item in line["items"]]
            hits[line["release"]].append(max(times, default=0) > line["time"])
    if not hits:
        raise DataError("The log has no list for a named user from before the last of the events.")
    return [
        {"release": release, "lists": len(found)} | asdict(bootstrap(np.array(found, dtype=float)))
        for release, found in hits.items()
    ]
