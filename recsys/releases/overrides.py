"""Values of items' attributes that were set after a release was made, such as today's stock.

They belong to the store, and hold for all its releases. So a rollback brings no old stock back, and
a service takes them up without loading a release again.
"""

import time
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic_core import from_json, to_json

from recsys.common.errors import StorageError
from recsys.common.storage import check_format, replacing
from recsys.data.facets import Facet, FacetKind, Facets
from recsys.data.hashing import mix
from recsys.data.serving_data import ServingData
from recsys.releases.catalogue import whole_catalogue
from recsys.releases.store import OVERRIDES

FORMAT = 1


@dataclass
class Column:
    """The values that were set in one attribute, as lists in step."""

    kind: FacetKind
    time_zone: str
    ids: list[str]
    cells: list[Any]
    times: list[float]
    """When each was set, in Unix seconds."""

    def where(self, keep: Sequence[bool]) -> Column:
        ids, times = [*compress(self.ids, keep)], [*compress(self.times, keep)]
        return replace(self, ids=ids, cells=[*compress(self.cells, keep)], times=times)


@dataclass
class Overrides:
    """What `recsys set-items` has set in a store, by attribute."""

    columns: dict[str, Column]

    @classmethod
    def load(cls, store: Path) -> Self:
        if not (path := store / OVERRIDES).exists():
            return cls({})
        try:
            stored = from_json(path.read_bytes())
        except ValueError as error:
            raise StorageError(f"{path} is damaged: {error}") from None
        check_format(stored.get("format"), FORMAT, path)
        return cls({name: Column(**column) for name, column in stored["columns"].items()})

    def save(self, store: Path) -> None:
        """Write them in one step. The caller holds the store's lock."""
        columns = {name: vars(column) for name, column in self.columns.items() if column.ids}
        if columns or (store / OVERRIDES).exists():
            with replacing(store / OVERRIDES) as scratch:
                scratch.write_bytes(to_json({"format": FORMAT, "columns": columns}))

    def set(self, facets: Facets, ids: list[str], cells: Mapping[str, list[Any]]) -> None:
        """Give these items the values of each of the columns. None is no value."""
        self.unset(ids, cells)
        for name, values in cells.items():
            kind, time_zone = facets[name].kind, facets[name].time_zone
            if name not in self.columns or self.columns[name].kind != kind:
                self.columns[name] = Column(kind, time_zone, [], [], [])
            self.columns[name].ids += ids
            self.columns[name].cells += values
            self.columns[name].times += [round(time.time(), 3)] * len(ids)

    def unset(self, ids: list[str], names: Iterable[str]) -> None:
        """Leave these attributes of these items to the releases again."""
        gone = {*ids}
        for name in self.columns.keys() & names:
            column = self.columns[name]
            self.columns[name] = column.where([id_ not in gone for id_ in column.ids])

    def applied_to(self, data: ServingData) -> ServingData:
        """Return the data with these values, for those of the items that it has."""
        facets = Facets(data.facets)
        for name, column in self.columns.items():
            facet = facets.get(name, Facet(column.kind, column.time_zone))
            if facet.has_labels == Facet(column.kind).has_labels:
                items = data.items.find(column.ids)
                facet = replace(facet, kind="tags") if column.kind == "tags" else facet
                facets[name] = facet.replacing(
                    items[items >= 0], [*compress(column.cells, items >= 0)]
                )
        return replace(data, facets=facets) if self.columns else data

    def yield_to(self, old: Path, new: Path, written: float) -> None:
        """Drop each value that the catalogue has changed since it was set.

        The release `new` follows `old`, and its catalogue was `written` then, in Unix seconds.
        """
        (old_facets, old_ids), (new_facets, new_ids) = whole_catalogue(old), whole_catalogue(new)
        self.columns = {name: column for name, column in self.columns.items() if name in new_facets}
        for name, column in self.columns.items():
            before = _digests(old_facets.get(name), old_ids, column.ids)
            is_same = before == _digests(new_facets[name], new_ids, column.ids)
            self.columns[name] = column.where(
                (is_same | (np.array(column.times) > written)).tolist()
            )


def _digests(facet: Facet | None, ids: list[str], wanted: list[str]) -> np.ndarray:
    """A number for each wanted item, which is equal where its values are, and 0 with none."""
    facet, positions = facet or Facet("number"), dict(zip(ids, range(len(ids)), strict=True))
    values = facet.values
    if facet.has_labels:
        values = np.array([zlib.crc32(label.encode()) for label in facet.labels])[
            values.astype(int)
        ]
    digests = np.zeros(len(ids) + 1, dtype=np.uint64)
    np.add.at(digests, facet.items, mix(values.astype(float).view(np.int64), 1))
    return digests[[positions.get(id_, -1) for id_ in wanted]]
