"""Validate every param before any work, and stamp what DVC cannot see: code and input files."""

from pathlib import Path

from recsys import layout
from recsys.config import Config, read_yaml
from recsys.digests import files_digest, json_digest
from recsys.errors import ConfigError
from recsys.experiments.fingerprints import (
    TRAINING,
    code_digest,
    custom_files,
    data_fingerprint,
    input_files,
    training_fingerprint,
    transfer_files,
)
from recsys.storage import write_json


def run(config: Config) -> None:
    config.check()
    custom = custom_files([config.split, config.recipe.model, config.recipe.loss, config.index])
    _refuse_unwatched(
        config,
        [*custom, *transfer_files(config), *([] if config.data.folder else input_files(config))],
    )
    mining = config.recipe.mining
    if mining and "mine" not in read_yaml(config.project / "dvc.yaml")["stages"]:
        raise ConfigError(
            "Hard negatives need the stages `ranker` and `mine`, which this dvc.yaml lacks. "
            "Replace it with that of a new project from `recsys init`."
        )
    stamps = {
        "prepare": data_fingerprint(config),
        "train": training_fingerprint(config.recipe),
        "mining": mining and mining | {"code": code_digest(TRAINING)},
        "all": json_digest([code_digest(), files_digest(custom)]),
    }
    for name, stamp in stamps.items():
        write_json(config.project / layout.STAMPS / f"{name}.json", stamp)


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
