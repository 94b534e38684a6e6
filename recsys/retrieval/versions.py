"""Reading and writing the store's releases, with the training state that updates carry on from."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from safetensors.numpy import load_file, save

from recsys.retrieval.manifest import MANIFEST, write_manifest
from recsys.retrieval.patches import PREFIX, Arrays, apply_patch, apply_rows, save_patch, save_rows
from recsys.retrieval.release import Release
from recsys.retrieval.store import Store, link

RECIPE, STATE = TRAINING_FILES = ("training.json", "optimizer.safetensors")
STATE_PATCH = f"{PREFIX}.{STATE}"


@dataclass
class Version:
    release: Release
    state: Arrays
    """Of the optimiser, and of the streaming frequency estimate."""


@dataclass
class Stored:
    """A release of the store: the last whole version, and what is served after its patch."""

    folder: Path
    base: Version
    current: Version

    @classmethod
    def load(cls, folder: Path) -> Self:
        base = Version(Release.load(folder), load_file(folder / STATE))
        patched = (folder / STATE_PATCH).exists()
        state = apply_rows(base.state, folder / STATE_PATCH) if patched else base.state
        return cls(folder, base, Version(apply_patch(base.release, folder), state))

    def derive(
        self,
        store: Store,
        kind: str,
        current: Version | None = None,
        base: Version | None = None,
        write_index: Callable[[Path], None] | None = None,
        **notes: Any,
    ) -> Path:
        """Add a release in which `base`, `current` or both are replaced. It is not yet served.

        Files that stay the same are shared. With `write_index`, the old index is not.
        """
        with store.staging() as staged:
            if base:
                base.release.save(staged)
                (staged / STATE).write_bytes(save(base.state))
            if write_index:
                write_index(staged)
            for file in self.folder.iterdir():
                is_stale = file.name.startswith((PREFIX, MANIFEST, *["index."] * bool(write_index)))
                if not (is_stale or (staged / file.name).exists()):
                    link(file, staged / file.name)
            if current:
                base = base or self.base
                save_patch(base.release, current.release, staged)
                save_rows(base.state, current.state, staged / STATE_PATCH)
            inherited = self.base.release.notes | {"kind": kind, "parent": self.folder.name}
            write_manifest(staged, inherited | notes)
            return store.add(staged)
