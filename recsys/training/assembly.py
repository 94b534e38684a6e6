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

from recsys.blend.blend import Blend
from recsys.blend.config import Learned, Selection
from recsys.blend.examples import Examples
from recsys.common.paths import SELECTION
from recsys.common.storage import write_json
from recsys.data.dataset import Dataset, Part
from recsys.data.serving_data import ServingData
from recsys.releases.release import Release
from recsys.retrieval.retriever import Retriever
from recsys.sources.base import fitted
from recsys.training.blend_examples import basket_blend, user_examples
from recsys.training.config import Plan
from recsys.training.hardware import set_up_cpu
from recsys.training.refit import Refits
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
    stored: Path | None = None
    """A folder that holds the refits, if they were trained on shards."""

    @cached_property
    def validation(self) -> Release:
        """The selected weights, with the sources as of validation."""
        return self._finished(self._unblended, self.selection.blend)

    @cached_property
    def selection(self) -> Selection:
        if not isinstance(self.plan.blend, Learned) or not self._examples:
            return Selection()
        return self.plan.blend.select(Examples.join(self._examples), self.explains)

    @cached_property
    def snapshot(self) -> Release:
        """What would have been served as the test began."""
        dataset = self.refits.tested_dataset
        data = ServingData.as_of(dataset, Part.TEST if dataset is self.dataset else Part.VALIDATION)
        return self._finished(self._release(self.refits.tested, data), self.selection.blend)

    @cached_property
    def served(self) -> Release:
        """What knows every event."""
        data, blend = ServingData.as_of(self.refits.served_dataset, Part.END), self.selection.blend
        if isinstance(self.plan.blend, Learned) and blend and blend.weights:
            sees_validation = self.dataset.traits.test_sees_validation
            later = self._examples_of(self.snapshot, self.refits.later) if sees_validation else []
            examples = Examples.join([*self._examples, *later])
            blend = self.plan.blend.learn(examples, self.selection.anchor).blend()
        has_sources = blend or self._basket_blend
        release = (
            self._release(self.refits.served, data)
            if has_sources
            else Release.build(self.refits.served.model, data)
        )
        return replace(self._finished(release, blend), is_portable=self.plan.release.portable)

    def save(self, validation: Path, snapshot: Path, served: Path, digest: str) -> None:
        """Write the three releases. `digest` is that of the dataset."""
        for folder in (validation, snapshot, served):
            # A file of a source that is now off would be taken for part of the release.
            shutil.rmtree(folder, ignore_errors=True)
        write_json(validation / SELECTION, self.selection.model_dump())
        self.refits.served.save(served)
        for release, folder, seen in [
            (self.validation, validation, self.dataset),
            (self.snapshot, snapshot, self.refits.tested_dataset),
            (self.served, served, self.refits.served_dataset),
        ]:
            replace(release, notes={"data": digest, "trained_to": seen.trained_to}).save(folder)

    @cached_property
    def refits(self) -> Refits:
        given = self.dataset, self.trained, self.plan.release, self.hard
        return Refits(*given, self.checkpoints, self.stored)

    @cached_property
    def _unblended(self) -> Release:
        set_up_cpu(self.trained.recipe.train)
        data, plan = ServingData.as_of(self.dataset, Part.VALIDATION), self.plan
        chosen = {n: s for n, s in plan.sources.items() if n not in plan.optional or s.suits(data)}
        logger.info("Fitting the sources: %s.", ", ".join(["tower", *chosen]))
        sources = tuned_sources(chosen, self.dataset, data)
        return replace(Release.build(self.trained.model, data), sources=sources)

    def _finished(self, release: Release, blend: Blend | None) -> Release:
        return replace(release, blend=blend, basket_blend=self._basket_blend, rules=self.plan.rules)

    @cached_property
    def _basket_blend(self) -> Blend | None:
        config, release = self.plan.blend, self._unblended
        if not (isinstance(config, Learned) and release.sources):
            return None
        rng = np.random.default_rng(self.trained.recipe.seed)
        return basket_blend(rng, Retriever(release), self.dataset, config)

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
            examples += user_examples(rng, Retriever(release), moment, config.users)
        return examples
