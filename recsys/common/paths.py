"""Where a project keeps things, relative to its root. `dvc.yaml` names the same paths."""

from pathlib import Path

STAMPS = Path("artifacts/stamps")
MINING = STAMPS / "mining.json"
"""`Recipe.mining`, so that the mining stages rerun for those params alone."""
DATA = Path("artifacts/data")
PREPARED = Path("artifacts/prepared")
"""Datasets and hard negatives that sweeps and ablations prepared for themselves."""
TRAINED = Path("artifacts/trained")
"""Models that ablations trained."""
RANKER = Path("artifacts/ranker")
RANKER_NOTES = "ranker.json"
MINED = Path("artifacts/mined")
CHECKPOINTS = Path("artifacts/checkpoints")
MODEL = Path("artifacts/model")
SNAPSHOT = Path("artifacts/snapshot")
"""The release that knows only what came before the test."""
EXPORT = Path("artifacts/export")
"""The release that knows every event, before it gets its index and is published."""
INDEXES = Path("artifacts/index")
DETAILS = Path("artifacts/details.json")
PUBLISHED = Path("artifacts/published.json")

REPORTS = Path("reports")
DATA_REPORT = REPORTS / "data.json"
METRICS = REPORTS / "metrics.json"
CURVES = REPORTS / "curves.csv"
RECALL_AT_K = REPORTS / "recall_at_k.csv"
REPORT = REPORTS / "report.html"

STORE = Path("releases")
STUDIES = Path("studies")
