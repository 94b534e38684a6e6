"""Sweeps and ablations, on a small log."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import optuna
import pytest
from helpers import (
    QUICK,
    checkout,
    cli,
    free_port,
    load,
    random_log,
    run,
    started,
    table,
    wait_for,
    write_rows,
)

from recsys.experiments import datasets
from recsys.experiments.sweep import worker
from recsys.experiments.sweep.storage import open_storage
from recsys.project.params_file import write_values


@pytest.fixture
def small(tmp_path, monkeypatch):
    data = {
        "data.name": "files",
        "data.interactions": "data/log.csv",
        "data.time_column": "timestamp",
    }
    checkout(tmp_path, QUICK | data | {"train.epochs": 6, "negatives.count": 16})
    write_rows(tmp_path / "data/log.csv", random_log(users=200, items=100, events=1500))
    monkeypatch.chdir(tmp_path)
    return tmp_path


def space(text):
    Path("configs/sweep/mine.yaml").write_text(text)


def trials(study="default"):
    return table(Path(f"reports/sweeps/{study}/trials.csv").read_text())


def stored_trials(url=None):
    storage = open_storage(url, Path("studies/default.journal"))
    return optuna.load_study(study_name="default", storage=storage).trials


def test_a_sweep_prunes_and_its_best_trial_is_what_the_pipeline_gives(small, monkeypatch):
    prepare, calls = datasets.prepare, []
    monkeypatch.setattr(datasets, "prepare", lambda *args: calls.append(0) or prepare(*args))
    write_values(small, {"loss.name": "triplet_hinge", "loss.margin": 0.001})
    cli("sweep", "--trials", 10, "--apply")
    rows, best = trials(), load("reports/sweeps/default/summary.json")["best"]
    assert len(rows) == 10 and len(calls) == 1
    assert (rows[0]["loss.name"], rows[0]["loss.margin"]) == ("triplet_hinge", "0.001")
    assert {row["state"] for row in rows} == {"complete", "pruned"}
    for row in rows:
        easy = (float(row[f"negatives.{name}"]) for name in ("uniform", "popularity", "in_batch"))
        assert sum(easy) == pytest.approx(1)
        assert bool(row["loss.temperature"]) == (row["loss.name"] == "softmax")
        assert bool(row["ndcg@10"]) == (row["state"] == "complete")
    assert best["validation"]["ndcg@10"] == max(float(row["ndcg@10"] or 0) for row in rows)
    assert sum(float(row["negatives.hard"]) > 0 for row in rows) > 1
    assert len(list(small.glob("artifacts/prepared/*/mined-*/"))) == 1
    for stage in ("check", "prepare", "ranker", "mine", "train", "export", "index", "evaluate"):
        cli("stage", stage)
    assert (
        load("reports/metrics.json")["tower"]["validation"]["ndcg@10"]
        == best["validation"]["ndcg@10"]
    )

    cli("sweep", "--seeds", 2)
    assert len(trials()) == 10
    assert load("reports/sweeps/default/summary.json")["best"]["sd"]["ndcg@10"] > 0


def test_several_objectives_give_a_front(small):
    cli("sweep", "tail", "--trials", 6)
    points = [(float(row["recall@50"]), float(row["tail/recall@50"])) for row in trials("tail")]
    unbeaten = {
        n
        for n, (a, b) in enumerate(points)
        if not any(c >= a and d >= b and (c, d) != (a, b) for c, d in points)
    }
    assert {
        entry["trial"] for entry in load("reports/sweeps/tail/summary.json")["front"]
    } == unbeaten
    assert "Pareto front" in Path("reports/sweeps/tail/report.html").read_text()


def test_a_failed_trial_is_survived_and_swept_data_is_prepared_again(small):
    space(
        "params: {data.min_item_events: {choices: [1, 14, 999]}}\n"
        "starts: [{data.min_item_events: 14}]"
    )
    cli("sweep", "mine", "--trials", 9, "--no-pruning")
    outcomes = {
        row["data.min_item_events"]: row["ndcg@10"] or row["error"] for row in trials("mine")
    }
    assert outcomes["1"] != outcomes["14"] and "None of the log's" in outcomes["999"]


@pytest.mark.parametrize("change", ["data", "params", "search space", "code"])
def test_trials_from_different_setups_are_not_mixed(small, change, capsys, monkeypatch):
    space("params: {train.resample: {low: 0.0, high: 1.0}}")
    cli("sweep", "mine", "--trials", 1)
    if change == "data":
        write_rows(small / "data/log.csv", random_log(seed=1))
    elif change == "params":
        write_values(small, {"model.dimension": 8})
    elif change == "code":
        monkeypatch.setattr(
            "recsys.experiments.sweep.study.training_fingerprint", lambda _: "other"
        )
    else:
        space("params: {train.resample: {low: 0.0, high: 0.5}}")
    cli("sweep", "mine", "--trials", 2, fails=True)
    assert f"different {change}," in capsys.readouterr().err
    cli("sweep", "mine", "--trials", 1, "--study", "second")


def test_a_misspelt_key_stops_a_sweep_before_any_trial(small, capsys):
    space("params: {loss.temprature: {low: 0.1, high: 1.0}}")
    cli("sweep", "mine", fails=True)
    assert "Did you mean 'temperature'" in capsys.readouterr().err
    assert not Path("studies").exists()


def test_a_time_budget_ends_a_sweep(small):
    cli("sweep", "--minutes", 0.02)
    assert 1 <= len(trials()) < 60


def test_a_killed_sweep_resumes_with_no_trial_lost_or_repeated(small):
    def running_third():
        found = stored_trials() if Path("studies/default.journal").stat().st_size else []
        return (
            len(found) > 2
            and found[-1].state.name == "RUNNING"
            and "values" in found[-1].user_attrs
        )

    write_values(small, {"train.epochs": 30})
    with started(small, "recsys", "sweep", "--trials", 6, "--no-pruning"):
        wait_for(Path("studies/default.journal").exists)
        wait_for(running_third)
    before = stored_trials()
    with Path("studies/default.journal").open("a") as journal:
        journal.write('{"op_code":4,"worker')
    run(small, "recsys", "sweep", "--trials", 6, "--workers", 2)
    after = [trial for trial in stored_trials() if trial.state.name != "FAIL"]
    assert (
        len(trials())
        == len(after)
        == len({str(trial.user_attrs["values"]) for trial in after})
        == 6
    )
    assert after[: len(before) - 1] == before[:-1]
    assert before[-1].user_attrs["values"] in [trial.user_attrs["values"] for trial in after]


@pytest.fixture
def postgres():
    """A real server on loopback."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    initdb = shutil.which("initdb") or (debian and debian[-1])
    if not initdb and not os.environ.get("CI"):
        pytest.skip("PostgreSQL is not installed")
    programs, port = Path(initdb).resolve().parent, free_port()
    with tempfile.TemporaryDirectory() as folder:
        # The server refuses to run as root.
        options = {"check": True, "cwd": folder, "stdout": subprocess.DEVNULL}
        Path(folder, "password").write_text("hunter2")
        if os.geteuid() == 0:
            options["user"] = "nobody"
            shutil.chown(folder, "nobody")
        subprocess.run(
            [programs / "initdb", "-N", "-U", "me", "-A", "md5", "--pwfile=password", "db"],
            **options,
        )
        control = [programs / "pg_ctl", "-D", "db", "-w"]
        subprocess.run(
            [*control, "-o", f"-h 127.0.0.1 -p {port} -k {folder} -F", "start"], **options
        )
        yield f"postgresql://me:hunter2@127.0.0.1:{port}/postgres"
        subprocess.run([*control, "-m", "immediate", "stop"], **options)


def test_two_copies_of_a_project_share_a_study_in_postgresql(small, postgres, tmp_path_factory):
    other = shutil.copytree(small, tmp_path_factory.mktemp("other") / "project")
    command = ["recsys", "sweep", "--trials", 24, "--storage", postgres]
    with started(other, *command) as process:
        output = run(small, *command, WANDB_MODE="offline")
        assert process.wait() == 0
    found = stored_trials(postgres)
    assert len(found) in (24, 25) and len({str(t.user_attrs["values"]) for t in found}) == len(
        found
    )
    assert len({t.user_attrs["worker"][1] for t in found}) == 2
    output += run(small, *command[:-1], postgres.replace("hunter2", "hunter22"), fails=True)
    assert "authentication failed" in output and "hunter2" not in output
    assert not any(b"hunter2" in path.read_bytes() for path in small.rglob("*") if path.is_file())


def test_an_ablation_pairs_its_runs_and_reuses_them(small, capsys):
    Path("configs/ablation/mine.yaml").write_text(
        "seeds: 2\nvariants: {same: {model.trend: true}, =hinge: {loss.name: triplet_hinge}}"
    )
    cli("ablate", "mine")
    assert capsys.readouterr().err.count(": training") == 4
    rows = table(Path("reports/ablations/mine/table.csv").read_text())
    assert {"overall", "head", "tail"} <= {row["slice"] for row in rows}
    for row in rows:
        base, value, low, change, high = (
            float(row[k]) for k in ("base", "value", "low", "change", "high")
        )
        assert low <= change <= high and change == pytest.approx(value - base)
        assert row["variant"] == "'=hinge" or low == high == 0
    assert any(float(row["change"]) for row in rows)
    assert "<svg" in Path("reports/ablations/mine/ndcg_at_10.svg").read_text()
    cli("ablate", "mine", "--seeds", 3)
    assert capsys.readouterr().err.count(": training") == 2


def test_whole_bounds_give_whole_numbers_only_where_the_key_needs_them(small):
    space("params: {train.resample: {low: 0, high: 1}, train.epochs: {low: 1, high: 2}}")
    cli("sweep", "mine", "--trials", 2)
    sampled = trials("mine")[1]
    assert 0 < float(sampled["train.resample"]) < 1 and sampled["train.epochs"] in "12"


def test_a_sweep_of_sources_trains_once_and_measures_what_is_served(project, monkeypatch):
    fit, calls = worker.fit, []
    monkeypatch.setattr(worker, "fit", lambda *args, **keys: calls.append(0) or fit(*args, **keys))
    cli("sweep", "sources", "--trials", 3)
    figures = [float(row["ndcg@10"]) for row in trials("sources")]
    assert len(calls) == 1 and len(set(figures)) == 3
    assert figures[0] == load("reports/metrics.json")["validation"]["ndcg@10"]


def test_auto_stays_when_the_current_params_win(small):
    write_values(small, {"train.learning_rate": "auto"})
    space("params: {train.learning_rate: {low: 0.001, high: 0.1}}")
    before = (small / "params.yaml").read_text()
    assert "stays as it is" in cli("sweep", "mine", "--trials", 1, "--apply")
    assert (small / "params.yaml").read_text() == before


def test_variants_with_other_test_periods_are_not_paired(small, capsys):
    Path("configs/ablation/mine.yaml").write_text("variants: {longer: {split.test: 0.3}}")
    cli("ablate", "mine", fails=True)
    assert "another period" in capsys.readouterr().err


def test_a_worker_whose_trial_was_reassigned_carries_on(small, monkeypatch, capsys):
    train = worker._train

    def silent_at_first(sweep, trial, *others):
        if trial.number == 0:
            trial.study.tell(trial, state=optuna.trial.TrialState.FAIL)
        return train(sweep, trial, *others)

    monkeypatch.setattr(worker, "_train", silent_at_first)
    assert "Best: trial 1" in cli("sweep", "--trials", 2)
    assert "given to another worker" in capsys.readouterr().err
