"""Digests of the code and the input files behind a result, so that a stale one is never reused."""

import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from recsys.common.digests import file_digest, files_digest, json_digest
from recsys.common.errors import NoFiles
from recsys.config import Config
from recsys.data.presets.locate import shelved
from recsys.data.reading.declaration import Table
from recsys.data.reading.files import files_of
from recsys.releases.manifest import MANIFEST
from recsys.releases.store import find_release

if TYPE_CHECKING:
    from recsys.training.config import Recipe

PACKAGE = Path(__file__).parents[1]
PREPARING: tuple[str, ...] = ("common", "data", "stages/prepare.py")
TRANSFERRING = (*PREPARING, "models", "sources", "blend", "releases")
TRAINING = (*TRANSFERRING, "retrieval", "evaluation", "objectives", "training")
TRAINING += ("funnel", "stages")


def input_files(config: Config) -> list[Path]:
    """Those that exist already: neither simulated nor still to be downloaded."""
    data = config.data
    root = shelved(data, config.project) if data.folder else config.project
    if data.simulate is not None or root is None:
        return []
    tables = [Table(path=".")] if data.convert else data.tables
    return [file for table in tables for file in files_of(table, root)]


def catalogue_time(config: Config) -> float:
    """Return when the table of items was last written, in Unix seconds, or 0 if it is no file."""
    if not config.data.items or config.data.folder or config.data.simulate is not None:
        return 0
    with suppress(NoFiles):
        return max(file.stat().st_mtime for file in files_of(config.data.items, config.project))
    return 0


def transfer_files(config: Config) -> list[Path]:
    """The manifest of the release that `data.transfer` names, which stands for all of it."""
    source = config.data.transfer
    return [find_release(config.project / Path(source).expanduser()) / MANIFEST] if source else []


def custom_files(components: Iterable[object]) -> list[Path]:
    """The source files of components that the user added with `_target_`."""
    modules = sorted({type(component).__module__ for component in components})
    files = [Path(sys.modules[name].__file__ or "") for name in modules]
    return [file for file in files if not file.is_relative_to(PACKAGE)]


def data_fingerprint(config: Config) -> str:
    """Of everything that decides the prepared data."""
    files = [*input_files(config), *transfer_files(config), *custom_files([config.split])]
    sections = [config.data.dump(), config.split.dump()]
    code = TRANSFERRING if config.data.transfer else PREPARING
    return json_digest([code_digest(code), files_digest(files), sections])


def training_fingerprint(recipe: Recipe) -> str:
    """Of the code that decides the trained weights."""
    custom = custom_files([recipe.model, recipe.loss])
    return json_digest([code_digest(TRAINING), files_digest(custom)])


@cache
def code_digest(parts: tuple[str, ...] = ("",)) -> str:
    """Of the package's top-level modules and the named parts of it."""
    files = {*PACKAGE.glob("*.py")}
    for path in (PACKAGE / part for part in parts):
        # A part that was renamed is no folder, and so fails to be read as a file.
        files |= {*path.rglob("*.py"), *path.rglob("*.html")} if path.is_dir() else {path}
    return json_digest({file.relative_to(PACKAGE).as_posix(): file_digest(file) for file in files})
