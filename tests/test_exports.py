"""The layouts of real exports are read rightly, or refused with their row and cause."""

import bz2
import csv
import gzip
import io
import json
import logging
import lzma
import random
import tarfile
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import write_rows
from tfrecord.writer import TFRecordWriter

from recsys.common.errors import ConfigError, DataError
from recsys.data.reading.conditions import parse_condition, quoted
from recsys.data.reading.declaration import DataConfig, Table
from recsys.data.reading.reader import read_tables
from recsys.data.reading.sql import scratch_database
from recsys.data.reading.tables import load_tables

HEADER = ["user_id", "item_id", "title"]
ROWS = [[f"u{n % 7}", f"i{n}", f"Thing {n}"] for n in range(30)]


def text_of(rows, **dialect):
    csv.writer(text := io.StringIO(), lineterminator="\n", **dialect).writerows(rows)
    return text.getvalue()


def joined(rows, delimiter):
    return "".join(delimiter.join(row) + "\n" for row in rows)


def cells(folder, content=None, name="log.txt", names=HEADER, db=None, **table):
    if content is not None:
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    if db is None:
        with scratch_database() as db:
            return cells(folder, None, name, names, db, **table)
    loaded = load_tables(db, "log", [Table(path=name, **table)], folder, names, ids=names[:2])
    return [list(row) for row in db.run(f"SELECT {', '.join(map(loaded.cell, names))} FROM log")]


def read(folder, interactions="log.csv", spellings=None, **data):
    config = DataConfig.parse({"interactions": interactions, **data}, "data")
    return read_tables(config, folder, spellings=spellings)


def titled(titles):
    return [[*row[:2], titles.get(n, row[2])] for n, row in enumerate(ROWS)]


@pytest.mark.parametrize("delimiter", [",", ";", "\t", "|", " "])
def test_quoted_cells_may_hold_any_delimiter(tmp_path, delimiter):
    rows = titled({3: 'a;b\tc,d|e "f"', 9: "two\nlines"})
    text = text_of([HEADER, *rows], delimiter=delimiter, quoting=csv.QUOTE_ALL)
    assert cells(tmp_path, text) == rows


def test_double_colons_lined_up_spaces_and_mixed_line_ends(tmp_path):
    rows = titled(dict.fromkeys(range(0, 30, 2), "Story, The: Part 2"))
    assert cells(tmp_path, joined(rows, "::"), columns=HEADER) == rows
    aligned = "".join(f" {user:<9} {item:<9}\n" for user, item, _ in [HEADER, *ROWS])
    assert cells(tmp_path, aligned, names=HEADER[:2]) == [row[:2] for row in ROWS]
    assert cells(tmp_path, text_of([HEADER, *ROWS]).replace("\n", "\r\n", 9)) == ROWS


def test_a_backslash_may_escape_a_quote(tmp_path):
    text = joined([HEADER, *titled({4: r'"Monitor 24\""', 20: r'"The \"Big\", one"'})], ",")
    assert cells(tmp_path, text) == titled({4: 'Monitor 24"', 20: 'The "Big", one'})


@pytest.mark.parametrize("strays", [{4: '"Open'}, {4: '"Open', 20: 'Remix 12"'}, {4: '"A" side'}])
def test_a_stray_quote_is_text_between_tabs_and_refused_between_commas(tmp_path, strays):
    rows = titled(strays)
    late = [*ROWS * 20, *rows]
    assert cells(tmp_path, joined([HEADER, *late], "\t")) == late
    text = "\n" + joined([HEADER, *rows], ",")
    with pytest.raises(DataError, match=r"log.txt, row 7 opens a quote.*`quoting: none`"):
        cells(tmp_path, text)
    assert cells(tmp_path, text, quoting="none") == rows


def test_prose_of_several_lines_is_not_taken_for_swallowed_rows(tmp_path):
    rows = titled({1: "Good\nred, big, and cheap", 2: "One, two\nthree", 3: "Dear all,\n\nBye"})
    assert cells(tmp_path, text_of([HEADER, *rows])) == rows
    with pytest.raises(DataError, match="row 32 opens a quote that takes in the rows after it"):
        cells(tmp_path, text_of([HEADER, *rows]) + 'u1,i1,"Open\nu2,i2,12"\n')


def test_a_note_under_no_name_is_ignored_but_a_long_row_is_not(tmp_path):
    rows = [[*row, "checked" * (n == 3)] for n, row in enumerate([HEADER, *ROWS])]
    assert cells(tmp_path, text_of(rows)) == ROWS
    for extra in (["Mug", " red", ""], ["x"] * 30):
        with pytest.raises(DataError, match="row 62 has more cells"):
            cells(tmp_path, text_of([*rows, *rows[1:], ["u", "i", *extra]]))


def test_a_markdown_table_has_no_rows_for_its_rule_and_fences(tmp_path):
    lines = [f"| {' | '.join(row)} |" for row in [HEADER, ["---"] * 3, *ROWS]]
    assert cells(tmp_path, "\n".join(lines)) == ROWS
    assert cells(tmp_path, f"```csv\n{text_of([HEADER, *ROWS])}```\n") == ROWS


def test_the_fuzzed_reader_counts_rightly_or_refuses(tmp_path):
    rng, outcomes = random.Random(15), []
    with scratch_database() as db:
        for _ in range(150):
            delimiter = rng.choice([",", ";", "\t", "|", "::"])
            odd = rng.choice(["ab", "ab ", f"ab{delimiter}", 'ab"', f'ab "\n{delimiter}'])
            rows = [
                [f"u{n}", f"i{n}", "x" + "".join(rng.choices(odd, k=3)), str(n)]
                for n in range(rng.randint(5, 60))
            ]
            quote_all = rng.random() < 0.2
            written = [
                [
                    '"' + cell.replace('"', '""') + '"'
                    if quote_all or {*cell} & {'"', "\n", delimiter[0]}
                    else cell
                    for cell in row
                ]
                for row in [[*HEADER, "n"], *rows]
            ]
            strays = rng.choice([0, 0, 1, 2, 3])
            damaged = rng.sample(range(len(rows)), strays)
            for row in (written[n + 1] for n in damaged):
                row[2] = rng.choice(['"open', 'close"', 'in"side', '"a" b', r'"24\""'])
            is_cut = rng.random() < 0.3
            text = joined(written, delimiter)
            if is_cut:
                last = delimiter.join(written[-1])
                text = text[: -rng.randint(1, len(last) - len(written[-1][0]))]
            try:
                found = cells(tmp_path, text, db=db, names=[*HEADER, "n"])
            except DataError as error:
                assert (strays or is_cut) and ", row " in str(error), text
                outcomes.append("refused")
                continue
            assert [row[0] for row in found] == [row[0] for row in rows], text
            assert [row[3] for row in found[:-1]] == [row[3] for row in rows[:-1]], text
            assert all(
                found[n][2] == rows[n][2].strip() for n in {*range(len(rows) - 1)} - {*damaged}
            ), text
            outcomes.append("read")
    assert outcomes.count("read") > outcomes.count("refused") > 10


@pytest.mark.parametrize(
    ("encoding", "title"),
    [
        ("shift_jis", "りんご"),
        ("cp949", "사과 주스"),
        ("gb18030", "不锈钢保温杯"),
        ("cp1252", "£5 voucher"),
        ("cp1252", "5 €"),
        ("cp1252", "Müller"),
        ("cp1252", "it’s a crème brûlée"),
    ],
)
def test_one_late_word_tells_the_encoding(tmp_path, encoding, title):
    rows = [*ROWS * 100, ["u", "i", title]]
    assert cells(tmp_path, text_of([HEADER, *rows]).encode(encoding)) == rows


def test_one_long_line_and_a_stray_nul_are_read(tmp_path):
    records = [*RECORDS * 300, dict(zip(HEADER, ["u", "i", "Größe"], strict=True))]
    assert cells(tmp_path, json.dumps(records, ensure_ascii=False))[-1][2] == "Größe"
    assert cells(tmp_path, text_of([HEADER, *titled({0: "Thing 0\0"})])) == ROWS


def test_an_encoding_can_be_declared(tmp_path):
    rows = titled({0: "Кружка"})
    content = text_of([HEADER, *rows]).encode("koi8_r")
    assert cells(tmp_path, content, encoding="koi8-r") == rows
    with pytest.raises(DataError, match="not all utf-8 text"):
        cells(tmp_path, content, encoding="utf8")
    with pytest.raises(ConfigError, match="'klingon' is no encoding"):
        Table.parse({"path": "a", "encoding": "klingon"}, "data.items")


def zipped(*names, content=None):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names:
            archive.writestr(name, content or CSV)
    return buffer.getvalue()


def tarred():
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("log.csv"))
    return buffer.getvalue()


def parquet(records):
    pq.write_table(pa.Table.from_pylist(records), buffer := io.BytesIO())
    return buffer.getvalue()


def json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records).encode()


CSV = text_of([HEADER, *ROWS]).encode()
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
PACKED = {
    "a.zip": zipped("a/log.csv", "__MACOSX/a/._log.csv"),
    "a.jsonl.zip": zipped("a.jsonl", content=json_lines(RECORDS)),
    "a.csv.zst": pa.compress(CSV, "zstd", asbytes=True),
    "a.jsonl.zst": pa.compress(json_lines(RECORDS), "zstd", asbytes=True),
    "gzipped.csv": gzip.compress(CSV),
    "gzipped.log": gzip.compress(json_lines(RECORDS)),
    "000000": parquet(RECORDS),
    "a.parquet.gzip": parquet(RECORDS),
    "a.parquet.gz": gzip.compress(parquet(RECORDS)),
}


@pytest.mark.parametrize("name", PACKED)
def test_first_bytes_tell_the_format_and_a_cut_is_refused(tmp_path, name):
    assert cells(tmp_path, PACKED[name], name) == ROWS
    with pytest.raises(DataError, match=f"Cannot read .*{name}"):
        cells(tmp_path, PACKED[name][:-12], name)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (bz2.compress(CSV), "bzip2 archive. Unpack"),
        (lzma.compress(CSV), "xz archive. Unpack"),
        (tarred(), "tar archive. Unpack"),
        (zipped("a.csv", "b.csv"), r"2 files \(a.csv, b.csv\). Unpack"),
        (b"\x80\x04\x95", "a pickle"),
        (b"{'user_id': 1}\n", "Python literals"),
        (b"\n\n", "is empty"),
    ],
    ids=range(7),
)
def test_what_is_not_read_is_refused_by_name(tmp_path, content, message):
    with pytest.raises(DataError, match=message):
        cells(tmp_path, content)


def test_a_spark_folder_is_read_without_its_leftovers(tmp_path):
    for name, content in {"day=1/0.csv": CSV, "0.csv": b"", "_temporary/0/0.csv": CSV}.items():
        (path := tmp_path / "_out" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    assert cells(tmp_path, name="_out") == cells(tmp_path, name="_out/**/*.csv") == ROWS
    (tmp_path / "_out/_delta_log").mkdir()
    with pytest.raises(DataError, match="Delta table"):
        cells(tmp_path, name="_out/day=1")


def test_tfrecord_floats_images_and_shards(tmp_path):
    writer = TFRecordWriter(str(tmp_path / "plain"))
    for user, item, _ in ROWS:
        ids = {"user_id": (user.encode(), "byte"), "item_id": (item.encode(), "byte")}
        writer.write(ids | {"score": (0.7, "float"), "image": (b"\xff\xd8\xff", "byte")})
    writer.close()
    shard = tmp_path / "log.tfrecord-00000-of-00010"
    shard.write_bytes(gzip.compress((tmp_path / "plain").read_bytes()))
    assert read(tmp_path, shard.name, filters="score >= 0.7").accounts.rows_kept == len(ROWS)


def test_binary_ids_are_text_or_hex_and_nan_is_no_id(tmp_path):
    records = [{"user_id": "é".encode(), "item_id": float("nan")}, {"user_id": b"\xff\x01"}]
    assert cells(tmp_path, parquet(records), names=HEADER[:2]) == [["é", None], ["ff01", None]]


ORDERS = [
    {"who": {"id": "u1"}, "lines": [{"sku": "a", "n": 1}, {"sku": "b", "n": 2}], "at": [1, 2]},
    {"who": {"id": "u2"}, "lines": [], "at": []},
    {"who": {"id": "u3"}, "lines": [{"sku": None, "n": 3}, {"sku": "a", "n": 4}], "at": [3, 4]},
]
NESTED = {
    "json": json_lines,
    "array": lambda records: json.dumps(records, indent=1).encode(),
    "parquet": parquet,
    "csv": lambda records: text_of(
        [records[0], *(map(json.dumps, record.values()) for record in records)]
    ).encode(),
}


@pytest.mark.parametrize("way", NESTED)
def test_each_element_of_a_list_is_an_event(tmp_path, way):
    (tmp_path / "log").write_bytes(NESTED[way](ORDERS))
    columns = {"user_column": "who.id", "time_column": "at", "weight_column": "lines.n"}
    tables = read(tmp_path, "log", item_column="lines.sku", **columns)
    assert (tables.accounts.rows_read, tables.accounts.dropped) == (5, {"missing item": 2})
    assert [tables.item_ids[item] for item in tables.rows["item"]] == ["a", "b", "a"]
    assert tables.rows["weight"].tolist() == (tables.rows["time"] // 10**9).tolist() == [1, 2, 4]
    with pytest.raises(DataError, match="column 'lines'.*list or an object.*`lines.id`"):
        read(tmp_path, "log", item_column="lines", **columns)


def test_lists_in_step_must_be_as_long_as_each_other(tmp_path):
    (tmp_path / "log").write_bytes(json_lines([*ORDERS, ORDERS[0] | {"at": [5]}]))
    with pytest.raises(DataError, match="row 4 has lists of different lengths"):
        read(tmp_path, "log", user_column="who.id", item_column="lines.sku", time_column="at")


def test_lists_within_lists_wrappers_and_a_part_with_only_empty_lists(tmp_path):
    names = ["user", "orders.lines.sku"]
    orders = [{"lines": [{"sku": "a"}, {"sku": "b"}]}, {"lines": [{"sku": "c"}]}]
    (tmp_path / "2.json").write_bytes(json_lines([{"user": {"$oid": "f0"}, "orders": orders}]))
    (tmp_path / "1.json").write_bytes(json_lines([{"user": "e", "orders": []}]))
    assert cells(tmp_path, name="*.json", names=names) == [["e", None], *(["f0", x] for x in "abc")]


@pytest.mark.parametrize("cell", ["['a', 'b']", "{'id': 1}", "[1 2]", "('a', 'b')"])
def test_a_printed_list_is_no_id(tmp_path, cell):
    write_rows(tmp_path / "log.csv", [HEADER, ["[deleted]", "{0A-1}"], ["u", cell]])
    with pytest.raises(DataError, match="row 3, column 'item_id'.*list or an object"):
        read(tmp_path)


def test_a_catalogues_objects_give_their_names_as_tags(tmp_path):
    genres = [{"id": 1, "name": "Drama"}, {"id": 2, "name": "War, cold"}]
    item = {"item_id": "i1", "genres": genres, "printed": str(genres), "by": {"name": "Acme"}}
    (tmp_path / "log.csv").write_bytes(CSV)
    (tmp_path / "items.json").write_bytes(json_lines([item]))
    features = {"genres": "tags", "printed": "tags", "genres.id": "tags", "by.name": "category"}
    found = read(tmp_path, items="items.json", item_features=features).items.features
    names = [["Drama", "War, cold"]]
    assert list(found.values()) == [names, names, [["1", "2"]], ["Acme"]]
    for kind in ("tags", "category"):
        with pytest.raises(DataError, match="column 'by'.*an object"):
            read(tmp_path, items="items.json", item_features={"by": kind})


def test_an_orders_later_lines_inherit_all_but_the_item(tmp_path):
    rows = [["1", "u1", "a"], ["2", "", "b"], ["1", "", "c"], ["1", "", ""], ["", "", "d"]]
    text = text_of([["order", *HEADER[:2]], *rows])
    filled = [["u1", "a"], [None, "b"], ["u1", "c"], ["u1", None], [None, "d"]]
    assert cells(tmp_path, text, names=HEADER[:2], fill_within="order") == filled


@pytest.mark.parametrize(
    ("text", "column", "values"),
    [
        ('city in ["Washington, DC", Paris]', "city", ["Washington, DC", "Paris"]),
        ("kind in [Gift (boxed)]", "kind", ["Gift (boxed)"]),
        ("kind not in (it's, 'a = b', [x],)", "kind", ["it's", "a = b", "[x]"]),
        ("Price [EUR] >= 5", "Price [EUR]", ["5"]),
        ("logged in == 'x and y > 1'", "logged in", ["x and y > 1"]),
        (f"{quoted('a<b')} in [{quoted('c, d')}]", "a<b", ["c, d"]),
    ],
)
def test_a_conditions_list_keeps_its_values_whole(text, column, values):
    assert (parse_condition(text).column, parse_condition(text).values) == (column, values)


def test_a_last_row_named_total_stays_if_the_log_has_it(tmp_path, caplog):
    write_rows(tmp_path / "items.csv", [["item_id"], ["i1"], ["Total"]])
    write_rows(tmp_path / "log.csv", [HEADER, ["u", "Total"]])
    assert read(tmp_path, items="items.csv").items.ids == ["i1", "Total"]
    write_rows(tmp_path / "log.csv", [HEADER, ["u", "i1"]])
    with caplog.at_level(logging.WARNING):
        assert read(tmp_path, items="items.csv").items.ids == ["i1"]
    assert "row 3: 'Total' is left out" in caplog.text


def test_a_later_file_is_read_as_the_log_was_unless_it_says_otherwise(tmp_path):
    def spelt(rows, spellings=None):
        header = [*HEADER[:2], "at", "price"]
        write_rows(tmp_path / "log.csv", [header, *(["u", "i", *row] for row in rows)])
        tables = read(tmp_path, spellings=spellings, time_column="at", weight_column="price")
        days = (tables.rows["time"] / 86_400e9).tolist()
        return json.loads(json.dumps(tables.spellings)), days, tables.rows["weight"].tolist()

    log, _, _ = spelt([["13/01/1970", "2,5"]])
    assert log["interactions"] == {"at": {"day_first": True}, "price": {"decimal_mark": ","}}
    assert spelt([["01/02/1970", "1.250"]], log) == (log, [31], [1250])
    assert spelt([["01/13/1970", "2.5"]], log)[1:] == ([12], [2.5])
    assert log["interactions"]["at"] == {"day_first": True}
    in_ms, _, _ = spelt([[1_728_000_000_000, "2.5"]])
    assert spelt([[86_400_000, "1,250"]], in_ms)[1:] == ([1], [1250])
    assert spelt([[1_728_000_000, 1]], in_ms)[1] == [20_000]
    in_days, _, _ = spelt([[45_569.5, 1]])
    assert spelt([[45_569, 1]], in_days)[1] == [20_000]


@pytest.mark.parametrize(("cell", "cause"), [("5-29", "no year"), ("10:30", "no date")])
def test_half_a_time_is_named(tmp_path, cell, cause):
    write_rows(tmp_path / "log.csv", [HEADER, ["u", "i", cell]])
    with pytest.raises(DataError, match=f"row 2.*has {cause}"):
        read(tmp_path, time_column="title")


def test_a_context_feature_takes_no_encoder(tmp_path):
    with pytest.raises(ConfigError, match="context_features.query cannot have an encoder"):
        read(tmp_path, context_features={"query": {"kind": "text", "encoder": "a-model"}})
