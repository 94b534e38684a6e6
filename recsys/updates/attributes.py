"""Setting the attributes that rules read, with no training and no new release."""

import logging
from collections.abc import Collection
from pathlib import Path

from recsys.common.errors import DataError, suggest
from recsys.data.reading.attributes import Attributes, feature_columns, read_attributes
from recsys.data.reading.cells import column_key
from recsys.data.reading.declaration import DataConfig
from recsys.data.reading.sql import scratch_database
from recsys.data.reading.tables import column_names
from recsys.releases.catalogue import item_ids, item_spellings
from recsys.releases.overrides import Overrides
from recsys.releases.store import Store
from recsys.updates.delivery import table_like

logger = logging.getLogger(__name__)


def set_items(store: Store, config: DataConfig, path: str) -> Attributes:
    """Set those attributes that a file has columns for, and return them."""
    release, facets = store.require_current(), config.empty_facets()
    known = item_ids(release)
    table, unread = read_columns(config, release, path, facets, known)
    if not table.features:
        hint = suggest([*unread, ""][0], facets) or "Declare one in data.item_filters."
        raise DataError(f"{path} has no column that rules read. {hint}")
    if len(unknown := [id_ for id_ in table.ids if id_ not in known]) == len(table.ids):
        raise DataError(f"The current release has none of the items of {path}: {unknown[:3]}.")
    with store.locked():
        overrides = Overrides.load(store.root)
        overrides.set(facets, table.ids, table.features)
        overrides.save(store.root)
    if unread:
        logger.warning("No rule reads these columns, so they were left out: %s.", ", ".join(unread))
    if unknown:
        message = "%d ids, such as %r, are not in the release. Their values hold once they are."
        logger.warning(message, len(unknown), unknown[0])
    return table


def overrides_after(store: Store, config: DataConfig, path: str, ids: list[str]) -> Overrides:
    """Return the store's overrides as they are once a file of whole catalogue rows is applied."""
    overrides = Overrides.load(store.root)
    overrides.unset(ids, config.item_features)
    if config.item_filters:
        table, _ = read_columns(config, store.require_current(), path, config.item_filters, {*ids})
        overrides.set(config.empty_facets(), table.ids, table.features)
    return overrides


def read_columns(
    config: DataConfig, release: Path, path: str, wanted: Collection[str], known: Collection[str]
) -> tuple[Attributes, list[str]]:
    """Read those of the wanted attributes that a file has, and name its other columns."""
    table, specs = table_like(config.items, path), {n: config.item_columns[n] for n in wanted}
    with scratch_database(config.time_zone) as db:
        keys = [*filter(None, [table.id_column]), config.item_column]
        expected = [*keys, *feature_columns(specs)]
        # The catalogue may have no header, while a file of some of its columns needs one.
        headed = table.model_copy(update={"columns": None})
        names = {column_key(name): name for name in column_names(db, headed, Path(), expected)}
        if found := [key for key in keys if column_key(key) in names]:
            table = headed.model_copy(update={"id_column": found[0]})
        elif table.columns:
            names = {column_key(name): name for name in table.columns}

        def has(column: str) -> bool:
            return column_key(column) in names or column_key(column.partition(".")[0]) in names

        specs = {n: spec for n, spec in specs.items() if all(map(has, feature_columns({n: spec})))}
        read = read_attributes(
            *(db, config, Path(), table, config.item_column, specs),
            spellings=item_spellings(release),
            is_known=known.__contains__,
        )
    used = {column_key(part) for name in expected for part in (name, name.partition(".")[0])}
    return read, [name for key, name in names.items() if key not in used]
