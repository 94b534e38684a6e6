"""Read the tables, split them and fit the feature transforms."""

import logging
from typing import Any

from recsys.common import paths
from recsys.common.storage import write_json
from recsys.config import Config
from recsys.data.prepare import prepare
from recsys.project.stage_runs import tracked

logger = logging.getLogger(__name__)


def run(config: Config) -> None:
    prepared = prepare(config.data, config.split, config.project)
    report: dict[str, Any] = prepared.report | config.data.outline()
    prepared.dataset.save(config.project / paths.DATA)
    write_json(config.project / paths.DATA_REPORT, report)
    summary = "Kept {rows_kept:,} of {rows_read:,} rows: {users:,} users and {items:,} items."
    logger.info(summary.format(**report) + " (Simulated data.)" * report["simulated"])
    for reason, count in report["dropped"].items():
        logger.info("  dropped %s: %s", f"{count:,}", reason)
    with tracked(config, "prepare") as tracker:
        tracker.log({"data": report})
