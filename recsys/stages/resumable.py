"""Where a stage keeps the checkpoint from which it resumes."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from recsys import layout
from recsys.config import Config
from recsys.data.dataset import stored_digest
from recsys.digests import json_digest
from recsys.experiments.fingerprints import training_fingerprint
from recsys.training.config import Recipe


def job_digest(config: Config, recipe: Recipe) -> str:
    data = stored_digest(config.project / layout.DATA)
    return json_digest([recipe.dump(), data, training_fingerprint(recipe)])


@contextmanager
def resumable(config: Config, stage: str, recipe: Recipe) -> Iterator[Path]:
    """The path is named by the params, data and code, and is removed once the work is done."""
    folder = config.project / layout.CHECKPOINTS / stage
    yield folder / f"{job_digest(config, recipe)}.safetensors"
    shutil.rmtree(folder, ignore_errors=True)
