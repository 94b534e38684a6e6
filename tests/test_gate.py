"""What may replace the served release, and what a retrain carries over."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import cli, load, retrain, served_events, shop_log, shop_project, write_rows

from recsys import Retriever
from recsys.project.params_file import write_values

HEADER, *ROWS = (row[:3] for row in shop_log(users=300))
END, HOUR = ROWS[-1][2], 3600
ITEMS = [[item, f"kind{len(item)}"] for item in sorted({row[1] for row in ROWS})]
CATALOGUE = {"data.items": "items.csv", "data.item_features": {"kind": "category"}}


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    folder = shop_project(tmp_path_factory.mktemp("shop"), [HEADER, *ROWS], CATALOGUE)
    write_rows(folder / "items.csv", [["item_id", "kind"], *ITEMS])
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        retrain()
    return folder


@pytest.fixture(autouse=True)
def shop(first, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(first, tmp_path / "shop"))


def update(rows):
    cli("update", "incremental", write_rows("hour.csv", [HEADER, *rows]))


def hour(number, item="staple0", users=20):
    return [[f"u{user}", item, END + number * HOUR + user] for user in range(users)]


@pytest.mark.parametrize(
    ("file", "rows", "figure"),
    [
        ("log.csv", ROWS[-len(ROWS) // 10 :], "rows read"),
        ("log.csv", [[row[0] * (n % 10 == 0), *row[1:]] for n, row in enumerate(ROWS)], "share"),
        ("log.csv", ROWS[: len(ROWS) * 9 // 10], "newest event"),
        ("items.csv", ITEMS[: len(ITEMS) // 10], "described items"),
    ],
    ids=["cut", "blank users", "stale", "catalogue"],
)
def test_a_broken_export_is_stored_and_not_served(file, rows, figure, capsys):
    write_rows(file, [HEADER if file == "log.csv" else ["item_id", "kind"], *rows])
    retrain(fails=True)
    error = capsys.readouterr().err.splitlines()[-1]
    assert figure in error and "`recsys promote 2`" in error
    assert Retriever.load().name == "000001" and "held: data" in cli("releases")
    cli("promote", 2)
    cli("publish")
    assert Retriever.load().name == "000002"


def test_a_new_filter_is_not_taken_for_a_broken_export():
    write_values(Path(), {"data.filters": [f"timestamp > {ROWS[len(ROWS) // 2][2]}"]})
    retrain()
    checks = load("reports/gate.json")["checks"]
    assert [check["name"] for check in checks if "@" not in check["name"]] == ["rows read"]


def test_another_data_set_is_served_at_once():
    update(hour(1))
    other = [[f"other-{user}", f"other-{item}", at] for user, item, at in ROWS[:2000]]
    write_rows("other.csv", [HEADER, *other])
    write_values(
        Path(), {"data.interactions": "other.csv", "data.items": None, "data.item_features": {}}
    )
    retrain()
    assert served_events() == sorted(map(tuple, other))


def test_a_clearly_worse_model_is_held(capsys):
    write_values(Path(), {"sources": ["popularity"], "train.learning_rate": 1e-9})
    retrain("train")
    assert "NOT served, as it is clearly worse" in capsys.readouterr().err
    assert Retriever.load().name == "000001"
    assert load("reports/gate.json")["verdict"] == "held: quality"
    assert cli("compare", 1, 2).count("the second is worse") == 2
    assert cli("compare", 1, 1).count("the second is level") == 2
    later = [[f"u{user}", f"staple{user % 37}", END + HOUR] for user in range(100)]
    events = write_rows("later.csv", [HEADER, *later])
    assert "the second is better, over 100 users" in cli("compare", 2, 1, "--events", events)


def test_a_retrain_carries_on_from_the_present():
    for number in (1, 2):
        update(hour(number, f"fresh{number}"))
    edits = [["item_id", "kind"], ["added", "kind7"], ["i0-1", "kind7"], ["i0-2", "kind7"]]
    cli("add-items", write_rows("new.csv", edits))
    cli("remove", "--items", "staple1", "--users", "u3")
    write_rows("log.csv", [HEADER, *ROWS, *hour(1, "fresh1")])
    changed = [[item, "kind8" if item == "i0-2" else kind] for item, kind in ITEMS]
    write_rows("items.csv", [["item_id", "kind"], *changed])
    retrain()
    rows = [*ROWS, *hour(1, "fresh1"), *hour(2, "fresh2")]
    assert served_events() == sorted(tuple(row) for row in rows if row[0] != "u3")
    served = Retriever.load()
    assert served.release.notes["export"] == load("artifacts/published.json")["export"]
    found = set(served.recommend("u1", k=1000, where={"kind": "kind7"}).items)
    assert {"added", "i0-1"} <= found and not {"i0-2", "staple1"} & found


def test_updates_of_a_log_with_no_times_are_replayed(tmp_path, monkeypatch):
    monkeypatch.chdir(shop_project(tmp_path, [row[:2] for row in [HEADER, *ROWS[:3000]]]))
    retrain()
    popular = Retriever.load().recommend("nobody").items
    cli("update", "incremental", write_rows("new.csv", [HEADER[:2], ["u1", "novelty"]]))
    assert Retriever.load().recommend("nobody").items == popular
    write_values(Path(), {"index.name": "hnsw"})
    retrain("index")
    assert Retriever.load().index and served_events().count(("u1", "novelty", 0)) == 1


def test_a_stray_date_is_set_aside_and_blocks_nothing():
    stray = ["u1", "staple1", 4_070_908_800]
    update([*hour(1), stray])
    assert list(Retriever.load().release.notes["update"]["dropped"].values()) == [1]
    write_rows("log.csv", [HEADER, *ROWS, stray])
    retrain()
    assert served_events() == sorted(map(tuple, [*ROWS, *hour(1)]))
    assert sum(load("reports/data.json")["dropped"].values()) == 1


def test_counts_are_of_people_and_fade():
    def rank(item):
        return Retriever.load().recommend("nobody", k=1000).items.index(item)

    update([["bot", "pushed", END + second] for second in range(1, 500)])
    assert rank("pushed") > 50
    rng = np.random.default_rng(0)
    for day, item in [(1, "early"), (30, "late")]:
        at = END + day * 24 * HOUR
        update([[f"u{user}", item, at + int(rng.integers(HOUR))] for user in range(150 - day)])
    assert rank("late") < rank("early")
