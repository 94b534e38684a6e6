"""Each file format as a SQL relation of text cells."""

import csv
import gzip
import io
import json
import re
import shutil
from collections.abc import Callable, Collection
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO, Any

import charset_normalizer
from python_calamine import CalamineError, CalamineWorkbook

from recsys.common.errors import DataError
from recsys.data.reading.declaration import Table
from recsys.data.reading.files import format_of
from recsys.data.reading.sql import Database, file_literal, identifier, literal

ENCODINGS = ["utf_8", "utf_16", "cp1252", "gb18030"]
HEAD_ROWS = 50
csv.field_size_limit(2**24)


def column_key(name: str) -> str:
    """What is compared when columns are looked up: `User ID`, `userId` and `user_id` agree."""
    return re.sub(r"[\W_]+", "", re.sub(r":(token|float)(_seq)?$", "", name.strip())).casefold()


@dataclass
class OpenFile:
    """One file of a table, as SQL that yields its cells."""

    path: Path
    relation: str
    """SQL with a column `record`, which counts from 1."""
    cells: list[tuple[str, str]]
    """Each column's name, and the SQL for its text."""
    is_data: str = "true"
    overflow: str = "NULL"
    """SQL for a cell that lies beyond the last column."""
    delimiter: str = ""
    row_of: Callable[[int], int] = int
    """From a record to the row that an editor shows."""


def open_file(db: Database, table: Table, path: Path, expected: Collection[str]) -> OpenFile:
    """`expected` holds keys of column names, by which the header is told from a title."""
    match format_of(table, path):
        case "parquet":
            return _parquet(db, path)
        case "json":
            return _json(db, table, path, _as_utf8(db, path))
        case "tfrecord":
            return _json(db, table, path, _records_as_json(db, path))
        case "xlsx":
            return _delimited(db, table, path, _sheet_as_csv(db, table, path), ",", expected)
        case "csv":
            text = _as_utf8(db, path)
            return _delimited(db, table, path, text, table.delimiter or _sniff(db, text), expected)
        case "sequences":
            return _sequences(db, table, path)


def _parquet(db: Database, path: Path) -> OpenFile:
    scan = f"read_parquet({file_literal(path)})"
    cells = [
        (name, f"CAST({'to_json' * kind.endswith(']')}({identifier(name)}) AS VARCHAR)")
        for name, kind, *_ in db.run(f"DESCRIBE FROM {scan}")
    ]
    return OpenFile(path, _numbered(scan), cells)


def _json(db: Database, table: Table, path: Path, text: Path) -> OpenFile:
    if table.columns:
        pairs = "unnest(map_entries(content::JSON::MAP(VARCHAR, VARCHAR)), recursive := true)"
        relation = _numbered(f"(SELECT {pairs} FROM read_text({file_literal(text)}))")
        return OpenFile(path, relation, list(zip(table.columns, ["key", "value"], strict=False)))
    scan = f"read_json_objects({file_literal(text)}, format = 'auto')"
    first = db.column(f"SELECT unnest(json_keys(json)) FROM (FROM {scan} LIMIT 100000)")
    pointers = {key: "/" + key.replace("~", "~0").replace("/", "~1") for key in first}
    cells = [(key, f"(json ->> {literal(pointer)})") for key, pointer in pointers.items()]
    return OpenFile(path, _numbered(scan), cells, row_of=lambda record: _line_of(text, record))


def _sequences(db: Database, table: Table, path: Path) -> OpenFile:
    """Lines of `owner item item ...`."""
    text = _as_utf8(db, path)
    lines = _numbered(_scan(text, "\x1f", 1, quote=""))
    db.run(
        "CREATE OR REPLACE TABLE lists AS SELECT record, "
        rf"regexp_extract_all(c0, '[^\s,]+') AS words, words[1] AS owner FROM {lines}"
    )
    relation = "(SELECT record, owner, unnest(words[2:]) AS member FROM lists)"
    names = table.columns or ["user_id", "item_id"]
    return OpenFile(path, relation, list(zip(names, ["owner", "member"], strict=False)))


def _delimited(
    db: Database, table: Table, path: Path, text: Path, delimiter: str, expected: Collection[str]
) -> OpenFile:
    def head(width: int) -> list[list[str]]:
        rows = db.run(f"FROM {_scan(text, delimiter, width)} LIMIT {HEAD_ROWS}")
        return [[(cell or "").strip() for cell in row] for row in rows]

    with _open_text(text) as file:
        width = max((line.count(delimiter) for line in islice(file, HEAD_ROWS)), default=0) + 1
    names, header = table.columns, 0
    if names is None:
        rows = head(width)
        if not any(map(any, rows)):
            raise DataError(f"{path} is empty.")
        named = [len({column_key(cell) for cell in row} & set(expected)) for row in rows]
        filled = [sum(map(bool, row)) for row in rows]
        scores = named if any(named) else [min(n, sorted(filled)[len(rows) // 2]) for n in filled]
        header = scores.index(max(scores)) + 1
        names = rows[header - 1]
        names = names[: max(place for place, name in enumerate(names) if name) + 1]
    cells = [(name, f"c{place}") for place, name in enumerate(names) if name]
    # Files joined end to end repeat their header.
    is_header = " AND ".join(f"{cell} = {literal(name)}" for name, cell in cells)
    return OpenFile(
        path,
        _numbered(_scan(text, delimiter, len(names) + 2)),
        cells,
        is_data=f"record > {header} AND ({is_header}) IS NOT TRUE",
        overflow=f"nullif(trim(concat(c{len(names)}, c{len(names) + 1})), '')",
        delimiter=delimiter,
        row_of=lambda record: _line_of(text, record, delimiter),
    )


def _scan(text: Path, delimiter: str, width: int, quote: str = '"') -> str:
    columns = ", ".join(f"c{place}: 'VARCHAR'" for place in range(width))
    return (
        f"read_csv({file_literal(text)}, delim = {literal(delimiter)}, columns = {{{columns}}}, "
        f"quote = '{quote}', escape = '{quote}', header = false, auto_detect = false, "
        "null_padding = true, strict_mode = false, parallel = false, hive_partitioning = false)"
    )


def _sniff(db: Database, text: Path) -> str:
    options = "header = false, all_varchar = true, ignore_errors = true, strict_mode = false"
    return str(db.value(f"SELECT Delimiter FROM sniff_csv({file_literal(text)}, {options})"))


def _numbered(scan: str) -> str:
    return f"(SELECT row_number() OVER () AS record, * FROM {scan})"


def _line_of(text: Path, record: int, delimiter: str = "") -> int:
    """Records leave out empty lines, so a row is counted again for a message."""
    with _open_text(text) as file:
        rows = csv.reader(file, delimiter=delimiter[0]) if delimiter else map(str.strip, file)
        filled = (number for number, row in enumerate(rows, start=1) if row)
        return next(islice(filled, record - 1, None), record)


def _open(path: Path) -> IO[bytes]:
    opener: Any = gzip.open if path.suffix == ".gz" else open
    file: IO[bytes] = opener(path, "rb")
    return file


def _open_text(path: Path, encoding: str = "utf-8-sig") -> IO[str]:
    return io.TextIOWrapper(_open(path), encoding)


def _as_utf8(db: Database, path: Path) -> Path:
    with _open(path) as file:
        blocks = iter(lambda: file.read(2**18) + file.readline(2**18), b"")
        sample = next((block for block in blocks if not block.isascii()), None)
    if sample is None:
        return path
    if sample.startswith((b"\xff\xfe", b"\xfe\xff")):
        sample = sample[: len(sample) // 2 * 2]
    matches = charset_normalizer.from_bytes(sample, cp_isolation=ENCODINGS, threshold=1)
    # Other bytes are seldom valid UTF-8 by chance, while any UTF-8 may pass for cp1252.
    match = next((each for each in matches if each.encoding == "utf_8"), matches.best())
    if match is None:
        raise DataError(f"{path} is not text in UTF-8, UTF-16, cp1252 or GB18030.")
    if match.encoding == "utf_8" and not match.bom:
        return path
    copy = _scratch_file(db)
    encoding = "utf-8-sig" if match.encoding == "utf_8" else match.encoding
    with _open_text(path, encoding) as source, copy.open("w", encoding="utf-8") as target:
        shutil.copyfileobj(source, target)
    return copy


def _sheet_as_csv(db: Database, table: Table, path: Path) -> Path:
    try:
        book = CalamineWorkbook.from_path(path)
        names = [table.sheet] if table.sheet else book.sheet_names
        sheets = [sheet for sheet in map(book.get_sheet_by_name, names) if sheet.height > 1]
    except CalamineError as error:
        raise DataError(f"Cannot read {path}: {error}") from None
    if len(sheets) != 1:
        raise DataError(
            f"{path} has {len(sheets)} sheets with rows, of {', '.join(book.sheet_names)}. "
            "Name one, as in `{path: ..., sheet: ...}`."
        )
    copy = _scratch_file(db)
    with copy.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(sheets[0].to_python(skip_empty_area=False))
    return copy


def _records_as_json(db: Database, path: Path) -> Path:
    from recsys.data.reading.tfrecord import read_examples

    copy = _scratch_file(db)
    with _open(path) as source, copy.open("w", encoding="utf-8") as target:
        target.writelines(json.dumps(row) + "\n" for row in read_examples(source))
    return copy


def _scratch_file(db: Database) -> Path:
    return db.scratch / f"{len(list(db.scratch.iterdir()))}.txt"
