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
from recsys.blend.scoring import COSINE_PER_LOGIT
from recsys.common.paths import SELECTION
from recsys.common.storage import write_json
from recsys.data.dataset import Dataset, Part
from recsys.data.serving_data import ServingData
from recsys.models.towers import TwoTower
from recsys.releases.release import Release
from recsys.retrieval.retriever import Retriever
from recsys.sources.base import Source, fitted
from recsys.training.blend_examples import basket_blend, user_examples
from recsys.training.config import Plan
from recsys.training.hardware import set_up_cpu
from recsys.training.refit import Refits
from recsys.training.source_tuning import tuned_sources
from recsys.training.trained import Trained

logger = logging.getLogger(__name__)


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
        found = self.plan.blend.select(Examples.join(self._examples), self.explains)
        for blend in filter(None, [found.blend, *found.halves, *found.without.values()]):
            # In fitting, a blend undoes the tower's penalty.
            blend.popularity_penalty = (
                self.trained.recipe.model.popularity_penalty / COSINE_PER_LOGIT
            )
        return found

    @cached_property
    def snapshot(self) -> Release:
        """What would have been served as the test began."""
        dataset, model = self.refits.tested_dataset, self.refits.tested.model
        data = ServingData.as_of(dataset, Part.TEST if dataset is self.dataset else Part.VALIDATION)
        return self._finished(self._release(model, data, self._sources), self.selection.blend)

    @cached_property
    def served(self) -> Release:
        """What knows every event."""
        blend, model = self._final_blend, self.refits.served.model
        data = ServingData.as_of(self.refits.served_dataset, Part.END)
        release = self._release(model, data, self._sources if blend or self._basket_blend else {})
        return replace(self._finished(release, blend), is_portable=self.plan.release.portable)

    @cached_property
    def refits(self) -> Refits:
        given = self.dataset, self.trained, self.plan.release, self.hard
        return Refits(*given, self.checkpoints, self.stored)

    def save(self, validation: Path, snapshot: Path, served: Path, digest: str) -> None:
        """Write the three releases, with one in memory at a time. `digest` is the dataset's."""
        for folder in (validation, snapshot, served):
            # A file of a source that is now off would be taken for part of the release.
            shutil.rmtree(folder, ignore_errors=True)

        def write(release: Release, folder: Path, seen: Dataset) -> None:
            replace(release, notes={"data": digest, "trained_to": seen.trained_to}).save(folder)

        write_json(validation / SELECTION, self.selection.model_dump())
        write(self.validation, validation, self.dataset)
        _ = self._sources
        del self.validation, self._unblended
        write(self.snapshot, snapshot, self.refits.tested_dataset)
        _ = self._final_blend
        del self.snapshot
        self.refits.served.save(served)
        self.refits.free_moments()
        write(self.served, served, self.refits.served_dataset)

    @cached_property
    def _unblended(self) -> Release:
        set_up_cpu(self.trained.recipe.train)
        data, plan = ServingData.as_of(self.dataset, Part.VALIDATION), self.plan
        chosen = {n: s for n, s in plan.sources.items() if n not in plan.optional or s.suits(data)}
        logger.info("Fitting the sources: %s.", ", ".join(["tower", *chosen]))
        sources = tuned_sources(chosen, self.dataset, data)
        return replace(self._release(self.trained.model, data, {}), sources=sources)

    @cached_property
    def _sources(self) -> dict[str, Source]:
        return {name: tuned.source for name, tuned in self._unblended.sources.items()}

    @cached_property
    def _examples(self) -> list[Examples]:
        return self._examples_of(self._unblended, self.dataset) if self._sources else []

    @cached_property
    def _final_blend(self) -> Blend | None:
        """The selected blend, fitted again on the validation and the test events."""
        config, blend = self.plan.blend, self.selection.blend
        if not (isinstance(config, Learned) and blend and blend.weights):
            return blend
        sees_validation = self.dataset.traits.test_sees_validation
        later = self._examples_of(self.snapshot, self.refits.later) if sees_validation else []
        again = config.learn(
            Examples.join([*self._examples, *later]), self.selection.anchor
        ).blend()
        return again.model_copy(update={"popularity_penalty": blend.popularity_penalty})

    @cached_property
    def _basket_blend(self) -> Blend | None:
        if not (isinstance(self.plan.blend, Learned) and self._sources):
            return None
        rng = np.random.default_rng(self.trained.recipe.seed)
        return basket_blend(
            rng, Retriever(self._unblended), self.dataset, self.plan.blend.suited_to(self.dataset)
        )

    def _finished(self, release: Release, blend: Blend | None) -> Release:
        return replace(release, blend=blend, basket_blend=self._basket_blend, rules=self.plan.rules)

    def _release(self, model: TwoTower, data: ServingData, sources: dict[str, Source]) -> Release:
        fits = fitted(sources, data)
        # Vectors that may not fit in memory are computed a block at a time, into a file.
        return replace(Release.build(model, data, self.stored), sources=fits)

    def _examples_of(self, release: Release, dataset: Dataset) -> list[Examples]:
        """Examples from the dataset's validation part, which the release has not seen.

        Later cutoffs in the part show the blend how other moments differ, and keep the weights.
        """
        assert isinstance(self.plan.blend, Learned)
        config = self.plan.blend.suited_to(dataset)
        examples, rng = [], np.random.default_rng(self.trained.recipe.seed)
        # Ids that the weights were not trained on have no embedding.
        entities: dict[str, Any] = {"users": release.data.users, "items": release.data.items}
        moments = {dataset.traits.cutoffs: dataset}
        for step in range(1, config.cutoffs if dataset.traits.cutoffs else 1):
            later = dataset.later_by(step / config.cutoffs)
            moments.setdefault(later.traits.cutoffs, later)
        for moment in moments.values():
            if moment is not dataset:
                data = replace(ServingData.as_of(moment, Part.VALIDATION), **entities)
                release = self._release(release.model, data, self._sources)
            examples += user_examples(rng, Retriever(release), moment, config.users)
        return examples
