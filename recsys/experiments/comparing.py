"""Comparing a project's stored releases, on demand."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from recsys.common import paths
from recsys.common.errors import DataError, QueryError
from recsys.config import Config
from recsys.evaluation import pairing
from recsys.evaluation.verdict import MIN_USERS, standing
from recsys.releases.files import load_release
from recsys.releases.store import Store, find_release
from recsys.retrieval.retriever import Retriever
from recsys.updates.delivery import read_new

Row = dict[str, Any]
OUTCOMES = {"wins": "better", "loses": "worse", "level": "level"}


def compare_releases(config: Config, names: list[str], events: str | None) -> list[Row]:
    """Compare two releases, given by number or path, on later events or on their common test."""
    if len(names) != 2:
        raise QueryError("Name two releases, or pass --log and --events.")
    store, metrics = Store(config.project / paths.STORE), config.evaluate.headline
    folders = [store.named(n) if n.isdecimal() else find_release(Path(n)) for n in names]
    if events:
        first, second = map(Retriever.load, folders)
        rows = pairing.on_events(
            first, second, read_new(config.data, first.data, events).positives(), metrics
        )
        problem = f"have an event in {events} that is new to both releases."
    else:
        rows = pairing.on_common_test(
            pairing.Test.load(folders[0]), pairing.Test.load(folders[1]), metrics
        )
        problem = "are in the tests of both releases. Pass later events with --events."
    if not rows:
        raise DataError(f"Fewer than {MIN_USERS} users {problem}")
    return [row | {"outcome": OUTCOMES[standing(row, row["users"])]} for row in rows]


def live_results(config: Config, log: Path, events: str | None) -> list[Row]:
    """Return each release's hit rate, from the service's log and the events that followed."""
    if not (events and config.data.time_column):
        raise QueryError("A live hit rate needs --events, and a data.time_column in them.")
    later = read_new(config.data, load_release(config.project).data, events).positives()
    return pairing.live_hit_rates(_lines(log), later)


def _lines(log: Path) -> Iterator[Row]:
    with log.open("rb") as file:
        for line in file:
            # A service that was killed may leave half a line.
            with suppress(ValueError):
                yield json.loads(line)
