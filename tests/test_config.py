import sys

import pytest
from helpers import ROOT, checkout, config_of, run

from recsys.common.errors import ConfigError
from recsys.config import GROUPS, Config
from recsys.experiments.ablation import Ablation
from recsys.experiments.sweep.space import Space
from recsys.project.params_file import write_values


@pytest.mark.parametrize("path", sorted(ROOT.glob("configs/*/*.yaml")), ids=lambda path: path.stem)
def test_every_shipped_config_is_valid(path):
    group, config = path.parent.name, config_of()
    if group in GROUPS:
        values = {f"{group}.name": path.stem}
        if path.stem == "files":
            values["data.interactions"] = "log.csv"
        assert config.override(values).check().composed()[group]["name"] == path.stem
    elif group == "sources":
        assert list(config.override({"sources": [path.stem]}).plan.sources) == [path.stem]
    elif group == "sweep":
        space = Space.load(ROOT, path.stem)
        space.check(config)
        assert space.dimensions
    else:
        ablation = Ablation.load(ROOT, path.stem)
        base = config.override(ablation.base)
        for values in ablation.variants.values():
            assert base.override(values).check().composed() != base.composed()


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"loss.temprature": 1}, "loss.temprature: unknown key. Did you mean 'temperature'"),
        ({"loss.margin": 1}, "loss.margin: unknown key"),
        ({"trian.epochs": 1}, "trian: unknown section. Did you mean 'train'"),
        ({"loss.name": "sofmax"}, "loss.name: .*Did you mean 'softmax'"),
        ({"data.item_features": {"a": "numbr"}}, "data.item_features.a.kind: .*'number'"),
        ({"data.items.pth": "a"}, "data.items.pth: unknown key. Did you mean 'path'"),
        ({"train.monitor": "ndgc@10"}, "train.monitor: .*Did you mean 'ndcg'"),
        ({"loss.temperature": 0}, "loss.temperature: input should be greater than 0"),
        ({"train.epochs": True}, "train.epochs: "),
        ({"train.learning_rate": float("nan")}, "train.learning_rate: "),
        ({"evaluate.ks": []}, "evaluate.ks: "),
        ({"model.dimension": 15}, "multiple of model.heads"),
        ({"split.test": 0.95}, "less than 1"),
        ({"negatives.uniform": 0, "negatives.popularity": 0}, "must be above 0"),
        ({"data.positives": "a > 1 or b > 1"}, "data.positives.0: cannot read"),
        ({"loss._target_": "os.system"}, "must subclass Loss"),
        ({"seed": -1}, "seed: "),
    ],
)
def test_a_bad_param_is_named(values, message):
    with pytest.raises(ConfigError, match=message):
        config_of(values).check()


def test_params_are_read_as_dvc_reads_them(tmp_path):
    path = checkout(tmp_path, {}) / "params.yaml"
    path.write_text(path.read_text().replace("learning_rate: auto", "learning_rate: 1e-3"))
    assert Config.load(tmp_path).recipe.train.learning_rate == 0.001
    path.write_text(path.read_text() + "seed: 1\n")
    with pytest.raises(ConfigError, match="duplicate key"):
        Config.load(tmp_path)


def test_writing_values_keeps_every_comment(tmp_path):
    path = checkout(tmp_path, {"loss.name": "triplet_hinge", "loss.margin": 0.1}) / "params.yaml"
    path.write_text(path.read_text().replace("margin: 0.1\n", "margin: 0.1  # mine\n\n# Next up"))
    comments = [line.split("#", 1)[1] for line in path.read_text().splitlines() if "#" in line]
    write_values(tmp_path, {"loss.name": "softmax", "loss.temperature": 0.1, "train.resample": 0.5})
    assert all(comment in path.read_text() for comment in comments)
    recipe = Config.load(tmp_path).recipe
    assert (recipe.loss.temperature, recipe.train.resample) == (0.1, 0.5)


@pytest.mark.parametrize(
    ("module", "barred"),
    [
        ("recsys.cli", "torch numpy pydantic"),
        ("recsys.stages.prepare", "torch"),
        ("recsys.training.fit", "dvc faiss wandb duckdb pyarrow hydra"),
        ("recsys.experiments.sweep.worker", "faiss"),
        ("recsys.serving.app", "pytorch_lightning duckdb hydra wandb"),
    ],
)
def test_a_part_imports_only_what_it_needs(module, barred):
    loaded = run(ROOT, sys.executable, "-c", f"import sys, {module}; print(*sys.modules)").split()
    assert module in loaded
    assert not set(barred.split()) & set(loaded)


def test_a_nested_override_keeps_its_siblings():
    def features(values):
        return config_of(values).data.item_features

    changed = features({"data.item_features.price.kind": "category"})
    assert len(changed) == 7 and changed["price"].kind == "category"
    assert features({"data.item_features.price.min_count": 5})["price"].kind == "number"
    assert set(features({"data.item_features.price": None})) == set(changed) - {"price"}
    assert features({"data.item_features": {}}) == {}
