"""A model on disk: `model.json` and `model.safetensors`."""

from pathlib import Path

import torch
from safetensors.torch import load_file

from recsys.common.paths import WEIGHTS
from recsys.common.storage import Columns, check_format, read_json, save_arrays, write_json
from recsys.models.fields import SPARSE_ABOVE, tables_left_empty
from recsys.models.spec import ModelSpec
from recsys.models.towers import TwoTower

FORMAT = 3


def weights_of(model: TwoTower) -> Columns:
    """Return a model's weights. Those on a CPU are not copies."""
    return {name: tensor.cpu().numpy() for name, tensor in model.state_dict().items()}


def save_model(model: TwoTower, folder: Path) -> None:
    """Write a model's spec and weights into a folder."""
    save_spec(model.spec, folder)
    save_arrays(weights_of(model), folder / WEIGHTS)


def save_spec(spec: ModelSpec, folder: Path) -> None:
    """Write `model.json`."""
    write_json(folder / "model.json", {"format": FORMAT, **spec.model_dump(mode="json")})


def load_model(folder: Path) -> TwoTower:
    """Read what `save_model` wrote."""
    stored = read_json(folder / "model.json")
    check_format(stored.get("format"), FORMAT, folder / "model.json")
    return build_model(ModelSpec.model_validate(stored), load_file(folder / WEIGHTS))


def build_model(spec: ModelSpec, weights: dict[str, torch.Tensor]) -> TwoTower:
    """Return the model of a spec with these weights, whose large tables it shares."""
    # Loading a model must not move the caller's random stream.
    with torch.random.fork_rng(devices=[]), tables_left_empty():
        model = TwoTower(spec)
    # Copies are aligned as fresh weights are, without which products would round differently.
    own = {n: w if w.ndim and len(w) > SPARSE_ABOVE else w.clone() for n, w in weights.items()}
    model.load_state_dict(own, assign=True)
    return model.eval()
