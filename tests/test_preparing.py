"""Declarations, accounts, features, splits and presets."""

import functools
import http.server
import shutil
import threading
from collections import Counter

import numpy as np
import pytest
from helpers import (
    config_of,
    events_of,
    from_files,
    prepared,
    random_dataset,
    random_log,
    write_rows,
)

from recsys.common.digests import file_digest
from recsys.common.errors import ConfigError, DataError
from recsys.data.dataset import Dataset, Part
from recsys.data.transforms import MISSING, Field

LOG = random_log()


def read(folder, log=LOG, items=None, **data):
    write_rows(folder / "log.csv", log)
    if items:
        data["items"] = write_rows(folder / "items.csv", items).name
    return from_files(folder, time_column="timestamp", **data)


def test_every_row_is_accounted_for(tmp_path):
    log = [[*LOG[0], "event", "Unit price"], *([*row, "Buy", 2] for row in LOG[1:])]
    at = LOG[1][2]
    log += [["", "i1", at, "buy", 2], ["u1", "", at, "buy", 2], ["u1", "i1", "", "buy", 2]]
    log += [["u1", "i1", at, "buy", -1], ["u1", "i1", at, "view", 2], ["u1", "i1", at, "cart", 2]]
    found = read(
        tmp_path,
        log,
        filters="unit_price > 0",
        positives="event in [cart, buy]",
        weight_column="event",
        weight_values={"cart": 1, "buy": 3},
        repeats=True,
    )
    reasons = ["missing user", "missing item", "missing time", "filter: unit_price > 0"]
    assert found.report["dropped"] == dict.fromkeys([*reasons, "not a positive"], 1)
    assert (found.report["rows_read"], found.report["rows_kept"]) == (606, 601)
    assert Counter(found.dataset.weights.tolist()) == {3: 600, 1: 1}


def test_conditions_and_names_stay_text(tmp_path):
    name = "x'); DROP TABLE log; --\""
    log = [
        [*LOG[0], name],
        *([*row, "it's" if n % 2 else "other"] for n, row in enumerate(LOG[1:])),
    ]
    assert read(tmp_path, log, positives=f"{name} == it's").report["rows_kept"] == 300


def test_k_core_matches_a_plain_loop(tmp_path):
    rows = [tuple(row) for row in LOG[1:]]
    while True:
        users, items = Counter(row[0] for row in rows), Counter(row[1] for row in rows)
        if rows == (rows := [row for row in rows if users[row[0]] >= 6 and items[row[1]] >= 12]):
            break
    found = read(tmp_path, min_user_events=6, min_item_events=12, repeats=True)
    assert 100 < len(rows) < 600
    assert sorted(event[:2] for event in events_of(found.dataset)) == sorted(
        row[:2] for row in rows
    )
    assert sum(found.report["dropped"].values()) == 600 - len(rows)


def test_a_float_id_joins_with_its_integer(tmp_path):
    log = [LOG[0], *([user, f"{item[1:]}.0", at] for user, item, at in LOG[1:])]
    items = [["item_id", "title"], *([n, f"Item {n}"] for n in range(30))]
    dataset = read(tmp_path, log, items, title_column="title").dataset
    assert dataset.titles == [f"Item {id_}" for id_ in dataset.items.ids]


@pytest.mark.parametrize(
    ("items", "message"),
    [
        ([["i1", 1], ["i2", 2], ["i1", 3]], "row 4, column 'item_id': 'i1' is a duplicate id"),
        ([["sku-1", 1], ["sku-2", 2]], "joins to nothing.*sku-1"),
        ([["i1", 1], ["i2", "-"]], "items.csv, row 3, column 'price': '-' is not a number"),
    ],
)
def test_a_faulty_catalogue_names_the_cause(tmp_path, items, message):
    with pytest.raises(DataError, match=message):
        read(tmp_path, items=[["item_id", "price"], *items], item_features={"price": "number"})


def test_a_sum_row_is_no_item_and_a_labels_spelling_makes_no_difference(tmp_path):
    items = [["item_id", "brand"], ["i1", "Acme"], ["i2", "ACME."], ["Total", ""]]
    found = read(tmp_path, items=items, item_features={"brand": "category"})
    assert (len(found.dataset.items), found.report["item_table"]["total row"]) == (30, 1)
    assert found.dataset.items.features.fields[0].vocabulary == ["acme"]


def test_an_empty_split_names_the_cause(tmp_path):
    with pytest.raises(DataError, match="train split is empty.*times too alike"):
        read(tmp_path, [LOG[0], *([*row[:2], 5] for row in LOG[1:])])


def test_time_split_holds_out_the_latest_events(tmp_path):
    dataset = random_dataset(tmp_path)
    train, validation, test = (dataset.events.times[dataset.events_in(Part(n))] for n in range(3))
    assert train.max() < validation.min() == dataset.traits.cutoffs[0]
    assert validation.max() < test.min() == dataset.traits.cutoffs[1]
    assert len(train) == pytest.approx(480, abs=10)


def test_leave_one_out_keeps_file_order_among_ties(tmp_path):
    dataset = random_dataset(tmp_path, split="leave_one_out", moments=3)
    rows, events = random_log(moments=3)[1:], events_of(dataset)
    for user, (_, validation, test, end) in zip(dataset.users.ids, dataset.bounds, strict=True):
        own = [item for owner, item, _ in rows if owner == user]
        assert [item for _, item, _ in events[validation:end]] == own[-2:] * (len(own) >= 3)
        assert end - test == (len(own) >= 3)


@pytest.mark.parametrize("time_column", [None, "timestamp"])
def test_given_split_takes_validation_from_training(tmp_path, time_column):
    write_rows(tmp_path / "log.csv", LOG[:500])
    write_rows(tmp_path / "test.csv", [LOG[0], *LOG[500:]])
    found = from_files(tmp_path, test="test.csv", time_column=time_column, repeats=True)
    assert found.report["events"]["test"] == 101
    assert 10 < found.report["events"]["validation"] < 50
    assert found.dataset.traits.ordered == bool(time_column)


def test_a_random_split_makes_histories_sets(tmp_path):
    assert not random_dataset(tmp_path, split="random").traits.ordered


def test_without_times_file_order_has_no_effect(tmp_path):
    write_rows(tmp_path / "a.csv", LOG)
    write_rows(tmp_path / "b.csv", [LOG[0], *LOG[:0:-1]])
    first, second = (from_files(tmp_path, name).dataset for name in ("a.csv", "b.csv"))
    assert events_of(first) == events_of(second)
    assert (first.bounds == second.bounds).all()


def test_nothing_is_fitted_on_the_future(tmp_path):
    late = [[user, f"late{n}", LOG[-1][2] + 1] for n, user in enumerate(["u1", "u2", "newcomer"])]
    items = [["item_id", "brand", "price"], *([f"i{n}", f"b{n % 3}", n] for n in range(30))]
    items += [[f"late{n}", "future", 10**6] for n in range(3)]
    features = {"brand": "category", "price": "number"}
    dataset = read(tmp_path, LOG + late, items, item_features=features).dataset
    brand, price = dataset.items.features.fields
    assert (brand.vocabulary, max(price.knots)) == (["b0", "b1", "b2"], 29)
    cold = dataset.items.find(["late0", "late1"])
    assert not dataset.items.id_rows[cold].any()
    assert not dataset.available(Part.TEST)[cold].any()
    assert dataset.users.id_rows[dataset.users.find(["newcomer"])] == [0]


def test_ids_can_be_hashed(tmp_path):
    dataset = random_dataset(tmp_path, id_buckets=8)
    assert set(dataset.items.id_rows) == set(range(1, 9))
    assert len(dataset.items) == 30


def test_a_dataset_survives_storage(demo, tmp_path):
    demo.save(tmp_path)
    loaded = Dataset.load(tmp_path)
    assert events_of(loaded) == events_of(demo)
    assert (loaded.traits, repr(loaded.facets)) == (demo.traits, repr(demo.facets))
    assert loaded.items.features.fields == demo.items.features.fields


def test_a_number_is_a_blend_of_two_quantiles():
    field = Field.fit("price", "number", [1.0, 10.0, 1000.0, None])
    assert field.bag(4.0) == pytest.approx({1: 2 / 3, 2: 1 / 3})
    assert (field.bag(-5.0), field.bag(1e9), field.bag(None)) == ({1: 1}, {3: 1}, {MISSING: 1})


def test_chinese_texts_share_tokens():
    field = Field.fit("title", "text", ["不锈钢保温杯", "儿童保温杯", "蓝牙耳机"])
    cup, other_cup, earphones = (set(field.bag(t)) for t in ("保温杯", "新款保温壶", "耳机"))
    assert cup & other_cup and not cup & earphones


def test_a_pretrained_text_encoder_runs_once(tmp_path):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import StaticEmbedding
    from tokenizers import Tokenizer, models, pre_tokenizers

    from recsys.data import text

    tokenizer = Tokenizer(models.WordLevel({"?": 0, "red": 1, "blue": 2}, unk_token="?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    model = SentenceTransformer(modules=[StaticEmbedding(tokenizer, embedding_dim=4)])
    model.save(str(tmp_path / "model"))
    items = [["item_id", "title"], *([f"i{n}", ["red", "blue", ""][n % 3]] for n in range(30))]
    features = {"title": {"kind": "text", "encoder": str(tmp_path / "model")}}
    first = read(tmp_path, items=items, item_features=features).dataset.items
    expected = model.encode(["red"], normalize_embeddings=True)
    assert first.features.vectors[first.find(["i3"])] == pytest.approx(expected, abs=1e-6)

    shutil.rmtree(tmp_path / "model")
    text._load.cache_clear()
    again = read(tmp_path, items=items, item_features=features).dataset.items
    assert np.array_equal(again.features.vectors, first.features.vectors)
    with pytest.raises(ConfigError, match="Cannot load the text encoder"):
        read(tmp_path, items=[*items, ["new", "green"]], item_features=features)


@pytest.fixture
def movielens(tmp_path, monkeypatch):
    """Made-up rows in MovieLens 1M's layout, zipped and served on loopback."""
    folder = tmp_path / "shelf/ml-1m"
    folder.mkdir(parents=True)
    tables = {
        "ratings": [f"{user[1:]}::{item[1:]}::5::{at}" for user, item, at in LOG[1:]],
        "movies": [f"{n}::Les Misérables: Part {n} (1995)::Drama|War" for n in range(30)],
        "users": [f"{n}::F::1::10::48067" for n in range(40)],
    }
    for name, lines in tables.items():
        (folder / f"{name}.dat").write_text("\n".join(lines), encoding="latin-1")
    archive = shutil.make_archive(str(tmp_path / "ml"), "zip", folder.parent)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/ml.zip"
        yield {"url": url, "sha256": file_digest(tmp_path / archive), "folder": "ml-1m"}
        server.shutdown()


def test_a_preset_is_read_from_the_data_dir_or_downloaded(tmp_path, movielens, monkeypatch):
    def titles(download):
        config = config_of({"data.name": "ml-1m", "data.download": download})
        return prepared(config, tmp_path).dataset.titles

    with pytest.raises(DataError, match="checksum"):
        titles(movielens | {"sha256": "0"})
    with pytest.raises(DataError, match="RECSYS_DATA_DIR"):
        titles(None)
    with monkeypatch.context() as patch:
        patch.setenv("RECSYS_DATA_DIR", str(tmp_path / "shelf"))
        assert titles(None)[0] == "Les Misérables: Part 0 (1995)"
    assert titles(movielens)[0] == "Les Misérables: Part 0 (1995)"


def test_the_demo_has_what_the_methods_need(demo):
    kinds = {"category", "tags", "number", "date", "text", "vector"}
    assert {f.kind for f in demo.items.features.fields} == kinds
    assert {f.kind for f in demo.users.features.fields} == kinds
    assert demo.traits.simulated
    assert demo.contexts.fields[0].vocabulary == ["deals", "home"]
    counts = np.sort(demo.train_counts)
    assert counts[-len(counts) // 5 :].sum() > 0.6 * counts.sum()
    test = demo.events_in(Part.TEST)
    assert not demo.items.id_rows[demo.events.items[test]].all()
    assert not demo.users.id_rows[demo.events.owners[test]].all()
