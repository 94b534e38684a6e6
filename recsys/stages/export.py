"""Write the releases that are validated, tested and served."""

from recsys.common import paths
from recsys.common.digests import json_digest
from recsys.config import Config
from recsys.data.dataset import Dataset, stored_digest
from recsys.funnel.files import load_negatives
from recsys.project.stage_runs import job_digest, resumable, tracked
from recsys.training.assembly import Assembly
from recsys.training.trained import Trained


def run(config: Config) -> None:
    root = config.project
    dataset, trained = Dataset.load(root / paths.DATA), Trained.load(root / paths.MODEL)
    hard = load_negatives(root / paths.MINED) if trained.recipe.mining else None
    stored = root / paths.MODEL if trained.recipe.train.shard else None
    job = json_digest([job_digest(config, trained.recipe), config.plan.release.dump()])
    with tracked(config, "export") as tracker, resumable(config, "export", job) as checkpoints:
        assembly = Assembly(dataset, trained, config.plan, hard, checkpoints, stored=stored)
        folders = root / paths.VALIDATION, root / paths.SNAPSHOT, root / paths.EXPORT
        assembly.save(*folders, stored_digest(root / paths.DATA))
        tracker.log({"release": {"items": len(dataset.items), "users": len(dataset.users)}})
