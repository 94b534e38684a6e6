"""Writing and reading files: `.npy` for arrays, JSON or CSV for the rest, and never a pickle."""

import csv
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from functools import cache
from pathlib import Path
from typing import Any, get_args, get_type_hints

import numpy as np
from pydantic import TypeAdapter

from recsys.data.labels import spreadsheet_safe
from recsys.errors import StorageError

_adapter = cache(TypeAdapter)


def save_tree(value: Any, folder: Path, name: str) -> None:
    """Write one file for each leaf of a dataclass, named by its dotted path.

    A field that defaults to None has no file while it is None, so one can be added to a format.
    """
    folder.mkdir(parents=True, exist_ok=True)
    hints = get_type_hints(type(value))
    for field in fields(value):
        child, path = getattr(value, field.name), f"{name}.{field.name}"
        if child is None and field.default is None:
            continue
        if is_dataclass(child):
            save_tree(child, folder, path)
        elif isinstance(child, np.ndarray):
            np.save(folder / f"{path}.npy", child, allow_pickle=False)
        else:
            (folder / f"{path}.json").write_bytes(_adapter(hints[field.name]).dump_json(child))


def load_tree(kind: Any, folder: Path, name: str) -> Any:
    """Read what `save_tree` wrote. Arrays are memory-mapped, copy on write."""
    if kind is np.ndarray:
        return np.asarray(np.load(folder / f"{name}.npy", mmap_mode="c", allow_pickle=False))
    if isinstance(kind, type) and is_dataclass(kind):
        hints = get_type_hints(kind)
        values = {}
        for field in fields(kind):
            hint, path = hints[field.name], f"{name}.{field.name}"
            if field.default is None:
                if not any(folder.glob(f"{path}.*")):
                    continue
                hint = hint if (folder / f"{path}.json").exists() else get_args(hint)[0]
            values[field.name] = load_tree(hint, folder, path)
        return kind(**values)
    return _adapter(kind).validate_json((folder / f"{name}.json").read_bytes())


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
    with path.open("r+b") as file:
        os.fsync(file.fileno())


def write_json(path: Path, value: Any) -> None:
    with replacing(path) as scratch:
        text = json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False)
        scratch.write_text(text + "\n", encoding="utf-8")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except FileNotFoundError:
        raise StorageError(f"{path} is missing. `dvc repro` builds it.") from None
    except ValueError as error:
        raise StorageError(f"{path} is damaged: {error}") from None


def check_format(found: object, supported: int, path: Path) -> None:
    if not isinstance(found, int):
        raise StorageError(f"{path} is damaged: it states no format version.")
    if found > supported:
        raise StorageError(
            f"{path} has format {found}, and this recsys reads up to {supported}. Upgrade recsys."
        )


def write_csv(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    """No cell can run as a formula in a spreadsheet."""
    columns = list(dict.fromkeys(name for row in rows for name in row))
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        lines: list[list[Any]] = [columns, *([row.get(name) for name in columns] for row in rows)]
        for cells in lines:
            safe = [spreadsheet_safe(cell) if isinstance(cell, str) else cell for cell in cells]
            csv.writer(file, lineterminator="\n").writerow(safe)
