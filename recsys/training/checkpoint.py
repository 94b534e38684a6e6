"""The state from which a killed run resumes. It is safetensors, so loading it runs no code."""

import json
import logging
from dataclasses import dataclass, field
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from recsys.common.storage import check_format, replacing
from recsys.training.batches.step import Cursor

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


def save_checkpoint(path: Path, progress: Progress, live: dict[str, Tensor]) -> None:
    """Write the progress and the `live` tensors in one step."""
    plain = {key: value for key, value in vars(progress).items() if key != "best"}
    tensors = live | {f"best:{name}": tensor for name, tensor in progress.best.items()}
    with replacing(path) as scratch:
        save_file(tensors, scratch, {"state": json.dumps({"format": FORMAT, **plain})})


def load_checkpoint(path: Path, live: dict[str, Tensor]) -> Progress:
    """Copy the stored state into the `live` tensors."""
    try:
        file = safe_open(path, "pt")
    except SafetensorError as error:
        logger.warning("%s is damaged (%s), so training starts again.", path, error)
        return Progress()
    with file, torch.no_grad():
        plain = json.loads(file.metadata()["state"])
        check_format(plain.pop("format"), FORMAT, path)
        for name, tensor in live.items():
            tensor.copy_(file.get_tensor(name))
        names = [name for name in file.keys() if name.startswith("best:")]  # noqa: SIM118
        best = {name.removeprefix("best:"): file.get_tensor(name) for name in names}
    progress = Progress(**plain | {"cursor": Cursor(*plain["cursor"])}, best=best)
    logger.info("Resuming in epoch %d at step %d.", progress.cursor.epoch + 1, progress.cursor.step)
    return progress
