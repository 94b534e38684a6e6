"""The result of training, and the files in which it is kept."""

from dataclasses import dataclass, replace
from pathlib import Path

from safetensors.torch import save
from torch import Tensor

from recsys.common.storage import read_json, write_json
from recsys.models.config import ModelConfig
from recsys.models.files import save_model
from recsys.models.towers import TwoTower
from recsys.releases.release import OPTIMIZER, RECIPE
from recsys.training.config import Recipe


@dataclass
class Trained:
    """A trained model, and how it was trained."""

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
        (folder / OPTIMIZER).write_bytes(save(self.optimizer))


def stored_recipe(folder: Path) -> Recipe:
    """Return the recipe of the model in a folder."""
    values = read_json(folder / RECIPE)["recipe"]
    values["train"].setdefault("item_contrast", {"weight": 0})
    return replace(Recipe.parse(values), model=ModelConfig.stored(values["model"]))
