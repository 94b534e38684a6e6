"""Opening a stored release, and storing one that is derived from it."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file

from recsys.blend.blend import Blend
from recsys.blend.rules import Rules
from recsys.common.paths import USER_TOWER
from recsys.common.storage import load_tree, read_json, save_tree
from recsys.data.serving_data import ServingData
from recsys.models.onnx_encoder import OnnxEncoder, torch_encoder
from recsys.releases.manifest import MANIFEST, runs_onnx, verify, write_manifest
from recsys.releases.patches import PREFIX, apply_patch, save_patch
from recsys.releases.release import BLENDS, OPTIMIZER, RECORDS, RULES, SOURCES, Release, with_arrays
from recsys.releases.store import SERVED, Store, find_release, link, now
from recsys.sources.base import Source


def load_release(path: Path, for_writing: bool = False) -> Release:
    """Open a release, or the current one of a project or a store, without its index."""
    folder = find_release(path)
    notes = verify(folder, unread=() if for_writing else (OPTIMIZER,))["notes"]
    whole = Release(
        OnnxEncoder(folder) if not for_writing and runs_onnx(folder) else torch_encoder(folder),
        load_tree(ServingData, folder, "known"),
        load_tree(np.ndarray, folder, "item_vectors"),
        notes,
        optimizer=load_file(folder / OPTIMIZER) if for_writing else {},
        is_portable=(folder / USER_TOWER).exists(),
        folder=folder,
    )
    if (folder / RULES).exists():
        whole.rules = Rules.model_validate(read_json(folder / RULES))
    if (folder / SOURCES).exists():
        stored = read_json(folder / SOURCES)
        sources = {
            n: Source.parse(values, f"sources.{n}") for n, values in stored["sources"].items()
        }
        names = [file.stem for file in folder.glob("sources.*.npy")]
        whole.sources = with_arrays(sources, {n: load_tree(np.ndarray, folder, n) for n in names})
        for name in BLENDS:
            setattr(whole, name, stored.get(name) and Blend.model_validate(stored[name]))
    for name, kind in RECORDS.items():
        if for_writing and any(folder.glob(f"{name}.*")):
            setattr(whole, name, load_tree(kind, folder, name))
    return apply_patch(whole, folder)


def derive(
    store: Store,
    origin: Release,
    kind: str,
    patched: Release | None = None,
    whole: Release | None = None,
    write_index: Callable[[Path], object] | None = None,
    **notes: Any,
) -> Path:
    """Store a successor of `origin` with a new whole release, a new patch or both.

    Files that stay the same are shared, and nothing is served yet.
    """
    with store.staging() as staged:
        if whole:
            whole.save(staged)
        if patched and patched.journal:
            save_tree(patched.journal, staged, "journal")
        if write_index:
            write_index(staged)
        for file in origin.folder.iterdir():
            is_stale = file.name.startswith((PREFIX, MANIFEST, *["index."] * bool(write_index)))
            if not (is_stale or (staged / file.name).exists()):
                link(file, staged / file.name)
        if patched:
            save_patch(whole or origin.whole, patched, staged)
        lineage = {"kind": kind, "parent": origin.folder.name, "verdict": SERVED, "stored": now()}
        write_manifest(staged, origin.notes | lineage | notes)
        return store.add(staged)
