"""The result of training, and the files in which it is kept."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from safetensors.torch import load_file
from torch import Tensor

from recsys.common.paths import WEIGHTS
from recsys.common.storage import read_json, save_arrays, write_json
from recsys.models.config import ModelConfig
from recsys.models.files import load_model, save_spec
from recsys.models.towers import TwoTower
from recsys.releases.release import OPTIMIZER, RECIPE
from recsys.training.config import Recipe
from recsys.training.distributed import rank
from recsys.training.shard_files import write_gathered
from recsys.training.shards import sharded_tables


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
        """Every process that has a shard of the model must call this. The files are whole."""
        if rank() == 0:
            save_spec(self.model.spec, folder)
            notes = {"recipe": self.recipe.dump(), "best_epoch": self.best_epoch}
            write_json(folder / RECIPE, notes)
        tables = sharded_tables(self.model)
        for name, tensors in [(WEIGHTS, self.model.state_dict()), (OPTIMIZER, self.optimizer)]:
            if tables:
                write_gathered(tensors, tables, folder / name)
            else:
                save_arrays({key: t.cpu().numpy() for key, t in tensors.items()}, folder / name)

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Read what `save` wrote. The curves are not stored."""
        best_epoch, optimizer = (
            read_json(folder / RECIPE)["best_epoch"],
            load_file(folder / OPTIMIZER),
        )
        return cls(load_model(folder), stored_recipe(folder), [], best_epoch, optimizer)


def stored_recipe(folder: Path) -> Recipe:
    """Return the recipe of the model in a folder."""
    values = read_json(folder / RECIPE)["recipe"]
    # A method that the recipe's format did not have was off.
    absent = {"item_contrast": {"weight": 0}, "recency": 0, "next_period": 0, "horizon": 0.1}
    values["train"] = absent | values["train"]
    return replace(Recipe.parse(values), model=ModelConfig.stored(values["model"]))
