"""A release: a model, and all that it knows at one moment, as a self-contained folder."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
from safetensors.numpy import save

from recsys.common.storage import Columns, save_tree
from recsys.data.serving_data import ServingData
from recsys.models.files import save_model
from recsys.models.inference import embed_items
from recsys.models.towers import TwoTower
from recsys.releases.manifest import write_manifest

RECIPE, OPTIMIZER = TRAINING_FILES = ("training.json", "optimizer.safetensors")


@dataclass
class Release:
    """Everything that is needed to answer requests. `files.load_release` opens a stored one."""

    model: TwoTower
    data: ServingData
    item_vectors: np.ndarray
    """[items, d + 1]"""
    notes: dict[str, Any] = field(default_factory=dict)
    """Lineage, kept in the manifest."""
    optimizer: Columns = field(default_factory=dict)
    """The state that updates carry on from. Serving does not load it."""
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

    def save(self, folder: Path) -> None:
        save_tree(self.data, folder, "known")
        save_model(self.model, folder)
        np.save(folder / "item_vectors.npy", self.item_vectors)
        if self.optimizer:
            (folder / OPTIMIZER).write_bytes(save(self.optimizer))
        write_manifest(folder, self.notes)
