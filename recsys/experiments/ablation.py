"""Ablations: declared variants against a base, over several seeds, with paired intervals."""

from itertools import chain, product
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from recsys.common import paths
from recsys.common.errors import ConfigError
from recsys.common.settings import Count, Settings
from recsys.common.storage import write_csv
from recsys.config import Config, group_file, read_yaml
from recsys.data.dataset import Part
from recsys.evaluation.intervals import bootstrap
from recsys.evaluation.metrics import RankingMetric
from recsys.evaluation.slices import OVERALL, SLICES
from recsys.experiments.datasets import Datasets
from recsys.experiments.runs import Run, stored_run
from recsys.reporting.charts import intervals
from recsys.reporting.pages import render

Row = dict[str, Any]


class Ablation(Settings):
    """A file of `configs/ablation`."""

    question: str = ""
    """What the ablation asks. It heads the report."""
    base: dict[str, Any] = {}
    """Params, by dotted key, that are set for the base and every variant."""
    variants: Annotated[dict[str, dict[str, Any]], Field(min_length=1)]
    """For each name, the params that differ from the base."""
    seeds: Count = 3
    """Runs of each, from the project's seed upwards."""
    metrics: Annotated[list[RankingMetric], Field(min_length=1)] = ["ndcg@10", "recall@50"]
    """Each is compared overall and by slice."""
    slices: list[Literal[SLICES]] = []  # type: ignore[valid-type]
    """Those that the variants aim at. The command prints them beside the overall change."""
    part: Literal["validation", "test"] = "validation"
    """Use `test` only to report on choices that are already made."""

    @classmethod
    def load(cls, project: Path, name: str) -> Ablation:
        return cls.parse(read_yaml(group_file(project, "ablation", name)) or {}, f"ablation {name}")


def ablate(config: Config, ablation: Ablation, name: str) -> list[Row]:
    """One row for each variant, metric and slice."""
    base = config.override(ablation.base).check()
    variants = {key: base.override(values).check() for key, values in ablation.variants.items()}
    datasets, part = Datasets(), Part[ablation.part.upper()]

    def runs(label: str, chosen: Config) -> list[Run]:
        seeds = range(chosen.recipe.seed, chosen.recipe.seed + ablation.seeds)
        return [
            stored_run(
                *(chosen.override({"seed": seed}), datasets, ablation.metrics, part),
                group=f"ablation-{name}",
                name=f"{label}, seed {seed}",
                varied=chain(ablation.base, *ablation.variants.values()),
            )
            for seed in seeds
        ]

    for label, variant in variants.items():
        if (
            datasets.get(variant).dataset.traits.cutoffs
            != datasets.get(base).dataset.traits.cutoffs
        ):
            raise ConfigError(
                f"The variant '{label}' is measured on another period than the base, so the two "
                "cannot be paired. Give split.validation and split.test as dates in the base."
            )
    base_runs = runs("base", base)
    return [
        {"variant": label} | row
        for label, variant in variants.items()
        for row in _differences(base_runs, runs(label, variant), ablation.metrics)
    ]


def _differences(base: list[Run], variant: list[Run], metrics: list[str]) -> list[Row]:
    """Paired by seed and by user. If the data differs, only the users of both count."""
    _, in_base, in_variant = np.intersect1d(base[0].users, variant[0].users, return_indices=True)
    cost = sum(run.seconds for run in variant) / sum(run.seconds for run in base)
    rows = []
    for metric, name in product(metrics, (OVERALL, *SLICES)):
        key = f"{name}/{metric}"
        if key not in base[0].by_user or key not in variant[0].by_user:
            continue
        before = np.array([run.by_user[key][in_base] for run in base])
        after = np.array([run.by_user[key][in_variant] for run in variant])
        paired = ~np.isnan(before[0] + after[0])
        if paired.any():
            before, after = before[:, paired], after[:, paired]
            change = bootstrap(after - before)
            effect = "better" if change.low > 0 else "worse" if change.high < 0 else "unclear"
            rows.append(
                {"metric": metric, "slice": name, "users": int(paired.sum())}
                | {"base": float(before.mean()), "value": float(after.mean())}
                | {"seed_sd": float(after.mean(axis=1).std(ddof=1)) if len(after) > 1 else None}
                | {"change": change.mean, "low": change.low, "high": change.high}
                | {"effect": effect, "time_ratio": cost}
            )
    return rows


def write_ablation(config: Config, ablation: Ablation, name: str, rows: list[Row]) -> Path:
    """Write the table, the plots and the page, and return their folder."""
    folder = config.project / paths.REPORTS / "ablations" / name
    write_csv(folder / "table.csv", rows)
    charts = []
    for metric in ablation.metrics:
        own = [row | {"mean": row["change"]} for row in rows if row["metric"] == metric]
        charts.append(intervals(own, "slice", "variant", f"change in {metric} from the base"))
        (folder / f"{metric.replace('@', '_at_')}.svg").write_text(charts[-1].svg, encoding="utf-8")
    simulated = config.override(ablation.base).data.simulate is not None
    page = render(
        "ablation.html", name=name, ablation=ablation, rows=rows, charts=charts, simulated=simulated
    )
    (folder / "report.html").write_text(page, encoding="utf-8")
    return folder
