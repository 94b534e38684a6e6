"""The folders of the ranker and of the hard negatives. Each has its JSON even when it is off."""

from pathlib import Path
from typing import Any

import numpy as np

from recsys.common.storage import check_format, read_json, write_json

FORMAT = 1
MINED = "mined.json"
RANKER_WEIGHTS, NEGATIVES = "ranker.safetensors", "negatives.npy"


def write_notes(path: Path, **notes: Any) -> None:
    """Write a JSON file that states its format."""
    write_json(path, {"format": FORMAT, **notes})


def read_notes(path: Path) -> dict[str, Any]:
    """Read what `write_notes` wrote."""
    notes: dict[str, Any] = read_json(path)
    check_format(notes.get("format"), FORMAT, path)
    return notes


def save_negatives(hard: np.ndarray, folder: Path, source: str) -> dict[str, Any]:
    """Returns how many events have a negative of each kind."""
    folder.mkdir(parents=True, exist_ok=True)
    np.save(folder / NEGATIVES, hard)
    hard_ones, very_hard_ones = (hard[:, :, 0] >= 0).sum(axis=0).tolist()
    counts = {"source": source, "hard": hard_ones, "very_hard": very_hard_ones}
    write_notes(folder / MINED, **counts)
    return counts


def load_negatives(folder: Path) -> np.ndarray:
    """Map the stored [events, kinds, keep] hard negatives into memory."""
    read_notes(folder / MINED)
    return np.asarray(np.load(folder / NEGATIVES, mmap_mode="r", allow_pickle=False))
