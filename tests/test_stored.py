"""What earlier versions stored still opens. The samples are of simulated data, and never change."""

import shutil

import pytest
from helpers import ROOT, cli, load

from recsys import Retriever
from recsys.common.nested import flatten
from recsys.config import Config, read_yaml
from recsys.data.dataset import Dataset
from recsys.funnel.files import load_negatives
from recsys.project.upgrade import EARLIER
from recsys.training.callbacks import EachEpoch
from recsys.training.defaults import resolve
from recsys.training.fit import fit
from recsys.training.trained import stored_recipe

SAMPLES = sorted(ROOT.glob("tests/stored/*.zip"))


@pytest.fixture(params=SAMPLES, ids=lambda path: path.stem)
def old(request, tmp_path, monkeypatch):
    shutil.unpack_archive(request.param, tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_releases_answer_as_they_did_and_take_updates(old):
    for number, expected in load("answers.json").items():
        found = Retriever.load(f"releases/{number}").recommend("u2")
        assert found.items == expected["items"]
        assert found.scores == pytest.approx(expected["scores"], abs=1e-4)
    cli("rollback", 1)
    assert Retriever.load().recommend("u3").source == "popular"
    cli("update", "full", "day.csv")
    assert "novelty" in Retriever.load().data.items.ids


def test_a_checkpoint_resumes_on_its_prepared_data(old):
    epochs, recipe = [], stored_recipe(old / "releases/000001")
    hard = load_negatives(old / "mined") if recipe.mining else None
    dataset = Dataset.load(old / "prepared")
    trained = fit(dataset, recipe, old / "checkpoint.safetensors", hard, [EachEpoch(epochs.append)])
    assert [row["epoch"] for row in epochs] == [2] and trained.curves[1:] == epochs
    assert trained.curves[1]["loss"] < trained.curves[0]["loss"]


def test_a_study_can_be_applied(old):
    expected = load("reports/sweeps/default/summary.json")["best"]
    shutil.rmtree("reports")
    printed = cli("sweep", "--apply")
    assert f"Best: trial {expected['trial']}," in printed
    config = Config.load()
    applied = flatten(config.composed()) | flatten(
        resolve(config.recipe, Dataset.load(old / "prepared")).dump()
    )
    assert {key: applied[key] for key in expected["params"]} == expected["params"]
    assert load("reports/sweeps/default/summary.json")["best"] == expected


@pytest.mark.parametrize("old", SAMPLES[:2], ids=lambda path: path.stem, indirect=True)
def test_an_upgrade_gives_todays_files_and_keeps_the_users_edits(old, capsys):
    pipeline, demo = old / "dvc.yaml", old / "configs/data/demo.yaml"
    if not pipeline.exists():
        shutil.copyfile(EARLIER / "0.1.0/dvc.yaml", pipeline)
    own_stage = "stages:\n  notify:  # mine\n    cmd: echo done\n"
    pipeline.write_text(pipeline.read_text().replace("stages:\n", own_stage))
    demo.write_text(demo.read_text().replace("simulate: 0", "simulate: 5"))
    params, stages = Config.load().params, read_yaml(ROOT / "dvc.yaml")["stages"]
    (old / "configs/sweep/accuracy.yaml").write_text("trials: 2")
    cli("stage", "check", fails=True)
    assert capsys.readouterr().err.endswith("Run `recsys upgrade`.\n")

    assert "Added configs/sweep/unordered.yaml" in cli("upgrade")
    assert cli("upgrade") == "The project is up to date.\n"
    upgraded = read_yaml(pipeline)["stages"]
    assert upgraded.pop("notify") and "notify:  # mine" in pipeline.read_text()
    assert upgraded.pop("check")["outs"] == stages.pop("check")["outs"]
    for stage in upgraded.values():
        stage["cmd"] = stage["cmd"][stage["cmd"].rindex("recsys stage") :]
    assert upgraded == stages
    for path in ROOT.glob("configs/*/*.yaml"):
        own = {"simulate": 5} if path.name == demo.name else {}
        expected = {"trials": 2} if path.name == "accuracy.yaml" else read_yaml(path) | own
        assert read_yaml(old / path.relative_to(ROOT)) == expected, path
    assert Config.load().check().params["data"] == params["data"]
    assert Config.load().params["sources"] == "auto"
