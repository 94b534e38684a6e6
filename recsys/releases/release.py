"""A release: a model, and all that it knows at one moment, as a self-contained folder."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
from safetensors.numpy import save

from recsys.blend.blend import Blend
from recsys.common.storage import Columns, save_tree, write_json
from recsys.data.serving_data import ServingData
from recsys.models.files import save_model
from recsys.models.inference import embed_items
from recsys.models.towers import TwoTower
from recsys.releases.manifest import write_manifest
from recsys.releases.records import Journal, Tested
from recsys.sources.base import FittedSource, Source

RECIPE, OPTIMIZER = TRAINING_FILES = ("training.json", "optimizer.safetensors")
SOURCES = "sources.json"
RECORDS = {"journal": Journal, "tested": Tested}


@dataclass
class Release:
    """Everything that is needed to answer requests. `files.load_release` opens a stored one."""

    model: TwoTower
    data: ServingData
    item_vectors: np.ndarray
    """[items, d + 1]"""
    notes: dict[str, Any] = field(default_factory=dict)
    """Lineage, kept in the manifest."""
    sources: dict[str, FittedSource] = field(default_factory=dict)
    """Those beside the tower."""
    blend: Blend | None = None
    """With None, the tower ranks alone."""
    optimizer: Columns = field(default_factory=dict)
    """The state that updates carry on from. Serving loads neither it nor the next two."""
    journal: Journal | None = None
    tested: Tested | None = None
    folder: Path = Path()
    """Where it was loaded from."""
    patches: "Release | None" = None
    """The release on top of which this one is stored as a patch, if it is."""

    @classmethod
    def build(cls, model: TwoTower, data: ServingData, /, **notes: Any) -> Self:
        """Compute the item vectors of a model for this data."""
        return cls(model, data, embed_items(model, data), notes)

    @property
    def whole(self) -> "Release":
        """The last release that was stored in full: this one, or the one that it patches."""
        return self.patches or self

    def source_arrays(self) -> Columns:
        """Return every source's arrays, as `sources.NAME.KEY`."""
        return {
            f"sources.{name}.{key}": array
            for name, fitted in self.sources.items()
            for key, array in fitted.arrays.items()
        }

    def save(self, folder: Path) -> None:
        save_tree(self.data, folder, "known")
        save_model(self.model, folder)
        np.save(folder / "item_vectors.npy", self.item_vectors)
        if self.sources:
            blend = self.blend and self.blend.model_dump()
            sources = {name: fitted.source.dump() for name, fitted in self.sources.items()}
            write_json(folder / SOURCES, {"sources": sources, "blend": blend})
            for key, array in self.source_arrays().items():
                np.save(folder / f"{key}.npy", array, allow_pickle=False)
        if self.optimizer:
            (folder / OPTIMIZER).write_bytes(save(self.optimizer))
        for name in RECORDS:
            if record := getattr(self, name):
                save_tree(record, folder, name)
        write_manifest(folder, self.notes)


def with_arrays(sources: Mapping[str, Source], arrays: Columns) -> dict[str, FittedSource]:
    """Give each source its arrays from those of `Release.source_arrays`."""
    found = {name: FittedSource(source, {}) for name, source in sources.items()}
    for path, array in arrays.items():
        _, name, key = path.split(".", 2)
        found[name].arrays[key] = array
    return found
