"""A model on disk: `model.json` and `model.safetensors`."""

from pathlib import Path

import torch
from safetensors.torch import load_file, save

from recsys.common.storage import check_format, read_json, write_json
from recsys.models.spec import ModelSpec
from recsys.models.towers import TwoTower

FORMAT = 3


def save_model(model: TwoTower, folder: Path) -> None:
    """Write a model's spec and weights into a folder."""
    write_json(folder / "model.json", {"format": FORMAT, **model.spec.model_dump(mode="json")})
    (folder / "model.safetensors").write_bytes(save(model.state_dict()))


def load_model(folder: Path) -> TwoTower:
    """Read what `save_model` wrote."""
    stored = read_json(folder / "model.json")
    check_format(stored.get("format"), FORMAT, folder / "model.json")
    return build_model(ModelSpec.model_validate(stored), load_file(folder / "model.safetensors"))


def build_model(spec: ModelSpec, weights: dict[str, torch.Tensor]) -> TwoTower:
    """Return the model of a spec with these weights, in evaluation mode."""
    # Loading a model must not move the caller's random stream.
    with torch.random.fork_rng(devices=[]):
        model = TwoTower(spec)
    model.load_state_dict(weights)
    return model.eval()
