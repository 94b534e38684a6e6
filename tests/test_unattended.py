"""What goes wrong when nobody is watching: odd files, full disks, signals and stale inputs."""

import asyncio
import errno
import os
import signal
import time
from pathlib import Path

import numpy as np
import pytest
from helpers import (
    assembled,
    cli,
    config_of,
    from_files,
    load,
    new_day,
    random_dataset,
    random_log,
    run,
    started,
    trained_release,
    wait_for,
    write_rows,
)

from recsys import Retriever
from recsys.common.errors import QueryError, StorageError
from recsys.data.histories import SECOND
from recsys.project.params_file import write_values
from recsys.releases.store import Store
from recsys.serving import live
from recsys.training import hardware
from recsys.updates import inbox
from recsys.updates.delivery import read_new


def test_a_watch_passes_future_files_and_outlasts_a_full_disk(tmp_path, monkeypatch):
    for name, offset in [("1.csv", 10**6), ("2.csv", 0)]:
        os.utime(write_rows(tmp_path / name, [["a"]]), (time.time() + offset,) * 2)
    tried, naps = [], iter(range(4))

    def apply(file):
        tried.append(file.name)
        if len(tried) == 1:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(inbox.time, "sleep", lambda _: next(naps))
    with pytest.raises(StopIteration):
        inbox.apply_each(str(tmp_path), 1, apply)
    assert tried == ["1.csv", "1.csv", "2.csv"]


def test_a_watch_reads_new_params_and_publishes_no_empty_release(project, monkeypatch):
    (project / "inbox").mkdir()
    new_day("inbox/1.csv")

    def edits():
        yield
        write_values(project, {"data.filters": ["item_id != barred"]})
        new_day("inbox/2.csv", 2, extra=[("u0007", "barred"), ("u0007", "novelty")])
        new_day("inbox/3.csv", extra=[("u0007", "barred")])
        yield from range(2)

    steps = edits()
    monkeypatch.setattr(inbox, "time", type("", (), {"sleep": lambda _: next(steps)}))
    with pytest.raises(StopIteration):
        cli("update", "incremental", "inbox", "--watch", 1)
    served = Retriever.load()
    assert served.name == "000003" and served.data.items.ids[1200:] == ["novelty"]


def test_a_full_disk_is_named(tmp_path):
    with pytest.raises(StorageError, match="MB free"), Store(tmp_path).staging():
        raise OSError("1348 requested and 992 written")


def test_neither_a_held_release_nor_a_killed_write_keeps_a_forgotten_user(project, monkeypatch):
    cli("remove", "--users", "u0007")
    write_values(project, {"index.name": "hnsw"})
    monkeypatch.setenv("DVC_EXP_BASELINE_REV", "0")
    for stage in ("index", "publish"):
        cli("stage", stage)
    assert Retriever.load("releases/000003").recommend("u0007").source == "popular"
    (project / "releases/.staging").mkdir()
    (project / "releases/.staging/known.users.ids.json").write_text('["u0007"]')
    cli("prune", "--keep", 1)
    files = [path for path in (project / "releases").rglob("*") if path.is_file()]
    assert len(files) > 10 and not any(b"u0007" in file.read_bytes() for file in files)


def test_an_item_is_served_from_its_listing_date_on(tmp_path, monkeypatch):
    later = time.time() + 86_400
    write_rows(tmp_path / "items.csv", [["item_id", "listed"], ["i1", 1.6e9], ["soon", int(later)]])
    dataset = random_dataset(tmp_path, items="items.csv", available_column="listed")
    retriever = Retriever(trained_release(dataset)[0])
    assert retriever.recommend(allow=["i1", "soon"]).items == ["i1"]
    monkeypatch.setattr(time, "time_ns", lambda: int(later + 1) * SECOND)
    assert set(retriever.recommend(allow=["i1", "soon"]).items) == {"i1", "soon"}


def test_an_items_split_leaves_the_served_release_every_event(tmp_path):
    dataset = random_dataset(tmp_path, split="items")
    served = assembled(dataset, {"sources": []}).served
    assert len(dataset.events.items) < len(served.data.histories.items) == 600


def test_a_refit_trains_on_the_other_scenarios_held_out_events(tmp_path):
    header, *rows = random_log()
    write_rows(tmp_path / "log.csv", [[*header, "tab"], *([*r, n % 2] for n, r in enumerate(rows))])
    data = {"context_features": {"tab": "category"}, "scenario_feature": "tab", "scenario": 1}
    dataset = from_files(tmp_path, time_column="timestamp", repeats=True, **data).dataset
    assert np.count_nonzero(dataset.advanced().advanced().weights) == 600


def test_an_update_is_read_with_the_logs_day_order(tmp_path):
    header, *rows = random_log()
    dated = [[user, item, f"{1 + n // 20:02}/01/2024"] for n, (user, item, _) in enumerate(rows)]
    write_rows(tmp_path / "log.csv", [header, *dated])
    data = {"name": "files", "interactions": "log.csv", "time_column": "timestamp"}
    release, _ = trained_release(from_files(tmp_path, time_column="timestamp").dataset)
    day = write_rows(tmp_path / "day.csv", [header, ["u1", "i1", "01/02/2024"]])
    [(_, _, at)] = read_new(config_of({"data": data}).data, release.data, str(day)).positives()
    assert np.datetime64(at, "ns") == np.datetime64("2024-02-01")


def test_a_load_that_fails_once_is_tried_again(project, monkeypatch):
    monkeypatch.setattr(live, "POLL_SECONDS", 0.01)
    monkeypatch.setattr(live.gc, "freeze", lambda: None)
    following, warmed, errors = live.Live(project), live.warmed, [OSError("busy")]
    cli("remove", "--items", "i0001")

    def flaky(folder):
        if errors:
            raise errors.pop()
        return warmed(folder)

    async def until_swapped():
        task = asyncio.create_task(following.follow())
        while following.retriever.name != "000002":
            await asyncio.sleep(0.01)
        task.cancel()

    monkeypatch.setattr(live, "warmed", flaky)
    asyncio.run(asyncio.wait_for(until_swapped(), 60))
    assert not errors and following.problem is None


def test_requests_take_numpy_ids_and_name_a_bad_time(demo_release):
    retriever = Retriever(demo_release[0])
    assert retriever.recommend(np.int64(7), history=[np.int32(3)]).unknown_items == ["3"]
    with pytest.raises(QueryError, match="time"):
        retriever.recommend(history=[{"item_id": "i0001", "time": "yesterday"}])
    compact, usual = (
        retriever.recommend(history=[{"item_id": "i0001", "time": "2025-02-01"}, latest])
        for latest in ({"item_id": "i0002", "time": at} for at in ("20250202", "2025-02-02"))
    )
    assert compact == usual


def test_an_edit_to_a_hydra_base_file_changes_the_stamp(project):
    (project / "configs/loss/mine.yaml").write_text("defaults: [softmax]\n")
    write_values(project, {"loss.name": "mine"})
    stamps = []
    for edit in ("", "temperature: 0.3\n"):
        with (project / "configs/loss/softmax.yaml").open("a") as base:
            base.write(edit)
        run(project, "recsys", "stage", "check")
        stamps.append(load("artifacts/stamps/train.json"))
    assert stamps[0] != stamps[1]


def test_an_input_that_links_into_dvcs_cache_is_watched(project):
    (project / "data/log.csv").symlink_to(write_rows(project / ".dvc/cache/log", random_log()))
    write_values(project, {"data.name": "files", "data.interactions": "data/log.csv"})
    before = load("artifacts/stamps/prepare.json")
    cli("stage", "check")
    assert load("artifacts/stamps/prepare.json") != before


def test_sigterm_in_training_is_no_success(project):
    write_values(project, {"train.checkpoint_seconds": 0, "train.epochs": 50})
    with started(project, "recsys", "stage", "train") as process:
        wait_for(lambda: list(project.glob("artifacts/checkpoints/train/[!.]*")))
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 143


def test_training_ignores_the_other_tasks_of_a_slurm_job(tmp_path, monkeypatch):
    dataset = random_dataset(tmp_path)
    alone = trained_release(dataset)[0].item_vectors
    monkeypatch.setenv("SLURM_NTASKS", "4")
    monkeypatch.setenv("SLURM_JOB_NAME", "job")
    assert np.array_equal(trained_release(dataset)[0].item_vectors, alone)


def test_a_gpu_that_fails_its_first_kernel_is_passed_over(monkeypatch):
    def fail(*_, **__):
        raise RuntimeError("no kernel image is available")

    monkeypatch.setattr(hardware.torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(hardware.torch, "ones", fail)
    assert hardware._has_usable_gpu.__wrapped__() is False


def test_an_update_keeps_to_the_cpu_when_told(project, monkeypatch):
    monkeypatch.setattr(hardware, "_has_usable_gpu", lambda: True)
    write_values(project, {"train.device": "cpu"})
    new_day(Path("day.csv"))
    cli("update", "incremental", "day.csv")
    assert Retriever.load().name == "000002"
