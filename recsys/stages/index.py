"""Build an index for the snapshot and for the release, tuned on validation queries."""

import logging
from dataclasses import asdict

from recsys import layout
from recsys.config import Config
from recsys.data.dataset import Dataset, Part
from recsys.evaluation.task import Task
from recsys.retrieval.indexes import save_index
from recsys.retrieval.release import Knowledge, Release
from recsys.retrieval.tuning import TUNING_QUERIES, tune
from recsys.stages import tracked

logger = logging.getLogger(__name__)


def run(config: Config) -> None:
    root = config.project
    dataset = Dataset.load(root / layout.DATA)
    settings = config.index.suited_to(len(dataset.items))
    users = Task.build(dataset, Part.VALIDATION, TUNING_QUERIES).users
    queries = Knowledge.before(dataset, Part.VALIDATION).queries(users)
    with tracked(config, "index") as tracker:
        built = None
        for source in (layout.SNAPSHOT, layout.EXPORT):
            release = Release.load(root / source)
            if built is None or not (built.item_vectors == release.item_vectors).all():
                index, built = settings.build(release.item_vectors), release
            trials = tune(settings, index, release, queries)
            tuning = [{"effort": trial.effort, "overlap": trial.overlap} for trial in trials]
            save_index(settings, index, root / layout.INDEXES / source.name, tuning=tuning)
        for trial in trials:
            tracker.log({"tuning": asdict(trial)})
    kind, last = type(settings).__name__, trials[-1]
    logger.info(
        "%s index: overlap %.3f with exact search at effort %d.", kind, last.overlap, last.effort
    )
