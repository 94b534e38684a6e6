"""Group embeddings (Grbovic and Cheng 2018): declared types of users and items, in one space."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import BeforeValidator, model_validator

from recsys.common.errors import ConfigError, suggest
from recsys.common.settings import Count, NonNegative, Settings
from recsys.data.features import Features, first_tokens
from recsys.data.hashing import mix
from recsys.data.transforms import Field

Side = Literal["users", "items"]
SIDES: tuple[Side, Side] = ("users", "items")
Rules = Annotated[
    dict[str, list[float | date]],
    BeforeValidator(lambda rules: {name: [] for name in rules} if type(rules) is list else rules),
]


class GroupsConfig(Settings):
    """The `model.groups` section."""

    users: Rules = {}
    """User features, each with a number's or date's bucket edges: `{gender: [], age: [25, 40]}`."""
    items: Rules = {}
    """The same for items. With no edges, a list of names will do, and numbers go by quartile."""
    dimension: Count = 16
    """The length of a type's vector."""
    epochs: Count = 10
    """Skip-gram's passes over the training events."""
    min_users: Count = 20
    """A type or bucket with fewer users has no vector of its own, as it would learn only them."""
    popularity: NonNegative = 1.0
    """The weight of an item's log popularity, beside the nearness of its type."""

    @model_validator(mode="after")
    def _both_or_neither(self) -> Self:
        if bool(self.users) != bool(self.items):
            raise ValueError("give rules for both users and items.")
        return self

    def keys(self, side: Side, features: Features) -> np.ndarray:
        """[n, 1 + rules]: a hash of each row's type, then one of its bucket under each rule."""
        places = {
            field.name: place for place, field in enumerate(features.fields) if not field.width
        }
        buckets = []
        for rule, (name, edges) in enumerate(getattr(self, side).items()):
            if name not in places:
                raise ConfigError(
                    f"model.groups.{side}: '{name}' is not in data.{side[:-1]}_features, or is a "
                    f"vector. {suggest(name, places)}"
                )
            salt = 2 * rule + (side == "items")
            buckets.append(mix(_buckets(features, places[name], edges), salt))
        whole = mix(sum(buckets[1:], buckets[0]))
        return np.column_stack([whole, *buckets]).view(np.int64)


@dataclass
class Types:
    """A type's vector is its own plus its buckets', so an unseen type still has one."""

    config: GroupsConfig
    keys: np.ndarray
    """[n] sorted."""
    vectors: np.ndarray
    """[n, dimension]"""

    def of(self, side: Side, features: Features) -> np.ndarray:
        """Return [rows, dimension] the vector of each row's type."""
        keys = self.config.keys(side, features)
        rows = np.searchsorted(self.keys[:-1], keys)
        return (self.vectors[rows] * (self.keys[rows] == keys)[..., None]).sum(1)

    def suit(self, profiles: Features) -> np.ndarray:
        """[n] True where a rule has a value to go by, and there is no transferred vector."""
        known = ~profiles.missing
        ruled = [field.name in self.config.users for field in profiles.fields]
        transferred = [field.transferred for field in profiles.fields]
        return (known[:, ruled].sum(axis=1) > 0) & (known[:, transferred].sum(axis=1) == 0)


def _buckets(features: Features, place: int, edges: list[float | date]) -> np.ndarray:
    """[n] read from the encoded features, so that a request is bucketed as a table's row was."""
    field, (rows, places) = features.fields[place], np.divmod(features.bags, len(features.fields))
    own = places == place
    rows, tokens = rows[own], features.tokens[own] - first_tokens(features.fields)[place]
    if field.kind not in ("number", "date"):
        if edges:
            raise ConfigError(
                f"model.groups: '{field.name}' is a {field.kind}, and takes no edges."
            )
        sets = np.zeros(len(features), dtype=np.uint64)
        np.add.at(sets, rows, mix(tokens))
        return sets
    levels = np.bincount(rows, tokens * features.weights[own].astype(float), len(features))
    bounds = [_level(field, edge) for edge in edges] or np.linspace(1, len(field.knots), 5)[1:-1]
    return np.where(levels > 0, 1 + np.digitize(levels + 1e-5, np.sort(bounds)), 0)


def _level(field: Field, edge: float | date) -> float:
    """Where a value lies among the field's knots, counted from 1."""
    value = datetime.combine(edge, time(), UTC).timestamp() if isinstance(edge, date) else edge
    return sum(token * weight for token, weight in field.bag(value).items())
