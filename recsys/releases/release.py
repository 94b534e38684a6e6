"""A release: a model, and all that it knows at one moment, as a self-contained folder."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from recsys.blend.blend import Blend
from recsys.blend.rules import Rules
from recsys.common.storage import Columns, save_arrays, save_tree, write_json
from recsys.data.serving_data import ServingData
from recsys.models.encoder import Encoder
from recsys.releases.manifest import write_manifest
from recsys.releases.records import Journal, Tested
from recsys.sources.base import FittedSource, Source

if TYPE_CHECKING:
    from recsys.models.towers import TwoTower

RECIPE, OPTIMIZER = TRAINING_FILES = ("training.json", "optimizer.safetensors")
SOURCES, RULES = "sources.json", "rules.json"
BLENDS = ("blend", "basket_blend")
RECORDS = {"journal": Journal, "tested": Tested}


@dataclass
class Release:
    """Everything that is needed to answer requests. `files.load_release` opens a stored one."""

    encoder: Encoder
    data: ServingData
    item_vectors: np.ndarray
    """[items, d + 1]"""
    notes: dict[str, Any] = field(default_factory=dict)
    """Lineage, kept in the manifest."""
    sources: dict[str, FittedSource] = field(default_factory=dict)
    """Those beside the tower."""
    blend: Blend | None = None
    """With None, the tower ranks alone."""
    basket_blend: Blend | None = None
    """What completes a basket, if the log has baskets to learn that from."""
    rules: Rules = field(default_factory=Rules)
    """The defaults of every request."""
    is_portable: bool = False
    """Whether it is stored with ONNX graphs, through which it is then served."""
    optimizer: Columns = field(default_factory=dict)
    """The state that updates carry on from. Serving loads neither it nor the next two."""
    journal: Journal | None = None
    tested: Tested | None = None
    folder: Path = Path()
    """Where it was loaded from."""
    patches: Release | None = None
    """The release on top of which this one is stored as a patch, if it is."""

    @classmethod
    def build(cls, model: TwoTower, data: ServingData, scratch: Path | None = None) -> Self:
        """Compute the item vectors of a model for this data: in memory, or under `scratch`."""
        from recsys.models.inference import TorchEncoder, embed_items

        return cls(TorchEncoder(model), data, embed_items(model, data, scratch=scratch))

    @property
    def model(self) -> TwoTower:
        return self.encoder.model

    def with_model(self, model: TwoTower) -> Release:
        from recsys.models.inference import TorchEncoder

        return replace(self, encoder=TorchEncoder(model))

    def without_rules(self) -> Release:
        return replace(self, rules=Rules())

    @property
    def whole(self) -> Release:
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
        from recsys.models.files import save_model
        from recsys.models.onnx_export import write_graphs

        save_tree(self.data, folder, "known")
        save_model(self.model, folder)
        if self.is_portable:
            write_graphs(self.model, folder)
        if not self.rules.are_empty:
            write_json(folder / RULES, self.rules.plain())
        np.save(folder / "item_vectors.npy", self.item_vectors)
        if self.sources:
            blends = {
                name: getattr(self, name) and getattr(self, name).model_dump() for name in BLENDS
            }
            sources = {name: fitted.source.dump() for name, fitted in self.sources.items()}
            write_json(folder / SOURCES, {"sources": sources, **blends})
            for key, array in self.source_arrays().items():
                np.save(folder / f"{key}.npy", array, allow_pickle=False)
        if self.optimizer:
            save_arrays(self.optimizer, folder / OPTIMIZER)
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
