"""Write the report for people."""

import csv
import logging

from recsys.common import paths
from recsys.common.storage import read_json
from recsys.config import Config
from recsys.project.stage_runs import tracked
from recsys.reporting.pages import run_report

logger = logging.getLogger(__name__)


def run(config: Config) -> None:
    root = config.project
    with (root / paths.CURVES).open(encoding="utf-8") as file:
        curves = [{key: float(cell) for key, cell in row.items()} for row in csv.DictReader(file)]
    page = run_report(
        data=read_json(root / paths.DATA_REPORT),
        metrics=read_json(root / paths.METRICS),
        details=read_json(root / paths.DETAILS),
        training=read_json(root / paths.MODEL / "training.json"),
        index=read_json(root / paths.INDEXES / paths.SNAPSHOT.name / "index.json"),
        curves=curves,
    )
    (root / paths.REPORT).write_text(page, encoding="utf-8")
    logger.info("Wrote %s", paths.REPORT)
    with tracked(config, "report") as tracker:
        tracker.log({"report": {"bytes": len(page.encode())}})
