"""Names for single figures, such as `ndcg@10`, `tail/recall@50` or `coverage@50`."""

from collections.abc import Iterable
from typing import Annotated

from pydantic import AfterValidator

from recsys.common.errors import DataError
from recsys.config import Config
from recsys.evaluation.config import EvaluateConfig
from recsys.evaluation.evaluate import Measurement
from recsys.evaluation.metrics import RANKING_METRICS, check_metric
from recsys.evaluation.slices import SLICES

_KINDS = [*RANKING_METRICS, "coverage", "novelty", "gini"]
_KINDS += [f"{name}/{metric}" for name in SLICES for metric in RANKING_METRICS]


Measure = Annotated[str, AfterValidator(lambda name: check_metric(name, _KINDS, "measure"))]


def evaluation_for(config: Config, measures: Iterable[str]) -> EvaluateConfig:
    """The project's settings, at just the depths that these measures need."""
    return config.evaluate.model_copy(
        update={"ks": sorted({int(m.split("@")[1]) for m in measures})}
    )


def figure(measurement: Measurement, measure: str) -> float:
    """Return one named figure of a measurement."""
    name, _, metric = measure.rpartition("/")
    if name and name not in measurement.slices:
        raise DataError(f"{measure} cannot be measured: the slice '{name}' has no target.")
    return float((measurement.slices[name] if name else measurement.overall)[metric])


def sign(measure: str) -> int:
    """1 if more is better, else -1."""
    return -1 if measure.startswith("gini") else 1
