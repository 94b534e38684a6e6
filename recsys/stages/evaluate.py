"""Measure what would be served, beside the tower alone and every other source alone."""

import logging

from recsys.blend.config import Selection
from recsys.common import paths
from recsys.common.storage import read_json, save_tree, write_csv, write_json
from recsys.config import Config
from recsys.data.dataset import Dataset
from recsys.evaluation.comparison import SERVED, UNRULED, compare, through_index
from recsys.evaluation.details import describe
from recsys.evaluation.pairing import record_of
from recsys.evaluation.verdict import as_text, summary
from recsys.project.stage_runs import tracked
from recsys.releases.files import load_release
from recsys.reporting.keys import log_evaluation
from recsys.retrieval.indexes import serving_index

logger = logging.getLogger(__name__)


def run(config: Config) -> None:
    root, settings = config.project, config.evaluate
    dataset = Dataset.load(root / paths.DATA)
    validation, snapshot = (
        load_release(root / path) for path in (paths.VALIDATION, paths.SNAPSHOT)
    )
    selection = Selection.model_validate(read_json(root / paths.VALIDATION / paths.SELECTION))
    comparison = compare(validation, snapshot, selection, dataset, settings)
    index = serving_index(root / paths.INDEXES / paths.SNAPSHOT.name, snapshot.item_vectors)
    indexed = through_index(snapshot, index, comparison.test[SERVED], dataset, settings)
    metrics, details = (
        comparison.metrics | {"index": indexed},
        describe(comparison, dataset, settings),
    )
    begins = dataset.traits.cutoffs[1] if dataset.traits.cutoffs else None
    unruled = comparison.test.get(UNRULED, comparison.test[SERVED])
    save_tree(record_of(unruled, settings.depth, begins), root / paths.TESTED, "tested")
    write_json(root / paths.METRICS, metrics)
    write_json(root / paths.SUMMARY, summary(metrics, settings.headline))
    write_json(root / paths.DETAILS, details)
    write_csv(root / paths.RECALL_AT_K, details["recall_at_k"])
    logger.info(as_text(metrics, comparison.verdict, dataset.traits.simulated))
    with tracked(config, "evaluate") as tracker:
        log_evaluation(tracker, metrics, details, config.tracking.share_users)
