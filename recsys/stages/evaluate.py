"""Measure the snapshot by exact search and through its index, beside the baselines."""

import logging

from recsys.common import paths
from recsys.common.storage import write_csv, write_json
from recsys.config import Config
from recsys.data.dataset import Dataset, Part
from recsys.evaluation.details import describe
from recsys.evaluation.evaluate import compare, measure
from recsys.evaluation.verdict import as_text
from recsys.project.stage_runs import tracked
from recsys.reporting.keys import log_evaluation
from recsys.retrieval.indexes import open_index
from recsys.retrieval.retriever import Retriever
from recsys.retrieval.tuning import overlaps

logger = logging.getLogger(__name__)


def run(config: Config) -> None:
    root = config.project
    dataset, snapshot = Dataset.load(root / paths.DATA), Retriever.load(root / paths.SNAPSHOT)
    comparison = compare(snapshot, dataset, config.evaluate)
    index = open_index(root / paths.INDEXES / paths.SNAPSHOT.name, snapshot.release.item_vectors)
    indexed = measure(Retriever(snapshot.release, index), dataset, Part.TEST, config.evaluate)
    depth = config.evaluate.depth
    overlap = overlaps(indexed.ranking.best(depth), comparison.test.ranking.best(depth)).mean()
    metrics = comparison.metrics | {"index": {"overlap": overlap, **indexed.overall}}
    details = describe(comparison, dataset, config.evaluate)
    write_json(root / paths.METRICS, metrics)
    write_json(root / paths.DETAILS, details)
    write_csv(root / paths.RECALL_AT_K, details["recall_at_k"])
    logger.info(as_text(metrics, comparison.verdict, dataset.traits.simulated))
    with tracked(config, "evaluate") as tracker:
        log_evaluation(tracker, metrics, details, config.tracking.share_users)
