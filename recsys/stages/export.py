"""Write the evaluation snapshot, which knows only the past, and the release to be served."""

import logging
import shutil

from recsys.common import paths
from recsys.config import Config
from recsys.data.dataset import Dataset, Part, stored_digest
from recsys.data.serving_data import ServingData
from recsys.funnel.files import load_negatives
from recsys.models.files import load_model
from recsys.project.stage_runs import resumable, tracked
from recsys.releases.release import TRAINING_FILES, Release
from recsys.training.trained import stored_recipe

logger = logging.getLogger(__name__)


def run(config: Config) -> None:
    root = config.project
    dataset, model = Dataset.load(root / paths.DATA), load_model(root / paths.MODEL)
    notes = {"data": stored_digest(root / paths.DATA), "trained_to": dataset.trained_to}
    with tracked(config, "export") as tracker:
        Release.build(model, ServingData.as_of(dataset, Part.TEST), **notes).save(
            root / paths.SNAPSHOT
        )
        export = root / paths.EXPORT
        export.mkdir(exist_ok=True)
        if config.release.refit:
            from recsys.funnel.negatives import without_own
            from recsys.training.fit import refit

            logger.info("Refitting on every event.")
            dataset = dataset.advanced().advanced()
            notes["trained_to"], recipe = dataset.trained_to, stored_recipe(root / paths.MODEL)
            hard = (
                without_own(load_negatives(root / paths.MINED), dataset) if recipe.mining else None
            )
            with resumable(config, "export", recipe) as checkpoint:
                trained = refit(dataset, root / paths.MODEL, checkpoint, hard)
                trained.save(export)
            model = trained.model
        else:
            for name in TRAINING_FILES:
                shutil.copyfile(root / paths.MODEL / name, export / name)
        Release.build(model, ServingData.as_of(dataset, Part.END), **notes).save(export)
        tracker.log({"release": {"items": len(dataset.items), "users": len(dataset.users)}})
