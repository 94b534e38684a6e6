"""Validate every param before any work, and stamp what DVC cannot see: code and input files."""

from pathlib import Path

from recsys.common import paths
from recsys.common.digests import files_digest, json_digest
from recsys.common.errors import ConfigError
from recsys.common.storage import write_json
from recsys.config import Config, read_yaml
from recsys.project.fingerprints import (
    TRAINING,
    code_digest,
    custom_files,
    data_fingerprint,
    input_files,
    training_fingerprint,
    transfer_files,
)
from recsys.project.upgrade import require_upgraded


def check_and_stamp(config: Config) -> None:
    """Raise for a bad param or an outdated project. Otherwise write the stamps."""
    require_upgraded(config.project)
    config.check()
    custom = custom_files([config.split, config.recipe.model, config.recipe.loss, config.index])
    _refuse_unwatched(
        config,
        [*custom, *transfer_files(config), *([] if config.data.folder else input_files(config))],
    )
    mining = config.recipe.mining
    stamps = {
        "prepare": data_fingerprint(config),
        "train": training_fingerprint(config.recipe),
        "mining": mining and mining | {"code": code_digest(TRAINING)},
        "all": json_digest([code_digest(), files_digest(custom)]),
    }
    for name, stamp in stamps.items():
        write_json(config.project / paths.STAMPS / f"{name}.json", stamp)


def _refuse_unwatched(config: Config, files: list[Path]) -> None:
    """Otherwise an edit to such a file would leave stale results looking up to date."""
    stage = read_yaml(config.project / "dvc.yaml")["stages"]["check"]
    watched = [(config.project / path).resolve() for path in stage.get("deps", [])]
    for file in [] if stage.get("always_changed") else files:
        if not any(file.resolve().is_relative_to(path) for path in watched):
            raise ConfigError(
                f"DVC would not notice changes to {file}. Move it into data/, add it to the deps "
                "of the check stage in dvc.yaml, or make a project for it with `recsys init`."
            )
