"""A data frame gives the same dataset as its rows in a file."""

import tempfile
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import config_of, events_of, prepared, random_log, write_rows

from recsys.common.errors import DataError
from recsys.data.reading.frames import frames_as_files
from recsys.project.proposal import propose

HEADER, *ROWS = random_log()
LOG = [HEADER] + [
    [int(user[1:]) if n else None, item, datetime.fromtimestamp(at, UTC)]
    for n, (user, item, at) in enumerate(ROWS)
]
ITEMS = [["item_id", "price", "tags"], *([f"i{n}", n / 10, [f"t{n % 3}", "x"]] for n in range(30))]


def columns(rows):
    return {name: list(cells) for name, *cells in zip(*rows, strict=True)}


def dataset_of(folder, **frames):
    with frames_as_files(frames) as paths:
        data = propose({"name": "files"} | paths).data
        return prepared(config_of({"data": data}), folder)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pl.LazyFrame, pa.table])
def test_a_frame_is_read_like_a_file_and_leaves_nothing(tmp_path, monkeypatch, frame):
    log, items = write_rows(tmp_path / "log.csv", LOG), write_rows(tmp_path / "items.csv", ITEMS)
    expected = dataset_of(tmp_path, interactions=log, items=items)
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    frames = {"interactions": frame(columns(LOG)), "items": frame(columns(ITEMS)), "users": None}
    found = dataset_of(scratch, **frames)
    assert found.report == expected.report and found.report["dropped"] == {"missing user": 1}
    assert events_of(found.dataset) == events_of(expected.dataset)
    assert found.dataset.items.features.fields == expected.dataset.items.features.fields
    assert not [*scratch.iterdir()]


def test_pandas_mixed_ids_categories_and_named_indexes(tmp_path):
    log = pd.DataFrame(ROWS, columns=HEADER).sample(frac=1, random_state=0)
    log["item_id"] = [7 if item == "i7" else item for item in log["item_id"]]
    log = log.astype({"user_id": "category"}).set_index("timestamp")
    found = dataset_of(tmp_path, interactions=log).dataset
    rows = [(user, "7" if item == "i7" else item, at * 10**9) for user, item, at in ROWS]
    assert sorted(events_of(found)) == sorted(rows)


def test_an_error_names_the_frame(tmp_path):
    with pytest.raises(DataError, match="which column of the interactions frame is the user"):
        dataset_of(tmp_path, interactions=pd.DataFrame(np.ones((3, 2))))
    with pytest.raises(DataError, match="Cannot read the int given as interactions"):
        dataset_of(tmp_path, interactions=5)
