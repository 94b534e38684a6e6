"""Applying files to the store's current release."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from recsys.common.digests import files_digest
from recsys.common.errors import DataError
from recsys.common.logs import quiet
from recsys.data.reading.attributes import Attributes
from recsys.data.reading.declaration import DataConfig, Table
from recsys.data.reading.files import files_of
from recsys.releases.files import derive, load_release
from recsys.releases.publishing import serve
from recsys.releases.release import Release
from recsys.releases.removals import Removals
from recsys.releases.store import Store, notes_of
from recsys.retrieval.indexes import IndexConfig
from recsys.retrieval.tuning import write_index
from recsys.training.config import Recipe
from recsys.training.trained import stored_recipe
from recsys.updates.arrivals import Updated, with_rows
from recsys.updates.attributes import overrides_after
from recsys.updates.config import UpdateConfig
from recsys.updates.delivery import Delivery, read_catalogue, read_new

logger = logging.getLogger(__name__)


@dataclass
class Updater:
    """Applies files to a store's current release, by a project's params."""

    store: Store
    data: DataConfig
    config: UpdateConfig
    index: IndexConfig
    hardware: dict[str, Any]
    """The keys of `train` that say where training runs."""
    on_published: Callable[[str, dict[str, Any]], None]
    """Gets each new release's name and notes."""

    def full(self, events: str, items: str | None, users: str | None) -> None:
        """Train for one epoch on the files, from the last whole release."""
        # Imported here, so that adding items does not load Lightning.
        from recsys.updates.modes import recomputed, trained_in_full

        tables = [Table(path=path) for path in (events, items, users) if path]
        digest = files_digest(file for table in tables for file in files_of(table, Path()))
        with self.store.locked():
            current = load_release(self.store.root, for_writing=True)
            if digest == current.notes.get("last_full"):
                logger.info("The last full update was made from these files. Nothing to do.")
                return
            read = self._read(current, events, items, users)
            if not len(read.events.items):
                raise DataError(f"{events} has no event to train on. Dropped: {read.dropped}.")
            current = _without_what_is_computed_again(current)
            with quiet("recsys.training"):
                updated = trained_in_full(current, read, self._recipe(current), self.config)
            del current
            updated = recomputed(updated)
            notes: dict[str, Any] = _notes(read, updated) | {"last_full": digest}
            release = Removals.load(self.store).applied_to(updated.release)
            index = partial(write_index, self.index, release)
            folder = derive(self.store, release, "full", None, release, index, **notes)
            if items:
                overrides_after(self.store, self.data, items, read.items.ids).save(self.store.root)
            self.store.activate(folder)
        self._announce(folder, events)

    def incremental(self, file: Path) -> None:
        """Apply a file once. Its digest is published along with its rows."""
        from recsys.updates.modes import update_incremental

        digest = files_digest([file])
        with self.store.locked():
            applied = notes_of(self.store.require_current()).get("applied", [])
            if digest in applied:
                logger.info("%s was applied before.", file)
                return
            current = load_release(self.store.root, for_writing=True)
            read = self._read(current, str(file))
            with quiet("recsys.training"):
                updated = update_incremental(current, read, self._recipe(current), self.config)
            before, after = current.data.engaged_to, updated.release.data.engaged_to
            if not updated.report["new_events"] and before == after:
                logger.info("%s has no new event. Dropped: %s.", file, read.dropped or "nothing")
                return
            notes: dict[str, Any] = _notes(read, updated) | {"applied": [*applied, digest]}
            folder = derive(self.store, current, "incremental", updated.release, **notes)
            folder = serve(self.store, folder)
        self._announce(folder, str(file))

    def add_items(self, path: str) -> tuple[Path, int]:
        """Add or change catalogue rows without training. Returns the release and their count."""
        with self.store.locked():
            current = load_release(self.store.root, for_writing=True)
            table = read_catalogue(self.data, current.data, path)
            folder = derive(self.store, current, "items", with_rows(current, table, Attributes()))
            overrides_after(self.store, self.data, path, table.ids).save(self.store.root)
            if (removals := Removals.load(self.store)).items & set(table.ids):
                removals.items -= set(table.ids)
                removals.save(self.store)
            folder = serve(self.store, folder)
        return folder, len(table.ids)

    def _read(self, current: Release, events: str, *tables: str | None) -> Delivery:
        read = read_new(self.data, current.data, events, *tables)
        return read.without_users(
            Removals.load(self.store).forgets(read.user_ids), "forgotten user"
        )

    def _recipe(self, current: Release) -> Recipe:
        recipe = stored_recipe(current.folder)
        return replace(recipe, train=recipe.train.model_copy(update=self.hardware))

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
            logger.info("  %s on %s: %.4f and %.4f", self.config.gate_metric, check, before, after)
        self.on_published(release.name, notes)


def _without_what_is_computed_again(current: Release) -> Release:
    """A full update reads no item vector, and only the whole release's weights and moments."""
    no_vectors = current.item_vectors[:0].copy()
    whole = replace(current.whole, item_vectors=no_vectors, sources={})
    return replace(
        current, encoder=whole.encoder, item_vectors=no_vectors, optimizer={}, patches=whole
    )


def _notes(read: Delivery, updated: Updated) -> dict[str, Any]:
    rows = {"rows_read": read.rows_read, "dropped": read.dropped}
    latest = updated.release.data.histories.times.max()
    return {"update": rows | updated.report, "updated_to": int(latest)}
