"""From trained towers to the releases that are validated, tested and served.

Each of the three knows everything up to its own cutoff. Its blend is fitted on periods that came
after the cutoffs of the releases that proposed their candidates.
"""

import logging
import shutil
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from recsys.blend.config import Learned, Selection
from recsys.blend.examples import Examples
from recsys.common.logs import quiet
from recsys.common.paths import SELECTION
from recsys.common.storage import write_json
from recsys.data.dataset import Dataset, Part
from recsys.data.ragged import find_pairs
from recsys.data.serving_data import ServingData
from recsys.evaluation.folds import Fold
from recsys.releases.release import Release
from recsys.retrieval.retriever import Retriever
from recsys.sources.base import fitted
from recsys.training.config import Plan
from recsys.training.hardware import set_up_cpu
from recsys.training.refit import refit
from recsys.training.source_tuning import tuned_sources
from recsys.training.trained import Trained

logger = logging.getLogger(__name__)
MANY_EVENTS = 5_000_000
"""Past this, `blend.cutoffs: auto` is 1, as each cutoff fits every source again."""


@dataclass
class Assembly:
    """Builds each release when it is first asked for."""

    dataset: Dataset
    trained: Trained
    plan: Plan
    hard: np.ndarray | None = None
    checkpoints: Path | None = None
    """A folder from which killed refits resume."""
    explains: bool = True
    """Whether the selection also has the blend without each source."""

    @cached_property
    def validation(self) -> Release:
        """The selected weights, with the sources as of validation."""
        return replace(self._unblended, blend=self.selection.blend)

    @cached_property
    def selection(self) -> Selection:
        if not isinstance(self.plan.blend, Learned) or not self._examples:
            return Selection()
        return self.plan.blend.select(Examples.join(self._examples), self.explains)

    @cached_property
    def snapshot(self) -> Release:
        """What would have been served as the test began."""
        data = ServingData.as_of(self.dataset, Part.TEST)
        if self._is_refitted_for_test:
            data = ServingData.as_of(self._later, Part.VALIDATION)
        return replace(self._release(self._tested, data), blend=self.selection.blend)

    @cached_property
    def served(self) -> Release:
        """What knows every event."""
        dataset = self._whole if self.plan.release.refit else self.dataset
        data, blend = ServingData.as_of(dataset, Part.END), self.selection.blend
        if blend is None:
            return Release.build(self.final.model, data)
        if isinstance(self.plan.blend, Learned) and blend.weights:
            sees_validation = self.dataset.traits.test_sees_validation
            later = self._examples_of(self.snapshot, self._later) if sees_validation else []
            examples = Examples.join([*self._examples, *later])
            blend = self.plan.blend.learn(examples, self.selection.anchor).blend()
        return replace(self._release(self.final, data), blend=blend)

    @cached_property
    def final(self) -> Trained:
        """The weights that are served."""
        if not self.plan.release.refit:
            return self.trained
        seen = self._later if self._is_refitted_for_test else self.dataset
        return self._refit(self._tested, seen, self._whole, "end")

    def save(self, validation: Path, snapshot: Path, served: Path, digest: str) -> None:
        """Write the three releases. `digest` is that of the dataset."""
        for folder in (validation, snapshot, served):
            # A file of a source that is now off would be taken for part of the release.
            shutil.rmtree(folder, ignore_errors=True)
        write_json(validation / SELECTION, self.selection.model_dump())
        self.final.save(served)
        tested = self._later if self._is_refitted_for_test else self.dataset
        for release, folder, seen in [
            (self.validation, validation, self.dataset),
            (self.snapshot, snapshot, tested),
            (self.served, served, self._whole if self.plan.release.refit else self.dataset),
        ]:
            replace(release, notes={"data": digest, "trained_to": seen.trained_to}).save(folder)

    @cached_property
    def _later(self) -> Dataset:
        return self.dataset.advanced()

    @cached_property
    def _whole(self) -> Dataset:
        return self._later.advanced()

    @property
    def _is_refitted_for_test(self) -> bool:
        return self.plan.release.refit and self.dataset.traits.test_sees_validation

    @cached_property
    def _tested(self) -> Trained:
        if not self._is_refitted_for_test:
            return self.trained
        return self._refit(self.trained, self.dataset, self._later, "test")

    def _refit(self, earlier: Trained, seen: Dataset, dataset: Dataset, name: str) -> Trained:
        logger.info("Training on the events up to the %s.", name)
        checkpoint = self.checkpoints and self.checkpoints / f"{name}.safetensors"
        first_new = seen.bounds[:, Part.VALIDATION]
        with quiet("recsys.training.callbacks"):
            return refit(earlier, first_new, dataset, self.plan.release, self.hard, checkpoint)

    @cached_property
    def _unblended(self) -> Release:
        set_up_cpu(self.trained.recipe.train)
        data, plan = ServingData.as_of(self.dataset, Part.VALIDATION), self.plan
        chosen = {n: s for n, s in plan.sources.items() if n not in plan.optional or s.suits(data)}
        logger.info("Fitting the sources: %s.", ", ".join(["tower", *chosen]))
        sources = tuned_sources(chosen, self.dataset, data)
        return replace(Release.build(self.trained.model, data), sources=sources)

    def _release(self, trained: Trained, data: ServingData) -> Release:
        sources = {name: tuned.source for name, tuned in self._unblended.sources.items()}
        return replace(Release.build(trained.model, data), sources=fitted(sources, data))

    @cached_property
    def _examples(self) -> list[Examples]:
        return self._examples_of(self._unblended, self.dataset) if self._unblended.sources else []

    def _examples_of(self, release: Release, dataset: Dataset) -> list[Examples]:
        """Examples from the dataset's validation part, which the release has not seen.

        Later cutoffs in the part show the blend how other moments differ, and keep the weights.
        """
        config = self.plan.blend
        assert isinstance(config, Learned)
        cutoffs = config.fill(cutoffs=3 if len(dataset.weights) < MANY_EVENTS else 1).cutoffs
        examples, rng = [], np.random.default_rng(self.trained.recipe.seed)
        # Ids that the weights were not trained on have no embedding.
        entities: dict[str, Any] = {"users": release.data.users, "items": release.data.items}
        moments = {dataset.traits.cutoffs: dataset}
        for step in range(1, cutoffs if dataset.traits.cutoffs else 1):
            later = dataset.later_by(step / cutoffs)
            moments.setdefault(later.traits.cutoffs, later)
        for moment in moments.values():
            if moment is not dataset:
                data = replace(ServingData.as_of(moment, Part.VALIDATION), **entities)
                release = self._release(replace(self.trained, model=release.model), data)
            examples += _examples(rng, Retriever(release), moment, config.users)
        return examples


def _examples(
    rng: np.random.Generator, retriever: Retriever, dataset: Dataset, users: int
) -> list[Examples]:
    """The examples of a sample of the users whom the blend would answer."""
    fold, data = Fold.build(dataset, Part.VALIDATION, 10 * users), retriever.data
    asked = np.flatnonzero(retriever.answerers(data.queries(fold.users)) == "model")
    if not len(asked):
        return []
    fold, examples, start = fold.take(np.sort(rng.permutation(asked)[:users])), [], 0
    for candidates in retriever.candidates(data.queries(fold.users), 1, data.available):
        block = fold.take(start + np.arange(len(candidates.items)))
        is_target = (
            find_pairs(block.target_queries << 32 | block.target_items, candidates.items) >= 0
        )
        targets, start = np.bincount(block.target_queries), start + len(block.users)
        examples.append(Examples.sample(rng, candidates, block.users, is_target, targets))
    return examples
