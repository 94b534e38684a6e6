"""Write the evaluation snapshot, which knows only the past, and the release to be served."""

import logging
import shutil

from recsys import layout
from recsys.config import Config
from recsys.data.dataset import Dataset, Part, stored_digest
from recsys.funnel.files import load_negatives
from recsys.models.files import load_model
from recsys.retrieval.release import Knowledge, Release
from recsys.retrieval.versions import TRAINING_FILES
from recsys.stages import tracked
from recsys.stages.resumable import resumable
from recsys.training.trained import stored_recipe

logger = logging.getLogger(__name__)


def run(config: Config) -> None:
    root = config.project
    dataset, model = Dataset.load(root / layout.DATA), load_model(root / layout.MODEL)
    notes = {"data": stored_digest(root / layout.DATA), "trained_to": dataset.trained_to}
    with tracked(config, "export") as tracker:
        Release.build(model, Knowledge.before(dataset, Part.TEST), **notes).save(
            root / layout.SNAPSHOT
        )
        export = root / layout.EXPORT
        export.mkdir(exist_ok=True)
        if config.release.refit:
            from recsys.funnel.negatives import without_own
            from recsys.training.fit import refit

            logger.info("Refitting on every event.")
            dataset = dataset.all_for_training()
            notes["trained_to"], recipe = dataset.trained_to, stored_recipe(root / layout.MODEL)
            hard = (
                without_own(load_negatives(root / layout.MINED), dataset) if recipe.mining else None
            )
            with resumable(config, "export", recipe) as checkpoint:
                trained = refit(dataset, root / layout.MODEL, checkpoint, hard)
                trained.save(export)
            model = trained.model
        else:
            for name in TRAINING_FILES:
                shutil.copyfile(root / layout.MODEL / name, export / name)
        Release.build(model, Knowledge.before(dataset, Part.END), **notes).save(export)
        tracker.log({"release": {"items": len(dataset.items), "users": len(dataset.users)}})
