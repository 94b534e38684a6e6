"""A file as people save it gives the same events as a clean one, or a message naming the cause."""

import gzip
import json
import unicodedata
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import events_of, from_files, random_log, write_rows
from tfrecord.writer import TFRecordWriter

from recsys.common.errors import ConfigError, DataError
from recsys.data.histories import SECOND

ODD_IDS = ["007", "7", "NA", "null", "12345678901234567890", "Größe é", "a,b", 'say "hi"', "1.10"]
LOG = random_log(events=120)
LOG += [[id_, id_, LOG[-1][2] + n] for n, id_ in enumerate(ODD_IDS)]
HEADER, *ROWS = LOG
EXPECTED = sorted((user, item, at * SECOND) for user, item, at in ROWS)


def read(folder, path="log.csv", **data):
    return from_files(folder, path, **{"time_column": "timestamp"} | data)


def text_of(folder, rows=LOG, **dialect):
    return write_rows(folder / "scratch", rows, **dialect).read_bytes().decode()


SAVED_AS = {
    "clean": lambda f: text_of(f).encode(),
    "tabs": lambda f: text_of(f, delimiter="\t").encode(),
    "semicolons": lambda f: text_of(f, delimiter=";").encode(),
    "carriage returns": lambda f: text_of(f, lineterminator="\r").encode(),
    "all quoted": lambda f: text_of(f, quoting=1).encode(),
    "bom": lambda f: text_of(f).encode("utf-8-sig"),
    "cp1252": lambda f: text_of(f).encode("cp1252"),
    "utf-16": lambda f: text_of(f, delimiter="\t").encode("utf-16"),
    "title rows": lambda f: ("Shop export\r\nMade today, by hand\r\n\r\n" + text_of(f)).encode(),
    "blank rows": lambda f: text_of(
        f, [HEADER, [], *ROWS[:5], ["", "", ""], *ROWS[5:], []]
    ).encode(),
    "header case": lambda f: text_of(f, [[" User ID", "ItemId ", "TIMESTAMP"], *ROWS]).encode(),
    "trailing column": lambda f: text_of(f, [[*row, ""] for row in LOG]).encode(),
    "index column": lambda f: text_of(f, [[n or "", *row] for n, row in enumerate(LOG)]).encode(),
    "repeated header": lambda f: text_of(f, [*LOG[:9], HEADER, *LOG[9:]]).encode(),
    "decomposed accents": lambda f: unicodedata.normalize("NFD", text_of(f)).encode(),
    "hard spaces": lambda f: text_of(f).replace(" ", "\xa0").encode(),
    "padded cells": lambda f: text_of(f, [[f" {cell} " for cell in row] for row in LOG]).encode(),
}


@pytest.mark.parametrize("way", SAVED_AS)
def test_text_saved_in_any_usual_way(tmp_path, way):
    (tmp_path / "log.csv").write_bytes(SAVED_AS[way](tmp_path))
    found = read(tmp_path)
    assert sorted(events_of(found.dataset)) == EXPECTED
    assert (found.report["rows_read"], found.report["dropped"]) == (len(ROWS), {})


@pytest.mark.parametrize("encoding", ["gb18030", "utf-8", "utf-16"])
def test_chinese_text(tmp_path, encoding):
    rows = [HEADER, *([f"用户{user}", f"保温杯{item}", at] for user, item, at in ROWS[:100])]
    (tmp_path / "log.csv").write_bytes(text_of(tmp_path, rows).encode(encoding))
    assert {user for user, _, _ in events_of(read(tmp_path).dataset)} == {
        row[0] for row in rows[1:]
    }


def save(folder, name):
    path, records = folder / name, [dict(zip(HEADER, row, strict=True)) for row in ROWS]
    match name.rpartition(".")[2]:
        case "gz":
            path.write_bytes(gzip.compress(text_of(folder).encode()))
        case "parquet":
            pq.write_table(pa.Table.from_pylist(records), path)
        case "jsonl":
            path.write_text(
                "\n".join(map(json.dumps, records)).replace(f'"{ODD_IDS[4]}"', ODD_IDS[4])
            )
        case "xlsx":
            book = openpyxl.Workbook()
            for row in [["A title"], [], *LOG]:
                book.active.append(row)
            book.save(path)
        case "inter":
            typed = ["user_id:token", "item_id:token", "timestamp:float"]
            write_rows(path, [typed, *ROWS], delimiter="\t")
        case "tfrecord":
            writer = TFRecordWriter(str(path))
            for user, item, at in ROWS:
                ids = {"user_id": (user.encode(), "byte"), "item_id": (item.encode(), "byte")}
                writer.write(ids | {"timestamp": (at, "int")})
            writer.close()
        case _:
            (folder / "parts").mkdir()
            (folder / "parts/_SUCCESS").touch()
            write_rows(folder / "parts/2.csv", LOG[:50])
            write_rows(folder / "parts/10.csv", [row[::-1] for row in [HEADER, *LOG[50:]]])


@pytest.mark.parametrize(
    "name",
    [
        "a.csv.gz",
        "it's [1].parquet",
        "a.jsonl",
        "a.xlsx",
        "a.inter",
        "a.tfrecord",
        "parts",
        "parts/*v",
    ],
)
def test_formats(tmp_path, name):
    save(tmp_path, name)
    assert sorted(events_of(read(tmp_path, name).dataset)) == EXPECTED


@pytest.mark.parametrize("name", ["a.csv.gz", "a.parquet", "a.xlsx", "a.tfrecord", "a.jsonl"])
def test_a_file_that_is_cut_short_is_refused(tmp_path, name):
    save(tmp_path, name)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-9])
    with pytest.raises(DataError, match=f"Cannot read .*{name}"):
        read(tmp_path, name)


def test_sequence_files_have_an_order_only_if_declared(tmp_path):
    (tmp_path / "s.txt").write_text("".join(f"u{n} c b a d{n}\n" for n in range(30)))
    table = {"path": "s.txt", "format": "sequences"}
    assert not from_files(tmp_path, table).dataset.traits.ordered
    with pytest.raises(ConfigError, match="file_order_is_time"):
        from_files(tmp_path, table, "leave_one_out")
    ordered = from_files(tmp_path, table, "leave_one_out", file_order_is_time=True).dataset
    assert [item for _, item, _ in events_of(ordered)[:4]] == ["c", "b", "a", "d0"]


@pytest.mark.parametrize(
    ("spell", "options"),
    [
        (lambda t: int(t.timestamp()) * 1000, {}),
        (lambda t: int(t.timestamp()) * 10**9, {}),
        (lambda t: f"{t.timestamp():.3f}", {}),
        (lambda t: t.timestamp() / 86_400 + 25_569, {}),
        (lambda t: t.isoformat(), {}),
        (lambda t: t.astimezone(ZoneInfo("Asia/Kolkata")).isoformat(), {}),
        (lambda t: f"{t.astimezone(ZoneInfo('Asia/Tokyo')):%F %T}", {"time_zone": "Asia/Tokyo"}),
        (lambda t: f"{t:%d.%m.%Y %H:%M:%S}", {}),
        (lambda t: f"{t:%m/%d/%y %I:%M:%S %p}", {}),
        (lambda t: f"{t:%Y/%m/%d %T}", {}),
        (lambda t: f"{t:%Y年%m月%d日 %T}", {}),
        (lambda t: f"{t:%d-%b-%Y %T}", {}),
        (lambda t: f"{t:%B %d, %Y %T}", {}),
        (lambda t: f"{t.astimezone(ZoneInfo('America/Lima')):%a, %d %b %Y %T %z}", {}),
        (lambda t: f"{t:%Y%m%d%H%M%S}", {}),
    ],
)
def test_times(tmp_path, spell, options):
    rows = [[user, item, spell(datetime.fromtimestamp(at, UTC))] for user, item, at in ROWS]
    write_rows(tmp_path / "log.csv", [HEADER, *rows])
    assert sorted(events_of(read(tmp_path, **options).dataset)) == EXPECTED


@pytest.mark.parametrize("spelling", ["1700000000.{:09}", "2023-11-14T22:13:20.{:09}Z"])
def test_times_keep_every_digit(tmp_path, spelling):
    write_rows(
        tmp_path / "log.csv", [HEADER, *(["u", n, spelling.format(99 - n)] for n in range(50))]
    )
    times = [at for _, _, at in events_of(read(tmp_path).dataset)]
    assert times == [1_700_000_000 * SECOND + n for n in range(50, 100)]


def test_an_ambiguous_day_names_the_setting(tmp_path):
    write_rows(
        tmp_path / "log.csv", [HEADER, *(["u", n, f"{n % 12 + 1}/02/2024"] for n in range(48))]
    )
    with pytest.raises(DataError, match=r"row 2, column 'timestamp'.*data\.day_first"):
        read(tmp_path)
    last = events_of(read(tmp_path, day_first=True).dataset)[-1][2]
    assert last == datetime(2024, 2, 12, tzinfo=UTC).timestamp() * SECOND


def weights(folder, cells, delimiter=",", **data):
    rows = [["u", n, 1000 + n, cells[n % len(cells)]] for n in range(20)]
    write_rows(folder / "log.csv", [[*HEADER, "price"], *rows], delimiter=delimiter)
    return read(folder, weight_column="price", **data).dataset.weights[: len(cells)].tolist()


@pytest.mark.parametrize(
    "cells",
    [
        ["1234.5", "2"],
        ["1234,5", "2"],
        ["1.234,50", "2,0"],
        ["$1,234.50", "$2"],
        ["1 234,5 €", "2 €"],
    ],
)
def test_numbers(tmp_path, cells):
    assert weights(tmp_path, cells, ";") == weights(tmp_path, cells, ",") == [1234.5, 2]


def test_an_ambiguous_number_names_the_setting(tmp_path):
    with pytest.raises(DataError, match=r"data\.decimal_mark"):
        weights(tmp_path, ["1,250", "2"])
    assert weights(tmp_path, ["1,250", "2"], decimal_mark=",") == [1.25, 2]
    assert weights(tmp_path, ["1,250", "2"], decimal_mark=".") == [1250, 2]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (["u", "i", "soon"], "row 7, column 'timestamp': 'soon' is not a date"),
        (["1.23457E+19", "i", 1_700_000_000], "row 7, column 'user_id'.*rounded"),
        (["u" * 600, "i", 1_700_000_000], "row 7.*limit"),
        (["u", "i", 1_700_000_000, "more"], "row 7 has more cells"),
    ],
)
def test_an_unreadable_value_names_its_place(tmp_path, row, message):
    write_rows(tmp_path / "log.csv", [["Title"], [], *LOG[:3], [], row, *LOG[3:]])
    with pytest.raises(DataError, match=f"log.csv, {message}"):
        read(tmp_path)


def test_an_unclosed_quote_loses_no_rows_silently(tmp_path):
    lines = text_of(tmp_path, LOG[:100]).splitlines()
    lines[60] = lines[60].replace(",", ',"', 1)
    (tmp_path / "log.csv").write_text("\n".join(lines))
    with pytest.raises(DataError, match="log.csv"):
        read(tmp_path)


def test_a_table_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "log.csv").open("wb") as file:
        file.truncate(51 * 10**9)
    with pytest.raises(DataError, match="limit"):
        read(tmp_path)
