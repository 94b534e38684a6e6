"""Writing and reading files: `.npy` for arrays, JSON or CSV for the rest, and never a pickle."""

import csv
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import Field, fields, is_dataclass
from functools import cache
from pathlib import Path
from typing import Any, get_args, get_type_hints

import numpy as np
from pydantic import TypeAdapter
from safetensors.numpy import save_file

from recsys.common.errors import StorageError
from recsys.common.labels import spreadsheet_safe

Columns = dict[str, np.ndarray]
"""Arrays by name. `save_tree` stores them as if each were a field of the dataclass."""
_adapter = cache(TypeAdapter)


class Leaf:
    """A part of a tree that writes and reads its own files, whose names begin with `name`."""

    def save(self, folder: Path, name: str) -> None:
        raise NotImplementedError

    @classmethod
    def load(cls, folder: Path, name: str) -> Any:
        raise NotImplementedError


def save_tree(value: Any, folder: Path, name: str) -> None:
    """Write one file for each leaf of a dataclass, named by its dotted path.

    A field that defaults to None has no file while it is None, so one can be added to a format.
    """
    folder.mkdir(parents=True, exist_ok=True)
    for field, hint, path in _leaves(type(value), name):
        child = getattr(value, field.name)
        if isinstance(child, Leaf):
            child.save(folder, path)
        elif is_dataclass(child):
            save_tree(child, folder, path)
        elif isinstance(child, np.ndarray):
            np.save(folder / f"{path}.npy", child, allow_pickle=False)
        elif hint == Columns:
            for key, column in child.items():
                np.save(folder / f"{name}.{key}.npy", column, allow_pickle=False)
        elif child is not None or field.default is not None:
            (folder / f"{path}.json").write_bytes(_adapter(hint).dump_json(child))


def load_tree(kind: Any, folder: Path, name: str) -> Any:
    """Read what `save_tree` wrote. Arrays are memory-mapped, copy on write."""
    if kind is np.ndarray:
        return np.asarray(np.load(folder / f"{name}.npy", mmap_mode="c", allow_pickle=False))
    if type(kind) is type and issubclass(kind, Leaf):
        return kind.load(folder, name)
    if not (isinstance(kind, type) and is_dataclass(kind)):
        return _adapter(kind).validate_json((folder / f"{name}.json").read_bytes())
    values: dict[str, Any] = {}
    for field, hint, path in _leaves(kind, name):
        if hint == Columns:
            keys = {file.stem.removeprefix(f"{name}.") for file in folder.glob(f"{name}.*.npy")}
            others = sorted(keys - set(values))
            values[field.name] = {k: load_tree(np.ndarray, folder, f"{name}.{k}") for k in others}
        elif field.default is not None:
            values[field.name] = load_tree(hint, folder, path)
        elif any(folder.glob(f"{path}.*")):
            is_leaf = Leaf in getattr(get_args(hint)[0], "__bases__", ())
            is_json = (folder / f"{path}.json").exists() and not is_leaf
            values[field.name] = load_tree(hint if is_json else get_args(hint)[0], folder, path)
    return kind(**values)


def _leaves(kind: Any, name: str) -> Iterator[tuple[Field[Any], Any, str]]:
    """Each field, its type and its file's name, which `stored_as` keeps through a renaming."""
    hints = get_type_hints(kind)
    for field in fields(kind):
        yield field, hints[field.name], f"{name}.{field.metadata.get('stored_as', field.name)}"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` only once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        yield scratch
        flush(scratch)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def flush(path: Path) -> None:
    """Wait until a file's content is on the disk."""
    with path.open("r+b") as file:
        os.fsync(file.fileno())


def write_json(path: Path, value: Any) -> None:
    """Write a JSON file in one step, so that no reader sees half of it."""
    with replacing(path) as scratch:
        text = json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False)
        scratch.write_text(text + "\n", encoding="utf-8")


def read_json(path: Path) -> Any:
    """Read a JSON file, or raise a `StorageError` that names it."""
    try:
        return json.loads(path.read_bytes())
    except FileNotFoundError:
        raise StorageError(f"{path} is missing. `dvc repro` builds it.") from None
    except ValueError as error:
        raise StorageError(f"{path} is damaged: {error}") from None


def check_format(found: object, supported: int, path: Path) -> None:
    """Raise unless this version can read a file of the format `found`."""
    if not isinstance(found, int):
        raise StorageError(f"{path} is damaged: it states no format version.")
    if found > supported:
        raise StorageError(
            f"{path} has format {found}, and this recsys reads up to {supported}. Upgrade recsys."
        )


def write_csv(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    """Write rows as CSV in which no cell can run as a spreadsheet formula."""
    columns = list(dict.fromkeys(name for row in rows for name in row))
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        lines: list[list[Any]] = [columns, *([row.get(name) for name in columns] for row in rows)]
        for cells in lines:
            safe = [spreadsheet_safe(cell) if isinstance(cell, str) else cell for cell in cells]
            csv.writer(file, lineterminator="\n").writerow(safe)


def save_arrays(arrays: Columns, path: Path) -> None:
    """Write a safetensors file, without a copy of it in memory."""
    path.touch()
    mode = path.stat().st_mode
    save_file({name: np.asarray(array, order="C") for name, array in arrays.items()}, path)
    # The library makes a file that only its owner can read.
    path.chmod(mode)
