"""Delimited text as a relation, read so that no row can vanish into another."""

import re
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path

from recsys.common.errors import DataError
from recsys.data.reading.cells import OpenFile, TableFile, column_key, numbered
from recsys.data.reading.decoding import encoding_of, text_blocks
from recsys.data.reading.dialects import ABSENT, Dialect, dialect_of
from recsys.data.reading.sql import Database, literal

HEAD_ROWS = 50
TOO_MANY_CELLS = (
    "has more cells than there are columns. A value that holds the delimiter must be in quotes."
)
STRAY_QUOTE = (
    "opens a quote that is not closed at the end of its cell. Mend the row, or declare the table "
    "with `quoting: none` if its quotes are plain text, or `quoting: backslash` if a backslash "
    "escapes them."
)
_PADDING = re.compile(r'("[^"\n]*")|^ +| +$|( ) +', re.MULTILINE)


@dataclass
class TextCopy:
    """A file in UTF-8 with line feeds, which is all that DuckDB reads in strict mode."""

    path: Path
    has_quotes: bool = False
    is_whole: bool = True


def copy_text(file: TableFile) -> TextCopy:
    """Decode as much of a file as is wanted into the scratch folder."""
    # Titles, blank lines and cells of several lines take lines too.
    lines = file.limit and 2 * file.limit + 1000
    encoding = file.table.encoding or encoding_of(file.path, is_sample=bool(lines))
    copy, written = TextCopy(file.db.scratch_file()), 0
    with copy.path.open("w", encoding="utf-8", newline="") as target:
        for block in text_blocks(file.path, encoding):
            if lines and written > lines:
                copy.is_whole = False
                break
            if not target.tell() and block[:100].count("\0") > 10:
                raise DataError(f"{file.path} is not text. If it is, declare its `encoding`.")
            target.write(block)
            copy.has_quotes |= '"' in block
            written += block.count("\n") if lines else 0
    return copy


def open_delimited(file: TableFile) -> OpenFile:
    """Open CSV, TSV or the like."""
    text = copy_text(file)
    dialect = dialect_of(file.table, text.path)
    if dialect.delimiter == " " and not file.table.delimiter:
        text = replace(text, path=_without_padding(file.db, text.path))
    return open_rows(file, text, dialect)


def open_rows(file: TableFile, text: TextCopy, dialect: Dialect) -> OpenFile:
    """Find the header of a decoded file, and check that its quotes hide no rows."""
    with text.path.open(encoding="utf-8") as lines:
        rows = filter(None, dialect.rows(islice(lines, 10_000)))
        head = [[cell.strip() for cell in row] for row in islice(rows, HEAD_ROWS)]
    if not any(map(any, head)):
        return OpenFile(file.path, "", [])
    header = 0 if file.table.columns else _header_row(head, file)
    names = file.table.columns or head[header - 1]
    width = max(len(names), *map(len, head)) + 8
    named = [(name, f"c{place}") for place, name in enumerate(names) if name]
    opened = OpenFile(
        file.path,
        numbered(dialect.scan(text.path, width)),
        named,
        is_data=f"record > {header} AND ({_is_furniture(named)}) IS NOT TRUE",
        flaws=_flaws(names, width, dialect, file),
        delimiter=dialect.delimiter,
        has_blank_rows=True,
        row_of=partial(_row_of, text.path, dialect),
    )
    if dialect.quoting == "none" and not file.table.quoting:
        opened.cells = [(name, _unwrapped(cell)) for name, cell in named]
    if dialect.quoting != "none" and text.has_quotes:
        if text.is_whole:
            # DuckDB drops what follows a quote that is still open at the end of the file, even in
            # strict mode. One more quoted row turns that into an error.
            with text.path.open("a", encoding="utf-8", newline="") as target:
                target.write(f'\n"{ABSENT}"\n')
        if text.is_whole and not file.table.quoting:
            shortest = min((len(row) for row in head[header:] if len(row) > 1), default=len(names))
            _refuse_swallowed_rows(file.db, opened, min(shortest, len(names)), len(names))
    return opened


def explained(path: Path, error: str) -> str | None:
    """Return one of DuckDB's strict-mode errors in our words, or None for any other error."""
    row = re.search(r"CSV Error on Line: (\d+)", error)
    causes = {"unterminated quote": STRAY_QUOTE, "Expected Number of Columns": TOO_MANY_CELLS}
    causes["Maximum line size"] = f"is past the 2 MB limit for a row, or {STRAY_QUOTE}"
    found = (cause for words, cause in causes.items() if words in error)
    return next((f"{path}, row {row[1]} {cause}" for cause in found), None) if row else None


def _header_row(head: list[list[str]], file: TableFile) -> int:
    """The row with the most wanted names, or else the first that is as full as most."""
    named = [len({column_key(cell) for cell in row} & set(file.expected)) for row in head]
    filled = [sum(map(bool, row)) for row in head]
    usual = max(sorted(filled)[len(head) // 2], 1)
    scores = named if any(named) else [min(count, usual) for count in filled]
    return scores.index(max(scores)) + 1


def _is_furniture(named: list[tuple[str, str]]) -> str:
    """SQL for a header that joined files repeat, and for Markdown's fences and rules."""
    name, cell = named[0]
    repeats = " AND ".join(f"trim({cell}) = {literal(name)}" for name, cell in named)
    rules = " AND ".join(f"regexp_full_match({cell}, ' *:?---+:? *')" for _, cell in named)
    return (
        f"CASE WHEN contains({cell}, {literal(name)}) THEN {repeats} "
        f"WHEN contains({cell}, '---') THEN {rules} ELSE prefix(c0, '```') AND c1 IS NULL END"
    )


def _flaws(names: list[str], width: int, dialect: Dialect, file: TableFile) -> dict[str, str]:
    def joined(start: int) -> str:
        return f"concat({', '.join(f'c{place}' for place in range(start, width))})"

    # A note under a header cell with no name is fine, unless the row is also too long.
    unnamed = max(place for place, name in enumerate(names) if name) + 1
    is_long, is_short = f"c{len(names)} IS NOT NULL", f"c{unnamed - 1} IS NULL"
    flaws = {TOO_MANY_CELLS: f"CASE WHEN {is_long} THEN trim({joined(unnamed)}) != '' END"}
    if dialect.delimiter == " " and not file.table.delimiter:
        flaws["has too few cells, and spaces cannot show which one is empty."] = is_short
    if dialect.quoting == "none" and not file.table.quoting:
        problem = "has a quote and too few cells. Mend the file's quotes, or declare its `quoting`."
        flaws[problem] = f"{is_short} AND contains({joined(0)}, '\"')"
    return flaws


def _refuse_swallowed_rows(db: Database, file: OpenFile, fewest: int, most: int) -> None:
    """Two stray quotes make one valid cell of the rows between them, which its shape betrays."""

    def line(low: int, high: int) -> str:
        # RE2 counts no further than 1,000.
        repeats = f"{{{max(low, 0)},{high}}}" if most < 1000 else "+" if low > 0 else "*"
        cell = f"[^\\n{re.escape(file.delimiter[0])}]*"
        return f"{cell}(?:{re.escape(file.delimiter)}{cell}){repeats}"

    shapes = (
        line(fewest - 1 - place, most - 1 - place)
        + rf"(?:\n+{line(fewest - 1, most - 1)})*\n+{line(place, most - 1)}"
        for place in range(most)
    )
    cells = [f"c{place}" for place in range(most)]
    has_break = " OR ".join(f"contains({cell}, chr(10))" for cell in cells)
    if most < 2 or not db.run(f"FROM {file.relation} WHERE {has_break} LIMIT 1"):
        return
    holds_rows = " OR ".join(
        f"(contains({cell}, chr(10)) AND contains({cell}, {literal(file.delimiter)}) "
        f"AND regexp_full_match({cell}, {literal(shape)}))"
        for cell, shape in zip(cells, shapes, strict=True)
    )
    # Prose has that shape by chance. It seldom keeps it for many lines, or in most cells that have
    # a break, or starts its next line with a number or a code like the row's own first cell.
    text, masked = f"concat({', '.join(cells)})", r"regexp_replace({}, '\d+', '0', 'g')"
    next_line = masked.format(f"split_part({text}, chr(10), 2)")
    starts_alike = f"prefix({next_line}, {masked.format('c0')} || {literal(file.delimiter)})"
    record = db.value(
        "SELECT coalesce(min(record) FILTER (holds_rows AND is_telling), "
        "if(avg(holds_rows::INT) >= 0.5, min(record) FILTER (holds_rows), NULL)) "
        f"FROM (SELECT record, ({holds_rows}) IS TRUE AS holds_rows, {starts_alike} OR "
        f"len(split({text}, chr(10))) > 6 AS is_telling FROM {file.relation} WHERE {has_break})"
    )
    if record:
        raise DataError(
            f"{file.place(record)} opens a quote that takes in the rows after it. Mend the row, or "
            "declare the table with `quoting: none` if its quotes are plain text, or "
            "`quoting: doubled` if that is one cell of several lines."
        )


def _unwrapped(cell: str) -> str:
    """Where some quotes are stray, a cell that is properly quoted still loses its own."""
    is_quoted = f"""prefix({cell}, '"') AND regexp_full_match({cell}, '"([^"]|"")*"')"""
    return f"""CASE WHEN {is_quoted} THEN replace({cell}[2:-2], '""', '"') ELSE {cell} END"""


def _without_padding(db: Database, text: Path) -> Path:
    """Columns that were lined up with spaces become cells divided by one."""
    copy = db.scratch_file()
    with copy.open("w", encoding="utf-8", newline="") as target:
        target.writelines(_PADDING.sub(r"\1\2", block) for block in text_blocks(text, "utf-8"))
    text.unlink()
    return copy


def _row_of(text: Path, dialect: Dialect, record: int) -> int:
    """Records leave out empty lines, so a row is counted again for a message."""
    with text.open(encoding="utf-8") as file:
        filled = (number for number, row in enumerate(dialect.rows(file), start=1) if row)
        return next(islice(filled, record - 1, None), record)
