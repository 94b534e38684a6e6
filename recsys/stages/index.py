"""Build an index for the snapshot and for the release, tuned on validation queries."""

from dataclasses import asdict

from recsys.common import paths
from recsys.config import Config
from recsys.data.dataset import Dataset, Part
from recsys.data.serving_data import ServingData
from recsys.evaluation.folds import Fold
from recsys.project.stage_runs import tracked
from recsys.releases.files import load_release
from recsys.retrieval.tuning import TUNING_QUERIES, write_index


def run(config: Config) -> None:
    root = config.project
    dataset = Dataset.load(root / paths.DATA)
    users = Fold.build(dataset, Part.VALIDATION, TUNING_QUERIES).users
    queries = ServingData.as_of(dataset, Part.VALIDATION).queries(users)
    with tracked(config, "index") as tracker:
        for path in (paths.SNAPSHOT, paths.EXPORT):
            folder = root / paths.INDEXES / path.name
            trials = write_index(config.index, load_release(root / path), folder, queries)
        for trial in trials:
            tracker.log({"tuning": asdict(trial)})
