"""Prepared data for sweeps and ablations: made once for each declaration, loaded once a process."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from filelock import FileLock

from recsys.common import paths
from recsys.common.digests import json_digest
from recsys.config import Config
from recsys.data.dataset import Dataset, stored_digest
from recsys.data.prepare import prepare
from recsys.data.presets.locate import locate, shelved
from recsys.funnel.files import MINED, load_negatives, save_negatives
from recsys.funnel.negatives import Job, hard_negatives
from recsys.project.fingerprints import TRAINING, code_digest, data_fingerprint
from recsys.training.config import Recipe

KEPT_OPEN = 4


@dataclass
class Loaded:
    """A prepared dataset, and where it is stored."""

    dataset: Dataset
    digest: str
    folder: Path

    def hard_negatives(self, recipe: Recipe) -> np.ndarray | None:
        """Mined once for all the trials and workers whose mining settings agree."""
        if recipe.mining is None:
            return None
        folder = self.folder / f"mined-{json_digest([recipe.mining, code_digest(TRAINING)])}"
        with FileLock(folder.with_suffix(".lock")):
            if not (folder / MINED).exists():
                hard = hard_negatives(self.dataset, recipe)
                assert hard is not None
                save_negatives(hard, folder, Job.parse(recipe.mining).source(self.dataset))
        return load_negatives(folder)


class Datasets:
    """Prepares a config's dataset when it is first asked for, and keeps a few open."""

    def __init__(self) -> None:
        self._open: dict[str, Loaded] = {}

    def get(self, config: Config) -> Loaded:
        key = json_digest([config.data.dump(), config.split.dump()])
        if key not in self._open:
            self._open = dict(list(self._open.items())[1 - KEPT_OPEN :]) | {key: _load(config)}
        return self._open[key]


def _load(config: Config) -> Loaded:
    root = config.project / paths.PREPARED
    root.mkdir(parents=True, exist_ok=True)
    with FileLock(root / ".lock"):
        if config.data.folder and not shelved(config.data, config.project):
            # The fingerprint is of the downloaded files.
            locate(config.data, config.project)
        folder = root / data_fingerprint(config)
        # The manifest is written last.
        if not (folder / "manifest.json").exists():
            shutil.rmtree(folder, ignore_errors=True)
            prepare(config.data, config.split, config.project).dataset.save(folder)
    return Loaded(Dataset.load(folder), stored_digest(folder), folder)
