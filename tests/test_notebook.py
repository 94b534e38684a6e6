"""`recsys.fit`, on frames."""

import re
from contextlib import chdir

import nbclient
import nbformat
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import QUICK, ROOT, cli, retrain, shop_log, table

import recsys
from recsys.common.errors import ConfigError, DataError, StorageError

HEADER, *ROWS = (row[:3] for row in shop_log(users=60))
EVENTS = pd.DataFrame(ROWS, columns=HEADER)
ITEMS = pd.DataFrame({"item_id": EVENTS.item_id.unique()}).assign(kind=lambda f: f.item_id.str[:2])


@pytest.fixture(scope="module")
def fitted():
    return recsys.fit(EVENTS, items=ITEMS, params=QUICK)


def lists(rows):
    return [(row["user_id"], row["item_id"], int(row["rank"])) for row in rows]


@pytest.mark.parametrize("kind", ["polars", "arrow", "file"])
def test_every_kind_of_table_gives_the_same_lists(fitted, kind, tmp_path):
    EVENTS.to_csv(tmp_path / "log.csv", index=False)
    given = {"polars": pl.from_pandas(EVENTS), "arrow": pa.table(EVENTS)}
    found = recsys.fit(given.get(kind, tmp_path / "log.csv"), ITEMS, params=QUICK).recommend_frame()
    assert isinstance(found, pl.DataFrame if kind == "polars" else pa.Table)
    assert lists(pa.table(found).to_pylist()) == lists(fitted.recommend_frame().to_dict("records"))


def test_a_frame_of_answers_obeys_the_options(fitted):
    frame = fitted.recommend_frame(pd.Series(["u1", "u2"]), k=3, where={"kind": "st"})
    assert frame.user_id.tolist() == ["u1"] * 3 + ["u2"] * 3
    assert frame.item_id.str.startswith("staple").all()
    assert list(fitted.recommend_frame([]).columns) == ["user_id", "item_id", "rank", "score"]


def test_a_saved_release_and_a_written_project_give_the_same_lists(fitted, tmp_path):
    expected = lists(fitted.recommend_frame().to_dict("records"))
    fitted.save(tmp_path / "release")
    fitted.write_project(tmp_path / "project")
    with chdir(tmp_path / "project"):
        retrain()
    for folder in ("release", "project"):
        assert lists(table(cli("recommend", "--all", "--release", tmp_path / folder))) == expected
    with pytest.raises(StorageError, match="not empty"):
        fitted.save(tmp_path)
    with pytest.raises(ConfigError, match="already has"):
        fitted.write_project(tmp_path / "project")


def test_a_mistake_names_the_frame():
    with pytest.raises((ConfigError, DataError), match="the interactions frame"):
        recsys.fit(EVENTS, params={"data": {"user_column": "visitor"}})


def test_the_readme_example_shows_progress_in_jupyter_and_leaves_only_what_it_saves(
    tmp_path, monkeypatch
):
    code = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.S)[0]
    (work := tmp_path / "work").mkdir()
    EVENTS.to_csv(work / "events.csv", index=False)
    monkeypatch.setenv("WANDB_MODE", "")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    cells = ["import tempfile; tempfile.tempdir = '.'", code, "model.report"]
    cells = [nbformat.v4.new_code_cell(cell) for cell in cells]
    cells = nbclient.execute(nbformat.v4.new_notebook(cells=cells), str(work), timeout=200).cells
    assert "epoch 1/" in "".join(output.get("text", "") for output in cells[1].outputs)
    assert cells[2].outputs[0].data["text/html"].startswith("<iframe sandbox")
    left = {path.relative_to(work).parts[0] for path in work.rglob("*") if path.is_file()}
    assert left == {"events.csv", "release"}
    assert len(recsys.Retriever.load(work / "release").recommend("u1").items) == 10


def test_the_report_has_the_metrics_and_is_shown_as_text_of_one_frame(fitted):
    assert f"{fitted.metrics['test']['ndcg@10']:.4f}" in fitted.report
    assert fitted.report._repr_html_().count("<") == 2
