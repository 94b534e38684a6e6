"""Names for single figures, such as `ndcg@10`, `tail/recall@50` or `coverage@50`."""

from collections.abc import Iterable
from typing import Annotated

from pydantic import AfterValidator

from recsys.blend.config import BlendConfig
from recsys.common.errors import DataError
from recsys.config import Config
from recsys.data.dataset import Part
from recsys.evaluation.comparison import SERVED, measure_validation
from recsys.evaluation.config import EvaluateConfig
from recsys.evaluation.evaluate import Measurement, measure
from recsys.evaluation.metrics import RANKING_METRICS, check_metric
from recsys.evaluation.slices import SLICES
from recsys.retrieval.retriever import Retriever
from recsys.training.assembly import Assembly
from recsys.training.config import Plan

_KINDS = [*RANKING_METRICS, "coverage", "novelty", "gini"]
_KINDS += [f"{name}/{metric}" for name in SLICES for metric in RANKING_METRICS]


Measure = Annotated[str, AfterValidator(lambda name: check_metric(name, _KINDS, "measure"))]


def evaluation_for(config: Config, measures: Iterable[str]) -> EvaluateConfig:
    """The project's settings, at just the depths that these measures need."""
    return config.evaluate.model_copy(
        update={"ks": sorted({int(m.split("@")[1]) for m in measures})}
    )


def figure(measurement: Measurement, name: str) -> float:
    """Return one named figure of a measurement."""
    subset, _, metric = name.rpartition("/")
    if subset and subset not in measurement.slices:
        raise DataError(f"{name} cannot be measured: the slice '{subset}' has no target.")
    return float((measurement.slices[subset] if subset else measurement.overall)[metric])


def sign(name: str) -> int:
    """1 if more is better, else -1."""
    return -1 if name.startswith("gini") else 1


def plan_for(config: Config, keys: Iterable[str]) -> Plan:
    """Return the project's plan if an experiment varies it, and else the tower alone."""
    if any(key.split(".")[0] in ("sources", "blend", "rules") for key in keys):
        return config.plan
    return Plan({}, frozenset(), BlendConfig(), config.plan.release)


def measure_plan(assembly: Assembly, part: Part, config: EvaluateConfig) -> Measurement:
    """Measure what would be served as `part` begins, as the pipeline does."""
    if part is Part.TEST:
        return measure(Retriever(assembly.snapshot), assembly.dataset, part, config)
    return measure_validation(assembly.validation, assembly.selection, assembly.dataset, config)[
        SERVED
    ]
