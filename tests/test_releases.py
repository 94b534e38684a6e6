"""The store and the commands around it, on a finished project."""

import json
import os
import sys
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from helpers import cli, load, new_day, run, table, write_rows

from recsys import Retriever
from recsys.common.errors import StorageError
from recsys.data.dataset import Dataset, Part
from recsys.project.params_file import write_values
from recsys.releases.store import Store


def current():
    return Store(Path("releases")).current()


def events():
    return len(Retriever.load().data.histories.items)


def test_metrics_recomputed_from_the_snapshots_output_are_the_reported_ones(project):
    ranked = {}
    for row in table(cli("recommend", "--all", "--k", 10, "--release", "artifacts/snapshot")):
        ranked.setdefault(row["user_id"], []).append(row["item_id"])
    dataset, targets = Dataset.load(project / "artifacts/data"), {}
    test = dataset.events_in(Part.TEST)
    for user, item in zip(dataset.events.owners[test], dataset.events.items[test], strict=True):
        targets.setdefault(dataset.users.ids[user], set()).add(dataset.items.ids[item])
    recall = sum(len(own & set(ranked[user])) / len(own) for user, own in targets.items()) / len(
        targets
    )
    assert recall == pytest.approx(load("reports/metrics.json")["test"]["recall@10"], abs=1e-9)
    assert events() == len(dataset.events.items)
    assert len(Retriever.load("artifacts/snapshot").data.histories.items) == events() - len(test)


def test_written_ids_cannot_run_as_formulas_and_read_back(project):
    ids = ["=1+1", "@me", "-5", "a,b", "007"]
    write_rows(project / "h.csv", [["User ID", "item_id"], *([id_, "i0001"] for id_ in ids)])
    cli("recommend", "--histories", "h.csv", "--k", 1, "--output", "out.csv")
    rows = table((project / "out.csv").read_text())
    assert list(rows[0]) == ["user_id", "item_id", "rank", "score"]
    assert [row["user_id"] for row in rows] == ["'=1+1", "'@me", "-5", "a,b", "007"]
    assert rows[0]["item_id"] == Retriever.load().recommend(history=["i0001"]).items[0]
    cli("recommend", "--histories", "out.csv", "--k", 1, "--output", "out.parquet")
    assert pq.read_table("out.parquet")["user_id"].to_pylist() == ids


def test_a_damaged_or_newer_release_is_refused_by_name(project):
    new_day(project / "day.csv")
    cli("update", "full", "day.csv")
    manifest = load(current() / "manifest.json")
    (current() / "manifest.json").write_text(json.dumps(manifest | {"format": 99}))
    with pytest.raises(StorageError, match="000002.*format 99"):
        Retriever.load()
    (current() / "manifest.json").write_text(json.dumps(manifest))
    (current() / "item_vectors.npy").write_bytes(b"")
    with pytest.raises(StorageError, match="000002 is damaged: item_vectors.npy"):
        Retriever.load()
    cli("rollback")
    assert current().name == "000001" and Retriever.load().recommend("u0007").items


def test_each_file_of_a_folder_is_applied_once(project, capsys):
    before, inbox = events(), project / "inbox"
    inbox.mkdir()
    cli("update", "incremental", inbox)
    for day in (1, 2):
        new_day(inbox / f"{day}.csv", day)
    new_day(inbox / "3.csv.tmp", 3)
    (inbox / "0.csv").write_text("user_id,wrong\n1,2\n")
    for _ in range(2):
        cli("update", "incremental", inbox, fails=True)
        assert (events(), current().name) == (before + 360, "000003")
    assert "0.csv was not applied" in capsys.readouterr().err
    assert os.path.samefile(current() / "model.safetensors", "releases/000001/model.safetensors")
    cli("prune", "--keep", 1)
    cli("update", "full", inbox / "[12].csv")
    assert events() == before + 360 and not list(current().glob("patch*"))


def test_a_rollback_passes_over_a_pruned_parent(project):
    for day in (1, 2):
        new_day(project / "day.csv", day)
        cli("update", "incremental", "day.csv")
    Store(project / "releases").delete(project / "releases/000002")
    cli("rollback")
    assert current().name == "000001"


def test_a_refused_update_publishes_nothing(project):
    new_day(project / "day.csv")
    write_values(project, {"update.gate_floor": 0.99})
    for mode in ("full", "incremental"):
        cli("update", mode, "day.csv", fails=True)
    assert [path.name for path in Store(project / "releases").releases()] == ["000001"]


def test_removals_outlast_rollbacks_and_new_exports(project):
    new_day(project / "day.csv", extra=[("u0007", "i0007")])
    cli("update", "incremental", "day.csv")
    item = Retriever.load().recommend("u0010").items[0]
    cli("remove", "--items", item, "--users", "u0007")
    overlapping = ["update", "full", "day.csv"]
    for command in (overlapping, ["rollback", 1], ["stage", "index"], ["publish"]):
        cli(*command)
        write_values(project, {"index.name": "hnsw"})
        assert item not in Retriever.load().recommend("u0010", k=2000).items
        assert Retriever.load().recommend("u0007").source == "popular"
    cli("prune", "--keep", 1)
    files = [path for path in (project / "releases").rglob("*") if path.is_file()]
    assert len(files) > 10 and not any(b"u0007" in file.read_bytes() for file in files)


def test_items_are_added_from_a_file(project):
    header, first = (project / "artifacts/simulated/0/items.csv").read_text().splitlines()[:2]
    (project / "new.csv").write_text(f"{header}\n{first.replace('i0000', 'twin')}\n")
    cli("add-items", "new.csv")
    assert "i0000" in [
        row["item_id"] for row in table(cli("recommend", "--similar-to", "twin", "--k", 50))
    ]


KILLER = """
import os, sys
from recsys.cli import main

def kill(event, arguments, left=[int(sys.argv[1])]):
    if event == "os.rename" and "releases" in str(arguments[0]):
        left[0] -= 1
        if left[0] < 0:
            os.kill(os.getpid(), 9)

sys.addaudithook(kill)
main(sys.argv[2:])
"""


def test_a_kill_before_any_rename_leaves_the_last_release_and_loses_no_file(project):
    before, answer = events(), Retriever.load().recommend("u0007")
    new_day(project / "day.csv")
    # The manifest, the folder and the pointer are each put in place by one rename.
    for renames in range(3):
        run(
            project,
            sys.executable,
            "-c",
            KILLER,
            renames,
            "update",
            "incremental",
            "day.csv",
            fails=True,
        )
        assert (events(), Retriever.load().recommend("u0007")) == (before, answer)
    for _ in range(2):
        cli("update", "incremental", "day.csv")
        assert events() == before + 180


def test_export_without_the_onnx_extra_writes_the_vectors_alone(project, monkeypatch, capsys):
    monkeypatch.setattr("recsys.models.onnx_encoder.find_spec", lambda _: None)
    assert "`onnx` extra" in cli("export", "out")
    assert [path.name for path in Path("out").iterdir()] == ["items.parquet"]
    Path("out/user_tower.onnx").touch()
    cli("export", "out", fails=True)
    assert "from an earlier export" in capsys.readouterr().err
