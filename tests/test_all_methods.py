"""Every method switched on at once."""

import re
import sys

import numpy as np
import onnxruntime
import pytest
from helpers import ROOT, cli, config_of, load, new_day, prepared, run, write_rows

from recsys import Retriever
from recsys.common.storage import write_json
from recsys.config import Config
from recsys.data.dataset import Dataset, Part
from recsys.data.serving_data import ServingData
from recsys.evaluation.evaluate import measure
from recsys.funnel.negatives import hard_negatives
from recsys.project.params_file import write_values
from recsys.releases.release import Release
from recsys.retrieval.portable import onnx_inputs
from recsys.training.fit import fit

SWITCHES = {
    "negatives.hard": (0.2, 0),
    "negatives.very_hard": (0.1, 0),
    "train.item_contrast.weight": (0.1, 0),
    "train.history_contrast.weight": (0.1, 0),
    "model.engagement": ("predicted", "observed"),
    "model.new_user_gate": (True, False),
    "model.popularity_penalty": (0.02, 0),
    "model.content_prior": (True, False),
    "model.feature_dropout": (0.2, 0),
    "model.history_dropout": (0.1, 0),
    "model.mapper": (8, 0),
    "model.groups": (
        {"users": {"region": [], "age": [30, 50]}, "items": ["category"], "epochs": 1},
        {},
    ),
    "data.transfer": ("source", None),
    "data.other_scenarios": (0.5, 0),
}
ALL_ON = {key: on for key, (on, _) in SWITCHES.items()} | {
    "data.scenario": "home",
    "train.epochs": 1,
    "train.batch_size": 2048,
    "train.item_contrast.head": 8,
    "train.history_contrast.similar": "cooccurrence",
    "negatives.mining": {
        "source": "ranker",
        "epochs": 1,
        "dimension": 8,
        "hard_ranks": [50, 60],
        "very_hard_ranks": [10, 20],
        "ranker_epochs": 1,
    },
}
STRANGER = {"profile": {"region": "north", "age": 41}}


def test_each_method_changes_the_scores_with_all_the_others_on(finished_project, tmp_path):
    source = {"data.transfer": str(finished_project / "artifacts/validation")}
    base = config_of(ALL_ON | source)
    usual = prepared(base, tmp_path).dataset
    hard = hard_negatives(usual, base.recipe)

    def scores(change):
        config = base.override(change)
        dataset = usual if config.data == base.data else prepared(config, tmp_path).dataset
        model = fit(dataset, config.recipe, hard=hard).model
        retriever = Retriever(Release.build(model, ServingData.as_of(dataset, Part.TEST)))
        return retriever.recommend("u0007").scores + retriever.recommend(**STRANGER).scores

    expected = scores({})
    assert scores({}) == expected
    assert [key for key, (_, off) in SWITCHES.items() if scores({key: off}) == expected] == []


def test_they_all_go_through_the_pipeline_serving_and_updates(project, finished_project, capsys):
    source = project / "data/source"
    run(project, "cp", "-r", finished_project / "artifacts/validation", source)
    write_values(project, ALL_ON | {"data.transfer": "data/source", "release.refit": True})
    run(project, "dvc", "repro")
    assert load("artifacts/mined/mined.json")["source"] == "ranker"
    assert 'id="information"' in (project / "reports/report.html").read_text()

    snapshot = Retriever.load("artifacts/snapshot")
    dataset = Dataset.load(project / "artifacts/data")
    found = measure(snapshot, dataset, Part.TEST, Config.load().evaluate)
    assert found.overall == load("reports/metrics.json")["test"]
    sources = set()
    for user, ranked in zip(found.fold.users, found.ranking.scores, strict=True):
        answer = snapshot.recommend(dataset.users.ids[user])
        assert answer.scores == pytest.approx(ranked[:10], abs=1e-4)
        sources.add(answer.source)
    assert sources == {"model", "groups"}

    cli("export", "out")
    served = Retriever.load()
    tower = onnxruntime.InferenceSession("out/user_tower.onnx")
    for length in (1, 9):
        query = served.data.queries(np.flatnonzero(served.data.histories.lengths == length)[:1])
        inputs = onnx_inputs(served.release, query)
        [vector] = tower.run(None, {given.name: inputs[given.name] for given in tower.get_inputs()})
        assert vector == pytest.approx(served.embed(query), abs=1e-4)
    cli("export", "out", "--release", "artifacts/ranker", fails=True)
    assert "no item vector to compute ahead" in capsys.readouterr().err

    rows = new_day("day.csv", extra=[("newcomer", "novelty")])
    columns = ["item_id", "title", "category", "brand", "styles", "price", "listed", "picture"]
    write_rows(
        "items.csv",
        [columns, *([name, "", "kites", "", "", 3, "", ""] for name in ("novelty", "more"))],
    )
    write_rows(
        "users.csv",
        [["user_id", "region", "age", "interests", "joined", "bio", "survey"], ["u0007", "east"]],
    )
    write_values(project, {"update.gate_forgetting": 0.9})
    cli("update", "incremental", "day.csv")
    cli("update", "full", "day.csv", "--items", "items.csv", "--users", "users.csv")
    updated = Retriever.load()
    assert (updated.data.engagement[..., 1].sum() - served.data.engagement[..., 1].sum()) == len(
        rows
    )
    before, after = (
        r.data.users.features.take(r.data.users.find(["u0007"])) for r in (served, updated)
    )
    assert before.transferred() == after.transferred() != {"transfer": [None]}
    assert updated.recommend(**STRANGER).source == "groups"

    write_values(project, {"negatives.hard": 0.4, "loss.temperature": 0.3})
    output = run(project, "dvc", "repro", "train")
    assert re.findall(r"Running stage '(\w+)'", output) == ["check", "train"]


@pytest.mark.parametrize(
    "change",
    [{}, {"model.feature_dropout": 0, "negatives.in_batch": 0.5}],
)
def test_a_mock_accelerator_gives_the_same_results_and_a_step_never_waits(
    finished_project, tmp_path, change
):
    source = {"data.transfer": str(finished_project / "artifacts/validation"), "data.repeats": True}
    write_json(tmp_path / "values.yaml", ALL_ON | source | change)
    output = run(tmp_path, sys.executable, ROOT / "tests/on_mock_device.py", tmp_path)
    assert "waits: []" in output
