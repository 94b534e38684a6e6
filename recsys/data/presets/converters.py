"""Public data sets whose files are no tables, rewritten as CSV for the usual reader."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from recsys.common.storage import write_csv

DOMAINS = {"cloth": "cloth_sport", "sport": "sport_cloth"}
SHARED_USERS = 9828
"""Only lower ids are the same person in both of Amazon's domains."""
TWIN_USERS = 3


def citeulike(source: Path, target: Path) -> None:
    """Line n of a file is user or item n: a count, and then that many ids."""
    libraries, tags = (
        [line.split()[1:] for line in (source / name).read_text().splitlines()]
        for name in ("users.dat", "item-tag.dat")
    )
    events = [
        {"user_id": n, "item_id": item} for n, items in enumerate(libraries) for item in items
    ]
    write_csv(target / "events.csv", events)
    write_csv(
        target / "items.csv", [{"item_id": n, "tags": "|".join(t)} for n, t in enumerate(tags)]
    )


def amazon_cdr(source: Path, target: Path) -> None:
    """CDRIB's Cloth and Sport, with ids that are unique across them and without twin items."""
    logs = {
        (domain, part): np.loadtxt(source / folder / f"{part}.txt", dtype=int, ndmin=2).tolist()
        for domain, folder in DOMAINS.items()
        for part in ("train", "valid", "test")
    }
    twins = _twins({domain: logs[domain, "train"] for domain in DOMAINS})
    for (domain, part), events in logs.items():
        rows = [
            {"user_id": user if user < SHARED_USERS else f"{domain}-{user}", "item_id": item}
            for user, item in events
            if item not in twins[domain]
        ]
        write_csv(target / domain / f"{part}.csv", rows)


def _twins(training: dict[str, list[list[int]]]) -> dict[str, set[int]]:
    """Items with the same users as an item of the other domain: one product, listed in both."""
    in_both = set.intersection(*({user for user, _ in events} for events in training.values()))
    audiences: dict[str, dict[int, frozenset[int]]] = {}
    for domain, events in training.items():
        users = defaultdict(set)
        for user, item in events:
            if user < SHARED_USERS and user in in_both:
                users[item].add(user)
        audiences[domain] = {i: frozenset(u) for i, u in users.items() if len(u) >= TWIN_USERS}
    repeated = set.intersection(*(set(found.values()) for found in audiences.values()))
    return {
        domain: {item for item, users in found.items() if users in repeated}
        for domain, found in audiences.items()
    }


CONVERTERS = {"citeulike": citeulike, "amazon_cdr": amazon_cdr}
