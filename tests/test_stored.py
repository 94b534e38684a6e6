"""What earlier versions stored still opens. The samples are of simulated data, and never change."""

import shutil

import pytest
from helpers import ROOT, cli, load

from recsys import Retriever
from recsys.data.dataset import Dataset
from recsys.funnel.files import load_negatives
from recsys.training.fit import fit
from recsys.training.trained import stored_recipe


@pytest.fixture(params=sorted(ROOT.glob("tests/stored/*.zip")), ids=lambda path: path.stem)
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
    assert "novelty" in Retriever.load().known.items.ids


def test_a_checkpoint_resumes_on_its_prepared_data(old):
    epochs, recipe = [], stored_recipe(old / "releases/000001")
    hard = load_negatives(old / "mined") if recipe.mining else None
    dataset = Dataset.load(old / "prepared")
    trained = fit(dataset, recipe, old / "checkpoint.safetensors", epochs.append, hard)
    assert (len(epochs), len(trained.curves)) == (1, 2)


def test_a_study_can_be_applied(old):
    expected = load("reports/sweeps/default/summary.json")["best"]
    shutil.rmtree("reports")
    cli("sweep", "--apply")
    assert load("reports/sweeps/default/summary.json")["best"] == expected
