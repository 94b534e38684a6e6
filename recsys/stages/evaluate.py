"""Measure the snapshot by exact search and through its index, beside the baselines."""

import logging

from recsys import layout
from recsys.config import Config
from recsys.data.dataset import Dataset, Part
from recsys.evaluation.details import describe
from recsys.evaluation.evaluate import compare, measure
from recsys.evaluation.verdict import as_text
from recsys.experiments.keys import log_evaluation
from recsys.retrieval.indexes import open_index
from recsys.retrieval.retriever import Retriever
from recsys.retrieval.tuning import overlaps
from recsys.stages import tracked
from recsys.storage import write_csv, write_json

logger = logging.getLogger(__name__)


def run(config: Config) -> None:
    root = config.project
    dataset, snapshot = Dataset.load(root / layout.DATA), Retriever.load(root / layout.SNAPSHOT)
    comparison = compare(snapshot, dataset, config.evaluate)
    index = open_index(root / layout.INDEXES / layout.SNAPSHOT.name, snapshot.release.item_vectors)
    indexed = measure(Retriever(snapshot.release, index), dataset, Part.TEST, config.evaluate)
    depth = config.evaluate.depth
    overlap = overlaps(indexed.ranking.best(depth), comparison.test.ranking.best(depth)).mean()
    metrics = comparison.metrics | {"index": {"overlap": overlap, **indexed.overall}}
    details = describe(comparison, dataset, config.evaluate)
    write_json(root / layout.METRICS, metrics)
    write_json(root / layout.DETAILS, details)
    write_csv(root / layout.RECALL_AT_K, details["recall_at_k"])
    logger.info(as_text(metrics, comparison.verdict, dataset.traits.simulated))
    with tracked(config, "evaluate") as tracker:
        log_evaluation(tracker, metrics, details, config.tracking.share_users)
