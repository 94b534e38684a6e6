"""Write the report for people."""

import csv
import logging

from recsys import layout
from recsys.config import Config
from recsys.experiments.report import run_report
from recsys.stages import tracked
from recsys.storage import read_json

logger = logging.getLogger(__name__)


def run(config: Config) -> None:
    root = config.project
    with (root / layout.CURVES).open(encoding="utf-8") as file:
        curves = [{key: float(cell) for key, cell in row.items()} for row in csv.DictReader(file)]
    page = run_report(
        data=read_json(root / layout.DATA_REPORT),
        metrics=read_json(root / layout.METRICS),
        details=read_json(root / layout.DETAILS),
        training=read_json(root / layout.MODEL / "training.json"),
        index=read_json(root / layout.INDEXES / layout.SNAPSHOT.name / "index.json"),
        curves=curves,
    )
    (root / layout.REPORT).write_text(page, encoding="utf-8")
    logger.info("Wrote %s", layout.REPORT)
    with tracked(config, "report") as tracker:
        tracker.log({"report": {"bytes": len(page.encode())}})
