"""Read the tables, split them and fit the feature transforms."""

import logging

from recsys import layout
from recsys.config import Config
from recsys.data.prepare import prepare
from recsys.stages import tracked
from recsys.storage import write_json

logger = logging.getLogger(__name__)


def run(config: Config) -> None:
    prepared = prepare(config.data, config.split, config.project)
    report = prepared.report
    prepared.dataset.save(config.project / layout.DATA)
    write_json(config.project / layout.DATA_REPORT, report)
    summary = "Kept {rows_kept:,} of {rows_read:,} rows: {users:,} users and {items:,} items."
    logger.info(summary.format(**report) + " (Simulated data.)" * report["simulated"])
    for reason, count in report["dropped"].items():
        logger.info("  dropped %s: %s", f"{count:,}", reason)
    with tracked(config, "prepare") as tracker:
        tracker.log({"data": report})
