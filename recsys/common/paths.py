"""Where a project keeps things, relative to its root. `dvc.yaml` names the same paths."""

from pathlib import Path

STAMPS = Path("artifacts/stamps")
MINING = STAMPS / "mining.json"
"""`Recipe.mining`, so that the mining stages rerun for those params alone."""
CHECKED = Path("artifacts/checked.json")
"""The stamps of the last check, and a digest of what they rest on."""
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
VALIDATION = Path("artifacts/validation")
"""The release that knows only the training events."""
SELECTION = "selection.json"
"""In that folder: what validation says about blending."""
SNAPSHOT = Path("artifacts/snapshot")
"""The release that knows only what came before the test."""
EXPORT = Path("artifacts/export")
"""The release that knows every event, before it gets its index and is published."""
WEIGHTS = "model.safetensors"
USER_TOWER, REPEAT_BOOST = "user_tower.onnx", "repeat_boost.onnx"
"""In a portable release."""
INDEXES = Path("artifacts/index")
DETAILS = Path("artifacts/details.json")
TESTED = Path("artifacts/tested")
"""The test's lists, by which the gate compares releases."""
PUBLISHED = Path("artifacts/published.json")

REPORTS = Path("reports")
DATA_REPORT = REPORTS / "data.json"
METRICS = REPORTS / "metrics.json"
SUMMARY = REPORTS / "summary.json"
GATE = REPORTS / "gate.json"
CURVES = REPORTS / "curves.csv"
RECALL_AT_K = REPORTS / "recall_at_k.csv"
REPORT = REPORTS / "report.html"

BACKTEST = REPORTS / "backtest"

STORE = Path("releases")
STUDIES = Path("studies")


# A wheel holds a copy of the checkout's own files. An editable install uses them where they are.
_PACKAGED = Path(__file__).parents[1] / "project" / "template"
TEMPLATE = _PACKAGED if _PACKAGED.is_dir() else Path(__file__).parents[2]
"""The files that a new project starts with."""
