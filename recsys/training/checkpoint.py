"""The state from which a killed run resumes. It is safetensors, so loading it runs no code."""

import json
import logging
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from recsys.common.storage import check_format, replacing
from recsys.training.batches.step import Cursor
from recsys.training.distributed import from_each, rank
from recsys.training.shard_files import Tables, read_scattered, write_gathered

FORMAT = 1
logger = logging.getLogger(__name__)


@dataclass
class Progress:
    """How far a run has come, and its best weights so far."""

    cursor: Cursor = field(default_factory=Cursor)
    losses: list[float] = field(default_factory=list)
    """Of each step of the current epoch."""
    curves: list[dict[str, float]] = field(default_factory=list)
    """One row for each finished epoch."""
    best_epoch: int = 0
    best: dict[str, Tensor] = field(default_factory=dict)
    """The weights after `best_epoch`."""


def save_checkpoint(
    path: Path, progress: Progress, live: dict[str, Tensor], tables: Tables
) -> None:
    """Write the progress and the `live` tensors in one step. With `tables`, every process calls."""
    plain = {key: value for key, value in vars(progress).items() if key != "best"}
    tensors = live | {f"best:{name}": tensor for name, tensor in progress.best.items()}
    metadata = {"state": json.dumps({"format": FORMAT, **plain})}
    if tables:
        write_gathered(tensors, tables, path, metadata)
        return
    with replacing(path) as scratch:
        save_file(tensors, scratch, metadata)


def load_checkpoint(path: Path | None, live: dict[str, Tensor], tables: Tables) -> Progress:
    """Copy the stored state into the `live` tensors, if the first process has such a file.

    Every process calls this. Of what is not sharded, only the first gets the stored values.
    """
    if not (plain := from_each(_stored_state(path) if path and not rank() else None)[0]):
        return Progress()
    path = path or Path()
    check_format(plain.pop("format"), FORMAT, path)
    kept = plain.pop("best")
    best = {
        name: torch.empty_like(live[name], device="cpu") for name in kept if tables or not rank()
    }
    read_scattered(live | {f"best:{name}": tensor for name, tensor in best.items()}, tables, path)
    progress = Progress(**plain | {"cursor": Cursor(*plain["cursor"])}, best=best)
    logger.info("Resuming in epoch %d at step %d.", progress.cursor.epoch + 1, progress.cursor.step)
    return progress


def _stored_state(path: Path) -> dict[str, Any] | None:
    """The progress as plain values, with the names of the best weights."""
    try:
        with safe_open(path, "pt") as file:
            names = [name for name in file.keys() if name.startswith("best:")]  # noqa: SIM118
            best = [name.removeprefix("best:") for name in names]
            return json.loads(file.metadata()["state"]) | {"best": best}
    except FileNotFoundError:
        return None
    except SafetensorError as error:
        logger.warning("%s is damaged (%s), so training starts again.", path, error)
        return None
