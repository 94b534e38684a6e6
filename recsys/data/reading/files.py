"""Finding the files of a declared table."""

import glob
import re
from pathlib import Path

from recsys.common.errors import DataError, NoFiles
from recsys.data.reading.declaration import Format, Table

MAX_TABLE_BYTES = 50 * 10**9
MAX_WORKBOOK_BYTES = 100 * 10**6
FORMATS: dict[str, Format] = {
    ".parquet": "parquet",
    ".pq": "parquet",
    ".json": "json",
    ".jsonl": "json",
    ".ndjson": "json",
    ".tfrecord": "tfrecord",
    ".tfrecords": "tfrecord",
    ".xlsx": "xlsx",
    ".xlsm": "xlsx",
    ".xls": "xlsx",
}


def format_of(table: Table, path: Path) -> Format:
    """Return the declared format, or the one that the file's ending suggests."""
    ending = Path(path.name.lower().removesuffix(".gz")).suffix
    return table.format or FORMATS.get(ending, "csv")


def files_of(table: Table, root: Path) -> list[Path]:
    """The table's files, with `part-2` before `part-10`."""
    path = root / Path(table.path).expanduser()
    if path.is_file():
        found = [path]
    else:
        base, pattern = (path, "**/*") if path.is_dir() else (root, table.path)
        matches = [base / name for name in glob.glob(pattern, root_dir=base, recursive=True)]
        # Spark's _SUCCESS and Excel's ~$ lock files are not data.
        found = [file for file in matches if file.is_file() and file.name[0] not in "_~"]
    if not found:
        raise NoFiles(f"No file matches {path}.")
    if (size := sum(file.stat().st_size for file in found)) > MAX_TABLE_BYTES:
        raise DataError(f"{path} holds {size / 1e9:.0f} GB; the limit for a table is 50 GB.")
    for file in found:
        if format_of(table, file) == "xlsx" and file.stat().st_size > MAX_WORKBOOK_BYTES:
            raise DataError(f"{file} is past the 100 MB limit for workbooks. Save it as CSV.")
    return sorted(found, key=lambda file: re.sub(r"\d+", lambda n: n[0].zfill(20), str(file)))
