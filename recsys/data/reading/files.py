"""Finding the files of a declared table."""

import glob
import os
import re
from pathlib import Path

from recsys.common.errors import DataError, NoFiles
from recsys.data.reading.declaration import Table

MAX_TABLE_BYTES = 50 * 10**9
TABLE_LOGS = {"_delta_log": "Delta", ".hoodie": "Hudi"}


def files_of(table: Table, root: Path) -> list[Path]:
    """Return the table's files, with `part-2` before `part-10`."""
    path = root / Path(table.path).expanduser()
    found = [path] if path.is_file() else _parts(path, root, os.path.expanduser(table.path))
    if not found:
        raise NoFiles(f"No file matches {path}.")
    refuse_too_large(path, sum(file.stat().st_size for file in found))
    return sorted(found, key=lambda file: re.sub(r"\d+", lambda n: n[0].zfill(20), str(file)))


def refuse_too_large(path: Path, size: int) -> None:
    """Raise if `size` bytes are past the limit for a table."""
    if size > MAX_TABLE_BYTES:
        raise DataError(f"{path} holds {size / 1e9:.0f} GB; the limit for a table is 50 GB.")


def _parts(path: Path, root: Path, pattern: str) -> list[Path]:
    base, pattern = (path, "**/*") if path.is_dir() else (root, pattern)
    typed = Path(pattern).parts
    # Spark's _SUCCESS and _temporary/, and Excel's ~$ lock files, are not data. `_day=1/` is.
    found = [
        base / name
        for name in glob.glob(pattern, root_dir=base, recursive=True)
        if (base / name).is_file()
        and not any(re.fullmatch("[_~][^=]*", part) for part in {*Path(name).parts} - {*typed})
    ]
    for folder in {folder for file in found for folder in file.absolute().parents}:
        for log, kind in TABLE_LOGS.items():
            if (folder / log).is_dir():
                raise DataError(
                    f"{folder} is a {kind} table, whose folder keeps deleted rows. "
                    "Export it as plain Parquet."
                )
    return found
