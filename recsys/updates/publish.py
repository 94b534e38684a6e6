"""Applying files to the store's current release, each exactly once."""

import logging
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from recsys import layout
from recsys.config import Config
from recsys.data.declaration import Table
from recsys.data.files import files_of
from recsys.data.reader import Tables
from recsys.digests import files_digest
from recsys.errors import DataError, NoFiles
from recsys.experiments.tracking import track
from recsys.logs import quiet
from recsys.retrieval.indexes import save_index
from recsys.retrieval.publishing import serve_new
from recsys.retrieval.store import Store, notes_of
from recsys.retrieval.tuning import TUNING_QUERIES, tune
from recsys.retrieval.versions import Stored
from recsys.training.trained import stored_recipe
from recsys.updates.arrivals import read_new
from recsys.updates.modes import Updated, update_full, update_incremental

logger = logging.getLogger(__name__)
UNFINISHED = (".tmp", ".part", ".partial", ".inprogress", ".crdownload")


def publish_full(config: Config, events: str, items: str | None, users: str | None) -> None:
    store = Store(config.project / layout.STORE)
    tables = [Table(path=path) for path in (events, items, users) if path]
    digest = files_digest(file for table in tables for file in files_of(table, Path()))
    with store.locked():
        stored = Stored.load(store.require_current())
        if digest == stored.base.release.notes.get("last_full"):
            logger.info("The last full update was made from these files. Nothing to do.")
            return
        known = stored.current.release.knowledge
        read = read_new(config.data, known, events, items, users)
        if not read.accounts.rows_kept:
            raise DataError(f"{events} has no event to train on. Dropped: {read.accounts.dropped}.")
        with quiet("recsys.training"):
            updated = update_full(
                stored.base, known, read, stored_recipe(stored.folder), config.update
            )
        release = updated.version.release

        def write_index(folder: Path) -> None:
            settings = config.index.suited_to(len(release.item_vectors))
            index = settings.build(release.item_vectors)
            active = np.flatnonzero(release.knowledge.histories.lengths)
            sample = np.random.default_rng(0).permutation(active)[:TUNING_QUERIES]
            tune(settings, index, release, release.knowledge.queries(sample))
            save_index(settings, index, folder)

        notes: dict[str, Any] = _notes(read, updated) | {"last_full": digest}
        folder = stored.derive(
            store, "full", base=updated.version, write_index=write_index, **notes
        )
        folder = serve_new(store, folder)
    _announce(config, folder, events)


def publish_incremental(config: Config, file: Path) -> bool:
    """False if the file was applied before. Its digest is published along with its rows."""
    store, digest = Store(config.project / layout.STORE), files_digest([file])
    with store.locked():
        applied = notes_of(store.require_current()).get("applied", [])
        if digest in applied:
            return False
        stored = Stored.load(store.require_current())
        read = read_new(config.data, stored.current.release.knowledge, str(file))
        updated = Updated(stored.current, {"new_events": 0, "trained_on": 0})
        if read.accounts.rows_kept:
            with quiet("recsys.training"):
                recipe = stored_recipe(stored.folder)
                updated = update_incremental(stored.current, read, recipe, config.update)
        notes: dict[str, Any] = _notes(read, updated) | {"applied": [*applied, digest]}
        folder = stored.derive(store, "incremental", updated.version, **notes)
        folder = serve_new(store, folder)
    _announce(config, folder, str(file))
    return True


def arriving(path: str, interval: float | None) -> Iterator[Path]:
    """The files at `path`, in order. With an interval, new ones follow once they stop changing."""
    given: set[tuple[Path, float]] = set()
    while True:
        for file, changed in _listing(path):
            if file.name.endswith(UNFINISHED) or (file, changed) in given:
                continue
            if interval and time.time() - changed < interval:
                break
            given.add((file, changed))
            yield file
        if not interval:
            return
        time.sleep(interval)


def _listing(path: str) -> list[tuple[Path, float]]:
    """A folder may be empty, and a file in it may be renamed while it is listed."""
    while True:
        try:
            return [(file, file.stat().st_mtime) for file in files_of(Table(path=path), Path())]
        except FileNotFoundError:
            continue
        except NoFiles:
            if Path(path).is_dir():
                return []
            raise


def _notes(read: Tables, updated: Updated) -> dict[str, Any]:
    rows = {"rows_read": read.accounts.rows_read, "dropped": read.accounts.dropped}
    latest = updated.version.release.knowledge.histories.times.max()
    return {"update": rows | updated.report, "updated_to": int(latest)}


def _announce(config: Config, release: Path, source: str) -> None:
    notes = notes_of(release)
    report = notes["update"]
    counts = "{rows_read:,} rows, {new_events:,} new events, trained on {trained_on:,}"
    logger.info("Published release %s from %s: %s.", release.name, source, counts.format(**report))
    if report["new_events"] and not report["trained_on"]:
        logger.info("  They are all repeats, or have no weight. See data.repeats.")
    for reason, count in report["dropped"].items():
        logger.info("  dropped %s: %s", f"{count:,}", reason)
    for check, (before, after) in report.get("gate", {}).items():
        logger.info("  %s on %s: %.4f to %.4f", config.update.gate_metric, check, before, after)
    group, name = f"updates-{notes['export'][:8]}", f"{notes['kind']}-{release.name}"
    with track(config, "update", group, notes["data"], name) as tracker:
        tracker.log({"update": report})
