"""The result of training, and the files in which it is kept."""

from dataclasses import dataclass, replace
from pathlib import Path

from safetensors.torch import save
from torch import Tensor

from recsys.models.config import ModelConfig
from recsys.models.files import save_model
from recsys.models.towers import TwoTower
from recsys.retrieval.versions import RECIPE, STATE
from recsys.storage import read_json, write_json
from recsys.training.config import Recipe


@dataclass
class Trained:
    model: TwoTower
    """With the weights of the best epoch."""
    recipe: Recipe
    """With no `auto` left."""
    curves: list[dict[str, float]]
    best_epoch: int
    optimizer: dict[str, Tensor]

    def save(self, folder: Path) -> None:
        save_model(self.model, folder)
        write_json(folder / RECIPE, {"recipe": self.recipe.dump(), "best_epoch": self.best_epoch})
        (folder / STATE).write_bytes(save(self.optimizer))


def stored_recipe(folder: Path) -> Recipe:
    values = read_json(folder / RECIPE)["recipe"]
    values["train"].setdefault("item_contrast", {"weight": 0})
    return replace(Recipe.parse(values), model=ModelConfig.stored(values["model"]))
