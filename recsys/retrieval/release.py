"""A release: a model, and all that it knows at one moment, as a self-contained folder."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from recsys.data.dataset import Dataset, Entities, Facets, Histories, Part, Traits
from recsys.data.engagement import totals_of
from recsys.data.features import Features
from recsys.data.trends import HALF_LIVES, decayed_counts
from recsys.models.files import load_model, save_model
from recsys.models.inference import Queries, embed_items
from recsys.models.towers import TwoTower
from recsys.retrieval.manifest import verify, write_manifest
from recsys.storage import load_tree, save_tree

POPULAR_HALF_LIFE = 1
"""Which column of `Knowledge.recent` ranks items for a user about whom nothing is known."""


@dataclass
class Knowledge:
    """The users, items and events from before some moment."""

    traits: Traits
    users: Entities
    items: Entities
    titles: list[str | None]
    facets: Facets
    available: np.ndarray
    """[items] which may be recommended."""
    histories: Histories
    """One for each of `users`."""
    recent: np.ndarray
    """[items, K] decayed event counts."""
    half_lives: np.ndarray
    """[K] in events."""
    no_context: Features
    """One row, with every value missing."""
    engagement: np.ndarray | None = None
    """[items, F, 2] totals of `data.engagement`."""
    engaged_to: np.ndarray | None = None
    """[1] the time of the latest row in those totals."""

    @classmethod
    def before(cls, dataset: Dataset, part: Part) -> Self:
        histories = dataset.before(part)
        half_lives = HALF_LIVES * dataset.train_counts.sum()
        engagement = engaged_to = None
        if dataset.exposures and dataset.exposures.figures.size:
            rows = dataset.exposures.before(part)
            engagement = totals_of(rows.items, rows.figures, len(dataset.items))
            engaged_to = rows.times.max(keepdims=True)
        return cls(
            dataset.traits,
            dataset.users,
            dataset.items,
            dataset.titles,
            dataset.facets,
            dataset.available(part),
            histories,
            decayed_counts(histories, len(dataset.items), half_lives),
            half_lives,
            dataset.contexts.take(np.zeros(1, dtype=int)),
            engagement,
            engaged_to,
        )

    def item_vectors(self, model: TwoTower, items: np.ndarray | None = None) -> np.ndarray:
        """[n, d + 1] for these items, or for all."""
        rows = slice(None) if items is None else items
        features = self.items.features if items is None else self.items.features.take(items)
        totals = None if self.engagement is None else self.engagement[rows]
        vectors = embed_items(model, features, self.items.id_rows[rows], self.recent[rows], totals)
        return vectors.cpu().numpy()

    @cached_property
    def popularity(self) -> np.ndarray:
        """[items] recent event counts."""
        return np.ascontiguousarray(self.recent[:, POPULAR_HALF_LIFE])

    def facet(self, name: str, value: str) -> np.ndarray:
        """The items that have this value."""
        items = self.facets[name].get(value, [])
        if items and (name, value) not in self._facet_arrays:
            self._facet_arrays[name, value] = np.array(items)
        return self._facet_arrays.get((name, value), np.zeros(0, dtype=int))

    @cached_property
    def _facet_arrays(self) -> dict[tuple[str, str], np.ndarray]:
        return {}

    def queries(self, users: np.ndarray) -> Queries:
        """For stored users, with no request context but the scenario."""
        scenario = {name: [value] for name, value in self.traits.scenario.items()}
        return Queries(
            self.histories.take(users),
            self.users.id_rows[users],
            self.users.features.take(users),
            Features.encode(self.no_context.fields, scenario, 1).take(np.zeros_like(users)),
        )


@dataclass
class Release:
    model: TwoTower
    knowledge: Knowledge
    item_vectors: np.ndarray
    """[items, d + 1]"""
    notes: dict[str, Any] = field(default_factory=dict)
    """Lineage, kept in the manifest."""

    @classmethod
    def build(cls, model: TwoTower, knowledge: Knowledge, **notes: Any) -> Self:
        return cls(model, knowledge, knowledge.item_vectors(model), notes)

    def save(self, folder: Path) -> None:
        save_tree(self.knowledge, folder, "known")
        save_model(self.model, folder)
        np.save(folder / "item_vectors.npy", self.item_vectors)
        write_manifest(folder, self.notes)

    @classmethod
    def load(cls, folder: Path) -> Self:
        notes = verify(folder)["notes"]
        vectors = load_tree(np.ndarray, folder, "item_vectors")
        return cls(load_model(folder), load_tree(Knowledge, folder, "known"), vectors, notes)
