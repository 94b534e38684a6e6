"""The items' attributes as rules read them: sorted by value, so that a filter is a few slices."""

from array import array
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from itertools import chain
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np

from recsys.common.storage import Leaf, load_tree, read_json, save_tree, write_json
from recsys.data.ragged import offsets_of, owners_of
from recsys.data.transforms import label_key

FacetKind = Literal["category", "tags", "number", "date"]
FACET_KINDS = get_args(FacetKind)


@dataclass
class Facet:
    """One attribute. An item is listed once for each value that it has."""

    kind: FacetKind
    time_zone: str = "UTC"
    """In which a date that states none is read."""
    labels: list[str] = field(default_factory=list)
    """The values of a category or of tags, as `label_key` writes them."""
    values: np.ndarray = field(default_factory=lambda: np.zeros(0))
    """[n] sorted: numbers, Unix seconds, or positions in `labels`."""
    items: np.ndarray = field(default_factory=lambda: np.zeros(0, dtype=np.int32))
    """[n]"""

    @property
    def has_labels(self) -> bool:
        return self.kind in ("category", "tags")

    def between(self, low: float, high: float) -> np.ndarray:
        """Return the items with a value from `low` to `high`, both included."""
        return self.items[self.values.searchsorted(low) : self.values.searchsorted(high, "right")]

    def labelled(self, label: str) -> np.ndarray:
        """Return the items that have this label, in whatever case it is written."""
        code = self._codes.get(label_key(label), -1)
        return self.between(code, code)

    def codes_of(self, item: int) -> Sequence[int]:
        """Return the positions in `labels` of an item's labels."""
        offsets, codes = self._by_item
        return codes[offsets[item] : offsets[item + 1]] if item + 1 < len(offsets) else []

    def replacing(self, items: np.ndarray, cells: Sequence[Any]) -> Facet:
        """Return a copy in which each of the distinct `items` has its cell's value, or none."""
        codes = dict(self._codes)
        code = cache(lambda label: codes.setdefault(label_key(label), len(codes)))
        if self.kind == "tags":
            lists = ([cell] if isinstance(cell, str) else cell or () for cell in cells)
            tags = [tuple(dict.fromkeys(map(code, labels))) for labels in lists]
            items_of = np.repeat(items, np.array([*map(len, tags)], dtype=int))
            cells = [*chain(*tags)]
        elif self.kind == "category":
            items_of, cells = items, [None if cell is None else code(cell) for cell in cells]
        else:
            items_of = items
        values = np.array(cells, dtype=float)
        owners, values = items_of[~np.isnan(values)], values[~np.isnan(values)]
        order = np.argsort(values, kind="stable")
        is_kept = ~np.isin(self.items, items, kind="table")
        places = self.values[is_kept].searchsorted(values[order])
        return replace(
            self,
            labels=list(codes),
            values=np.insert(self.values[is_kept], places, values[order]),
            items=np.insert(self.items[is_kept], places, owners[order]),
        )

    @cached_property
    def _codes(self) -> dict[str, int]:
        return {label: code for code, label in enumerate(self.labels)}

    @cached_property
    def _by_item(self) -> tuple[Sequence[int], Sequence[int]]:
        """Python reads single numbers from these several times faster than from NumPy's."""
        offsets = offsets_of(np.bincount(self.items)).astype(np.intc)
        codes = self.values.astype(np.intc)[np.argsort(self.items)]
        return array("i", offsets.tobytes()), array("i", codes.tobytes())


class Facets(dict[str, Facet], Leaf):
    """Every attribute that a rule can name: the item features but text and vectors, and filters."""

    def replacing(self, items: np.ndarray, columns: Mapping[str, Sequence[Any]]) -> Facets:
        """Return a copy in which these items have the values of those columns that are facets."""
        names: Iterable[str] = self.keys() & columns.keys()
        return Facets(self | {name: self[name].replacing(items, columns[name]) for name in names})

    def save(self, folder: Path, name: str) -> None:
        # The files are numbered, as an attribute's name may be any text.
        write_json(folder / f"{name}.json", list(self))
        for place, facet in enumerate(self.values()):
            save_tree(facet, folder, f"{name}.{place}")

    @classmethod
    def load(cls, folder: Path, name: str) -> Facets | None:
        stored = read_json(folder / f"{name}.json")
        if isinstance(stored, list):
            return cls(
                {key: load_tree(Facet, folder, f"{name}.{n}") for n, key in enumerate(stored)}
            )
        # Up to format 3, the file listed the items of each label, or was null in a patch.
        return None if stored is None else cls({key: _migrated(of) for key, of in stored.items()})


def _migrated(members: dict[str, list[int]]) -> Facet:
    merged: dict[str, set[int]] = {}
    for label, items in members.items():
        merged.setdefault(label_key(label), set()).update(items)
    codes = owners_of(np.array([len(items) for items in merged.values()], dtype=int))
    every = np.fromiter(chain(*merged.values()), dtype=np.int32)
    return Facet("tags", labels=list(merged), values=codes.astype(float), items=every)
