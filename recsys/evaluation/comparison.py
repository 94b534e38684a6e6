"""What is served, beside the tower alone and every other source alone."""

from collections import defaultdict
from dataclasses import asdict, dataclass, replace
from functools import partial

import numpy as np

from recsys.blend.blend import Blend
from recsys.blend.config import Selection
from recsys.data.dataset import Dataset, Part
from recsys.evaluation.config import EvaluateConfig
from recsys.evaluation.evaluate import Measurement, Metrics, measure, measure_each
from recsys.evaluation.folds import Fold
from recsys.evaluation.intervals import bootstrap
from recsys.evaluation.slices import OVERALL
from recsys.releases.release import Release
from recsys.retrieval.indexes import Index
from recsys.retrieval.retriever import Retriever
from recsys.retrieval.scorers import MODEL
from recsys.retrieval.tuning import overlaps
from recsys.sources.base import TOWER
from recsys.sources.ranking import Ranking

SERVED = "model"
"""The name of what is served, among those of the sources."""
UNRULED = "without_rules"
"""The same before the rules of `params.yaml`, if it has any. Baselines obey none either."""


@dataclass
class Comparison:
    """The whole evaluation of a pipeline run."""

    test: dict[str, Measurement]
    """What is served, the tower, and each baseline."""
    metrics: Metrics
    """In the layout of `reports/metrics.json`."""
    verdict: list[Metrics]
    """For each headline metric, the lead over the strongest baseline, with a paired interval."""


def compare(
    validation: Release,
    snapshot: Release,
    selection: Selection,
    dataset: Dataset,
    config: EvaluateConfig,
) -> Comparison:
    """Measure the release as of validation and the one as of the test."""
    earlier = measure_validation(validation, selection, dataset, config)
    others = {f"without {name}": blend for name, blend in selection.without.items()}
    test = measure_each(partial(_rank, snapshot, others, config), dataset, Part.TEST, config)

    unruled = UNRULED if UNRULED in test else SERVED

    def figures(name: str) -> Metrics:
        parts = {"validation": earlier[name], "test": test[name]}
        overall = {part: found.overall for part, found in parts.items()}
        return overall | {"slices": {part: found.slices for part, found in parts.items()}}

    def lead(other: str, metric: str) -> Metrics:
        ours, theirs = (test[name].hits[OVERALL].by_user(metric) for name in (unruled, other))
        return {"model": ours.mean(), "theirs": theirs.mean()} | asdict(bootstrap(ours - theirs))

    metrics = figures(SERVED) | {TOWER: figures(TOWER), "baselines": {}}
    metrics |= {UNRULED: figures(UNRULED)} if UNRULED in test else {}
    for name, fitted in snapshot.sources.items():
        metrics["baselines"][name] = figures(name) | {"setting": fitted.source.model_dump()}
    metrics["added_by"] = {
        name: {metric: lead(f"without {name}", metric) for metric in config.headline}
        for name in selection.without
    }
    verdict = []
    for metric in config.headline if snapshot.sources else []:
        strongest = max(snapshot.sources, key=lambda name: test[name].overall[metric])
        verdict.append({"baseline": strongest, "metric": metric} | lead(strongest, metric))
    return Comparison({name: test[name] for name in test if name not in others}, metrics, verdict)


def measure_validation(
    release: Release, selection: Selection, dataset: Dataset, config: EvaluateConfig
) -> dict[str, Measurement]:
    """Measure each system. No user is ranked by a blend that was fitted on their own events."""

    def rank(fold: Fold, allowed: np.ndarray) -> dict[str, Ranking]:
        halves = dict(zip(("even half", "odd half"), selection.halves, strict=False))
        found = _rank(release, halves, config, fold, allowed)
        for parity, (name, half) in enumerate(halves.items()):
            rows, lists = np.flatnonzero(fold.users % 2 == parity), found.pop(name)
            found.get(UNRULED, found[SERVED]).put(
                rows, Ranking(lists.items[rows], lists.scores[rows])
            )
            if UNRULED in found:
                queries = release.data.queries(fold.users[rows])
                ruled = replace(release, blend=half)
                found[SERVED].put(rows, Retriever(ruled).rank(queries, config.depth + 1, allowed))
        return found

    return measure_each(rank, dataset, Part.VALIDATION, config)


def through_index(
    snapshot: Release,
    index: Index | None,
    exact: Measurement,
    dataset: Dataset,
    config: EvaluateConfig,
) -> Metrics:
    """Return the test figures through the index, and the share of the exact lists that it finds.

    With no index, serving is by exact search.
    """
    found = (
        exact if index is None else measure(Retriever(snapshot, index), dataset, Part.TEST, config)
    )
    overlap = overlaps(found.ranking.best(config.depth), exact.ranking.best(config.depth))
    return {"overlap": overlap.mean(), **found.overall}


def _rank(
    release: Release,
    others: dict[str, Blend],
    config: EvaluateConfig,
    fold: Fold,
    allowed: np.ndarray,
) -> dict[str, Ranking]:
    """Rank by the release's blend, by some others and by each source, from the same candidates.

    No rule is applied, unless the release has some: then what is served is ranked again under them.
    """
    k, queries = config.depth + 1, release.data.queries(fold.users)
    retriever = Retriever(release.without_rules())
    blends, blocks = ({SERVED: release.blend} if release.blend else {}) | others, defaultdict(list)
    for candidates in retriever.candidates(queries, k, allowed):
        for name, blend in blends.items():
            blocks[name].append(blend.rank(candidates, k))
        for name in (TOWER, *release.sources):
            blocks[name].append(candidates.alone(name, k))
    found = {name: Ranking.stack(rankings) for name, rankings in blocks.items()}
    rows = np.flatnonzero(retriever.scorers.answerers(queries) != MODEL)
    strangers = queries.take(rows)
    found[TOWER].put(rows, retriever.tower_alone().rank(strangers, k, allowed))
    if blends:
        fallbacks = retriever.rank(strangers, k, allowed)
        for name in blends:
            found[name].put(rows, fallbacks)
    found.setdefault(SERVED, found[TOWER])
    if not release.rules.are_empty:
        found[UNRULED], found[SERVED] = found[SERVED], Retriever(release).rank(queries, k, allowed)
    return found
