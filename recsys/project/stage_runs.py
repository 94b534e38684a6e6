"""What identifies a stage's run: its W&B group, and the checkpoint from which it resumes."""

import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from recsys.common import paths
from recsys.common.digests import json_digest
from recsys.config import Config
from recsys.data.dataset import stored_digest
from recsys.project.fingerprints import code_digest, training_fingerprint
from recsys.reporting.tracking import Tracker

if TYPE_CHECKING:
    from recsys.training.config import Recipe


def tracked(config: Config, stage: str, uploads: int = 0) -> AbstractContextManager[Tracker]:
    """Start the stage's W&B run. Stages with the same params, data and code share a group."""
    data = stored_digest(config.project / paths.DATA)
    group = json_digest([config.composed(), data, code_digest()])[:8]
    return config.track(stage, f"pipeline-{group}", data, uploads=uploads)


def job_digest(config: Config, recipe: Recipe) -> str:
    """Return a digest of the params, data and code that decide a training."""
    data = stored_digest(config.project / paths.DATA)
    return json_digest([recipe.dump(), data, training_fingerprint(recipe)])


@contextmanager
def resumable(config: Config, stage: str, job: str) -> Iterator[Path]:
    """Yield a folder for the job's checkpoints, which is removed once the work is done."""
    folder = config.project / paths.CHECKPOINTS / stage
    yield folder / job
    shutil.rmtree(folder, ignore_errors=True)
