"""Digests of the code and the input files behind a result, so that a stale one is never reused."""

import sys
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import recsys
from recsys.config import Config
from recsys.data.declaration import Table
from recsys.data.files import files_of
from recsys.data.presets import shelved
from recsys.digests import file_digest, files_digest, json_digest
from recsys.retrieval.manifest import MANIFEST
from recsys.retrieval.store import find_release

if TYPE_CHECKING:
    from recsys.training.config import Recipe

PACKAGE = Path(recsys.__file__).parent
PREPARING = ("data", "stages/prepare.py")
TRANSFERRING = (*PREPARING, "models", "retrieval")
TRAINING = (*TRANSFERRING, "objectives", "training", "funnel", "evaluation", "stages")


def input_files(config: Config) -> list[Path]:
    """Those that exist already: neither simulated nor still to be downloaded."""
    data = config.data
    root = shelved(data, config.project) if data.folder else config.project
    if data.simulate is not None or root is None:
        return []
    tables = [Table(path=".")] if data.convert else data.tables
    return [file for table in tables for file in files_of(table, root)]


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


def training_fingerprint(recipe: "Recipe") -> str:
    """Of the code that decides the trained weights."""
    custom = custom_files([recipe.model, recipe.loss])
    return json_digest([code_digest(TRAINING), files_digest(custom)])


@cache
def code_digest(parts: tuple[str, ...] = ("",)) -> str:
    """Of the package's top-level modules and the named parts of it."""
    sources = {*PACKAGE.glob("*.py")}
    for path in (PACKAGE / part for part in parts):
        sources |= {path} if path.is_file() else {*path.rglob("*.py"), *path.rglob("*.html")}
    return json_digest(
        {file.relative_to(PACKAGE).as_posix(): file_digest(file) for file in sources}
    )
