"""Each file format as a SQL relation of text cells."""

import csv
import json
import re
import shutil
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

from python_calamine import CalamineWorkbook

from recsys.common.errors import DataError
from recsys.data.reading.cells import OpenFile, TableFile, column_key, numbered
from recsys.data.reading.decoding import encoding_of, open_text
from recsys.data.reading.delimited import TextCopy, copy_text, open_delimited, open_rows
from recsys.data.reading.dialects import Dialect
from recsys.data.reading.sql import file_literal, identifier, literal
from recsys.data.reading.tfrecord import read_examples
from recsys.data.reading.unpacking import compression_of, format_of, open_bytes

MAX_WORKBOOK_BYTES = 100 * 10**6


def open_file(file: TableFile) -> OpenFile:
    """Open a file in its declared format, or in the one that it is found to have."""
    openers = {
        "csv": open_delimited,
        "parquet": _parquet,
        "json": _json,
        "xlsx": _workbook,
        "tfrecord": _tfrecord,
        "sequences": _sequences,
    }
    found = format_of(file.path)
    return openers[file.table.format or found](file)


def _parquet(file: TableFile) -> OpenFile:
    scan = f"read_parquet({file_literal(_unpacked(file))})"
    columns = [(name, kind) for name, kind, *_ in file.db.run(f"DESCRIBE FROM {scan}")]
    texts = (
        f"{_as_text(identifier(name), kind)} AS c{n}" for n, (name, kind) in enumerate(columns)
    )
    relation = numbered(f"(SELECT {', '.join(texts)} FROM {scan})")
    return OpenFile(file.path, relation, [(name, f"c{n}") for n, (name, _) in enumerate(columns)])


def _as_text(column: str, kind: str) -> str:
    if kind == "BLOB":
        return f"coalesce(TRY(decode({column})), lower(hex({column})))"
    if kind in ("FLOAT", "DOUBLE"):
        return f"if(isnan({column}), NULL, {column}::VARCHAR)"
    if kind.endswith("]") or kind.startswith(("STRUCT", "MAP")):
        # JSON would write a field's 0.7 as 0.699999988, and round a long decimal.
        exact = re.sub(r" (FLOAT|DECIMAL\(\d+,\d+\))(?=[,)])", " VARCHAR", kind)
        return f"to_json({column if exact == kind else f'{column}::{exact}'})::VARCHAR"
    return f"{column}::VARCHAR"


def _json(file: TableFile) -> OpenFile:
    encoding = file.table.encoding or encoding_of(file.path, is_sample=bool(file.limit))
    with open_text(file.path, encoding) as text:
        if re.match(r"[\s\[]*\{\s*u?'", text.read(100)):
            raise DataError(
                f"{file.path} holds single-quoted Python literals, which are not JSON. "
                "Convert each line with json.dumps(ast.literal_eval(line))."
            )
    if encoding == "utf-8" and compression_of(file.path) != "zip":
        return _json_records(file, file.path)
    whole = replace(file, limit=None, table=file.table.model_copy(update={"encoding": encoding}))
    return _json_records(file, copy_text(whole).path)


def _json_records(file: TableFile, text: Path) -> OpenFile:
    if file.table.columns:
        with open_text(text) as lines:
            (plain := file.db.scratch_file()).write_text(lines.read(), encoding="utf-8")
        pairs = "unnest(map_entries(content::JSON::MAP(VARCHAR, VARCHAR)), recursive := true)"
        relation = numbered(f"(SELECT {pairs} FROM read_text({file_literal(plain)}))")
        cells = list(zip(file.table.columns, ["key", "value"], strict=False))
        return OpenFile(file.path, relation, cells)
    options = f"format = 'auto', compression = '{compression_of(text)}', hive_partitioning = false"
    scan = f"read_json_objects({file_literal(text)}, {options})"
    first = file.db.column(f"SELECT unnest(json_keys(json)) FROM (FROM {scan} LIMIT 100000)")
    pointers = {
        key: "/" + key.replace("~", "~0").replace("/", "~1") for key in dict.fromkeys(first)
    }
    cells = [(key, f"(json ->> {literal(pointer)})") for key, pointer in pointers.items()]
    if not cells and file.db.run(f"FROM {scan} LIMIT 1"):
        raise DataError(f"{file.path} must hold one JSON object for each row.")
    return OpenFile(file.path, numbered(scan), cells, row_of=partial(_line_of, text))


def _tfrecord(file: TableFile) -> OpenFile:
    copy = file.db.scratch_file()
    with open_bytes(file.path) as records, copy.open("w", encoding="utf-8") as target:
        rows = read_examples(records, lambda name: column_key(name) in file.expected)
        target.writelines(json.dumps(row) + "\n" for row in islice(rows, file.limit))
    return _json_records(file, copy)


def _sequences(file: TableFile) -> OpenFile:
    """Lines of `owner item item ...`."""
    text = copy_text(file).path
    lines = numbered(Dialect("\x1f", "none").scan(text, 1))
    words = rf"(SELECT record, regexp_extract_all(c0, '[^\s,]+') AS words FROM {lines})"
    relation = f"(SELECT record, words[1] AS owner, unnest(words[2:]) AS member FROM {words})"
    names = file.table.columns or ["user_id", "item_id"]
    return OpenFile(file.path, relation, list(zip(names, ["owner", "member"], strict=False)))


def _workbook(file: TableFile) -> OpenFile:
    path, wanted = _unpacked(file), file.table.sheet
    if path.stat().st_size > MAX_WORKBOOK_BYTES:
        raise DataError(f"{file.path} is past the 100 MB limit for workbooks. Save it as CSV.")
    with path.open("rb") as stream:
        book = CalamineWorkbook.from_filelike(stream)
    names = [wanted] if wanted else book.sheet_names
    sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in names]
    sheets = [sheet for sheet in sheets if sheet.height > 1]
    if len(sheets) != 1:
        raise DataError(
            f"{file.path} has {len(sheets)} sheets with rows, of {', '.join(book.sheet_names)}. "
            "Name one, as in `{path: ..., sheet: ...}`."
        )
    copy = file.db.scratch_file()
    with copy.open("w", encoding="utf-8", newline="") as target:
        writer = csv.writer(target, lineterminator="\n", quoting=csv.QUOTE_ALL)
        writer.writerows(sheets[0].to_python(skip_empty_area=False))
    return replace(open_rows(file, TextCopy(copy), Dialect(",", "doubled")), delimiter="")


def _unpacked(file: TableFile) -> Path:
    """For a format that is not read from start to end."""
    if compression_of(file.path) == "none":
        return file.path
    copy = file.db.scratch_file()
    with open_bytes(file.path) as stream, copy.open("wb") as target:
        shutil.copyfileobj(stream, target)
    return copy


def _line_of(text: Path, record: int) -> int:
    """Records leave out empty lines. In a JSON array, the record's own number is all there is."""
    with open_text(text) as file:
        filled = (number for number, line in enumerate(file, start=1) if line.startswith("{"))
        return next(islice(filled, record - 1, None), record)
