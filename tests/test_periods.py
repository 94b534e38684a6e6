"""Splits by dates and durations, and back-tests."""

import numpy as np
import pytest
from helpers import QUICK, checkout, cli, config_of, load, prepared, run, table, write_rows

from recsys.common.errors import ConfigError
from recsys.config import parse_assignments
from recsys.data.dataset import Part
from recsys.data.histories import SECOND, Histories
from recsys.data.periods import turnover_share
from recsys.experiments.backtest import rolling_splits
from recsys.project.params_file import write_values

START, HOUR = 1_735_689_600, 3600
ROWS = [[f"u{n % 97}", f"i{n * n % 211}", START + n * HOUR // 4] for n in range(40 * 96)]


def split(folder, rows=ROWS, **values):
    write_rows(folder / "log.csv", [["user_id", "item_id", "at"], *rows])
    data = {"name": "files", "interactions": "log.csv", "time_column": "at", "repeats": True}
    data["time_zone"] = values.pop("time_zone", "UTC")
    config = config_of({"data": data} | {f"split.{key}": value for key, value in values.items()})
    return config.split, prepared(config, folder).dataset


def hours(cutoffs):
    return [round((cutoff / SECOND - START) / HOUR) for cutoff in cutoffs]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({"validation": "1w", "test": "12h"}, [780, 948]),
        ({"validation": "2025-02-01", "test": "2025-02-05 06:00"}, [744, 846]),
        ({"validation": 0.25, "test": "2025-02-05", "time_zone": "Asia/Tokyo"}, [591, 831]),
        ({}, [768, 864]),
    ],
)
def test_periods_are_shares_dates_or_durations(tmp_path, values, expected):
    assert hours(split(tmp_path, **values)[1].traits.cutoffs) == expected


@pytest.mark.parametrize(
    ("values", "message"),
    [({"test": "7m"}, "write a share"), ({"validation": "2025-02-06", "test": "9d"}, "before")],
)
def test_a_wrong_period_is_explained(tmp_path, values, message):
    with pytest.raises(ConfigError, match=message):
        split(tmp_path, **values)


def test_neither_a_stray_date_nor_a_burst_takes_the_test(tmp_path):
    stray = [["u1", "i1", START + 55 * 24 * HOUR]]
    assert hours(split(tmp_path, ROWS + stray, test="1d")[1].traits.cutoffs)[1] == 936
    burst = [["bot", f"i{n % 200}", ROWS[-1][2] + n] for n in range(2000)]
    assert hours(split(tmp_path, ROWS + burst)[1].traits.cutoffs) == [768, 864]


@pytest.mark.parametrize(("life", "expected"), [(10**9, 0.1), (20_000, 0.01)])
def test_auto_is_shorter_where_items_live_briefly(life, expected):
    times, rng = np.arange(400_000), np.random.default_rng(0)
    items = (times * 50 // life + rng.integers(50, size=len(times))).astype(int)
    assert turnover_share(Histories(np.array([0, len(times)]), items, {"times": times})) == expected


@pytest.mark.parametrize("values", [{"validation": "2d", "test": "4d"}, {"validation": 0.05}])
def test_folds_roll_back_by_one_test_period(tmp_path, values):
    chosen, dataset = split(tmp_path, **values)
    folds = list(rolling_splits(chosen, dataset, 3))
    assert [hours([f.validation, f.test]) for f in folds] == [[816, 864], [720, 768], [624, 672]]
    assert [fold.end for fold in folds[1:]] == [fold.test for fold in folds[:-1]]
    assert len(dataset.events_in(Part.TEST)) == 384
    with pytest.raises(ConfigError, match="room for 9"):
        list(rolling_splits(chosen, dataset, 12))


def test_a_backtest_ends_with_the_pipelines_figures_and_serves_nothing(project):
    cli("backtest", "--folds", 2)
    rows, metrics = (
        table((project / "reports/backtest/table.csv").read_text()),
        load("reports/metrics.json"),
    )
    assert [row["fold"] for row in rows] == ["1", "1", "2", "2"] and rows[0]["to"] < rows[2]["from"]
    assert float(rows[2]["model"]) == pytest.approx(metrics["test"]["ndcg@10"])
    assert (project / "reports/backtest/report.html").read_text().count("<svg") == 2
    assert len(list(project.glob("releases/0*"))) == 1


def test_a_date_is_written_so_that_dvc_takes_it(tmp_path):
    write_values(checkout(tmp_path, QUICK), parse_assignments(["split.test=2025-02-20"]))
    run(tmp_path, "dvc", "repro", "prepare")
    assert load(tmp_path / "reports/data.json")["periods"]["test"][0].startswith("2025-02-20")
