"""Train the towers, resuming if an earlier run of the same job was killed."""

from functools import partial

from recsys import layout
from recsys.config import Config
from recsys.data.dataset import Dataset
from recsys.experiments.keys import log_epoch
from recsys.stages import tracked
from recsys.stages.resumable import resumable
from recsys.storage import write_csv
from recsys.training.fit import fit


def run(config: Config) -> None:
    dataset = Dataset.load(config.project / layout.DATA)
    with (
        tracked(config, "train") as tracker,
        resumable(config, "train", config.recipe) as checkpoint,
    ):
        trained = fit(dataset, config.recipe, checkpoint, partial(log_epoch, tracker))
        trained.save(config.project / layout.MODEL)
        curves = [row | {"monitored": row[config.recipe.train.monitor]} for row in trained.curves]
        write_csv(config.project / layout.CURVES, curves)
        tracker.configure({"resolved": trained.recipe.dump()})
        tracker.log({"best_epoch": trained.best_epoch})
