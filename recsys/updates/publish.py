"""Applying files to the store's current release, each exactly once."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from recsys.common.digests import files_digest
from recsys.common.errors import DataError
from recsys.common.logs import quiet
from recsys.data.reading.declaration import DataConfig, Table
from recsys.data.reading.files import files_of
from recsys.data.reading.reader import Tables
from recsys.releases.edits import add_items
from recsys.releases.files import derive, load_release
from recsys.releases.publishing import serve_new
from recsys.releases.removals import Removals
from recsys.releases.store import Store, notes_of
from recsys.retrieval.indexes import IndexConfig
from recsys.retrieval.tuning import write_index
from recsys.training.trained import stored_recipe
from recsys.updates.arrivals import Updated, read_catalogue, read_new
from recsys.updates.config import UpdateConfig
from recsys.updates.gate import UpdateRefused
from recsys.updates.inbox import arriving

logger = logging.getLogger(__name__)


@dataclass
class Updater:
    """Applies files to a store's current release, by a project's params."""

    store: Store
    data: DataConfig
    config: UpdateConfig
    index: IndexConfig
    on_published: Callable[[str, dict[str, Any]], None]
    """Gets each new release's name and notes."""

    def full(self, events: str, items: str | None, users: str | None) -> None:
        """Train for one epoch on the files, from the last whole release."""
        # Imported here, so that adding items does not load Lightning.
        from recsys.updates.modes import update_full

        tables = [Table(path=path) for path in (events, items, users) if path]
        digest = files_digest(file for table in tables for file in files_of(table, Path()))
        with self.store.locked():
            current = load_release(self.store.root, with_optimizer=True)
            if digest == current.notes.get("last_full"):
                logger.info("The last full update was made from these files. Nothing to do.")
                return
            read = read_new(self.data, current.data, events, items, users)
            if not read.accounts.rows_kept:
                dropped = read.accounts.dropped
                raise DataError(f"{events} has no event to train on. Dropped: {dropped}.")
            with quiet("recsys.training"):
                recipe = stored_recipe(current.folder)
                updated = update_full(current.whole, current.data, read, recipe, self.config)
            notes: dict[str, Any] = _notes(read, updated) | {"last_full": digest}
            index = partial(write_index, self.index, updated.release)
            folder = derive(self.store, current, "full", None, updated.release, index, **notes)
            folder = serve_new(self.store, folder)
        self._announce(folder, events)

    def incremental(self, events: str, watch: float | None) -> int:
        """Apply each file once. A bad one is reported and passed over. Returns how many were."""
        failures = 0
        for file in arriving(events, watch):
            try:
                self._apply(file)
            except (DataError, UpdateRefused) as error:
                logger.error("error: %s was not applied. %s", file, error)
                failures += 1
        return failures

    def add_items(self, path: str) -> tuple[Path, int]:
        """Add or change catalogue rows without training. Returns the release and their count."""
        with self.store.locked():
            current = load_release(self.store.root, with_optimizer=True)
            table = read_catalogue(self.data, current.data, path)
            edited = add_items(current, table.ids, table.features, table.titles)
            folder = derive(self.store, current, "items", edited)
            if (removals := Removals.load(self.store)).items & set(table.ids):
                removals.items -= set(table.ids)
                removals.save(self.store)
            self.store.activate(folder)
        return folder, len(table.ids)

    def _apply(self, file: Path) -> None:
        """The file's digest is published along with its rows."""
        from recsys.updates.modes import update_incremental

        digest = files_digest([file])
        with self.store.locked():
            applied = notes_of(self.store.require_current()).get("applied", [])
            if digest in applied:
                logger.info("%s was applied before.", file)
                return
            current = load_release(self.store.root, with_optimizer=True)
            read = read_new(self.data, current.data, str(file))
            updated = Updated(current, {"new_events": 0, "trained_on": 0})
            if read.accounts.rows_kept:
                with quiet("recsys.training"):
                    recipe = stored_recipe(current.folder)
                    updated = update_incremental(current, read, recipe, self.config)
            notes: dict[str, Any] = _notes(read, updated) | {"applied": [*applied, digest]}
            folder = derive(self.store, current, "incremental", updated.release, **notes)
            folder = serve_new(self.store, folder)
        self._announce(folder, str(file))

    def _announce(self, release: Path, file: str) -> None:
        notes = notes_of(release)
        report = notes["update"]
        counts = "{rows_read:,} rows, {new_events:,} new events, trained on {trained_on:,}"
        logger.info(
            "Published release %s from %s: %s.", release.name, file, counts.format(**report)
        )
        if report["new_events"] and not report["trained_on"]:
            logger.info("  They are all repeats, or have no weight. See data.repeats.")
        for reason, count in report["dropped"].items():
            logger.info("  dropped %s: %s", f"{count:,}", reason)
        for check, (before, after) in report.get("gate", {}).items():
            logger.info("  %s on %s: %.4f to %.4f", self.config.gate_metric, check, before, after)
        self.on_published(release.name, notes)


def _notes(read: Tables, updated: Updated) -> dict[str, Any]:
    rows = {"rows_read": read.accounts.rows_read, "dropped": read.accounts.dropped}
    latest = updated.release.data.histories.times.max()
    return {"update": rows | updated.report, "updated_to": int(latest)}
