"""Validate every param before any work, and stamp what DVC cannot see: code and input files."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from recsys.common import paths
from recsys.common.digests import file_digest, files_digest, json_digest
from recsys.common.errors import ConfigError, StorageError
from recsys.common.storage import read_json, write_json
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


def check_and_stamp(config: Config) -> set[str] | None:
    """Raise for a bad param or an outdated project. Otherwise write the stamps.

    Returns the names of those that have changed, or None if no param, file or code has. Validating
    takes torch, so it is not repeated then.
    """
    record = config.project / paths.CHECKED
    last: dict[str, Any] = {"basis": None, "custom": [], "stamps": {}}
    with suppress(StorageError):
        last = read_json(record)
    data = data_fingerprint(config)
    stamps, custom = last["stamps"], [Path(file) for file in last["custom"]]
    if not all(file.is_file() for file in custom) or last["basis"] != _basis(config, data, custom):
        stamps, custom = _stamps(config, data)
        basis = _basis(config, data, custom)
        write_json(record, {"basis": basis, "custom": [*map(str, custom)], "stamps": stamps})
    for name, stamp in stamps.items():
        write_json(config.project / paths.STAMPS / f"{name}.json", stamp)
    if stamps is last["stamps"]:
        return None
    return {name for name, stamp in stamps.items() if stamp != last["stamps"].get(name)}


def _basis(config: Config, data: str, custom: list[Path]) -> str:
    project = config.project
    files = [project / "dvc.yaml", *sorted(project.glob("configs/**/*.yaml"))]
    texts = {str(file): file_digest(file) for file in [*files, *custom]}
    return json_digest(
        [
            repr(config.params),
            texts,
            data,
            code_digest(),
            is_experiment(),
            sys.prefix,
            str(project.resolve()),
        ]
    )


def _stamps(config: Config, data: str) -> tuple[dict[str, Any], list[Path]]:
    """The stamps, and the files of the user's own classes."""
    require_upgraded(config.project)
    config.check()
    recipe, plan = config.recipe, config.plan
    assembling = [plan.blend, *plan.sources.values()]
    custom = custom_files([config.split, recipe.model, recipe.loss, config.index, *assembling])
    _refuse_unwatched(
        config,
        [*custom, *transfer_files(config), *([] if config.data.folder else input_files(config))],
    )
    mining = config.recipe.mining
    refits = recipe.train.shard and plan.release.model_dump(exclude={"portable"})
    stamps = {
        "prepare": data,
        # Composed sections are stamped, as DVC does not see the files that Hydra's defaults name.
        "train": json_digest([training_fingerprint(recipe), recipe.dump(), refits]),
        "export": json_digest(
            [training_fingerprint(recipe), plan.dump(), files_digest(custom_files(assembling))]
        ),
        # So that a `dvc repro` after an experiment sees that its release is not served yet.
        "publish": {"experiment": is_experiment()},
        "index": config.index.dump(),
        "mining": mining and mining | {"code": code_digest(TRAINING)},
        "all": json_digest([code_digest(), files_digest(custom)]),
    }
    return stamps, custom


def is_experiment() -> bool:
    """Tell whether `dvc exp run` started this process."""
    return "DVC_EXP_BASELINE_REV" in os.environ


def _refuse_unwatched(config: Config, files: list[Path]) -> None:
    """Otherwise an edit to such a file would leave stale results looking up to date."""
    stage = read_yaml(config.project / "dvc.yaml")["stages"]["check"]
    # Links are not followed, as DVC may keep a watched file as a link into its cache.
    watched = [Path(os.path.abspath(config.project / path)) for path in stage.get("deps", [])]
    for file in [] if stage.get("always_changed") else files:
        if not any(Path(os.path.abspath(file)).is_relative_to(path) for path in watched):
            raise ConfigError(
                f"DVC would not notice changes to {file}. Move it into data/, add it to the deps "
                "of the check stage in dvc.yaml, or make a project for it with `recsys init`."
            )
