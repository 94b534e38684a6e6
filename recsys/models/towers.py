"""The two towers. A score is their cosine, plus the item's prior, plus any repeat boost."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from recsys.data.repeats import REPEAT_INPUTS, TYPED_INPUTS
from recsys.models.dropout import Dropout
from recsys.models.engagement import EngagementPrior
from recsys.models.fields import FieldEncoder, FieldInputs, embedding
from recsys.models.groups import GroupsConfig
from recsys.models.packing import GAP_BUCKETS
from recsys.models.spec import ModelSpec

PRIOR_SCALE = 0.1
"""A cosine is small, so terms that add to it must learn more slowly than embeddings do."""
GATE_SPEED = 4.0


class Packed(NamedTuple):
    """R rows of W slots. A history fills consecutive slots of one row."""

    items: Tensor
    """[R, W] rows of an item matrix."""
    places: Tensor
    """[R, W] how many events of the same history come before the slot."""
    gaps: Tensor
    """[R, W] the bucket of the time since the history's previous event."""
    types: Tensor
    """[R, W] the event's type, or 0."""


class UserInputs(NamedTuple):
    """P positions, at each of which one of S users asks for items."""

    histories: Packed
    slots: Tensor
    """[P] the flat slot of the last event that the position sees, or -1."""
    profiles: FieldInputs
    profile_of: Tensor
    """[P] rows of `profiles`."""
    contexts: FieldInputs
    context_of: Tensor
    """[P] rows of `contexts`."""
    events: Tensor
    """[P] how many events the user has had."""


class ItemTower(nn.Module):
    """Gives an item a unit vector, and a prior that is added to its scores."""

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__()
        config = spec.config
        self.fields = FieldEncoder(spec.item_fields, spec.item_rows, config.dimension)
        self.join = config.tower_network("items", self.fields.count)
        self.popularity = embedding(spec.item_rows, 1, scale=0) if config.popularity else None
        self.speeds = config.trend_speeds
        self.trend = nn.Parameter(torch.zeros(self.speeds)) if config.trend else None
        self.content_prior = FieldEncoder(spec.item_fields, 0, 1) if config.content_prior else None
        self.engagement = None
        if config.engagement != "off":
            self.engagement = EngagementPrior(
                spec.item_fields, spec.figures, config.engagement_confidence
            )

    def forward(self, items: FieldInputs) -> Tensor:
        """[n, d], of unit length."""
        return unit(self.join(self.fields(items)))

    def prior(self, items: FieldInputs, trends: Tensor) -> Tensor:
        """What is added to scores, [n, periods].

        `trends` is [n, periods, K + F]: the trend inputs, then any engagement figures.
        """
        prior = trends.new_zeros(len(trends), 1, dtype=torch.float32)
        if self.popularity is not None:
            prior = prior + self.popularity(items.id_rows)
        if self.content_prior is not None:
            prior = sum(self.content_prior(items), prior)
        with torch.autocast(trends.device.type, enabled=False):
            if self.trend is not None:
                prior = prior + trends[..., : self.speeds].float() @ self.trend
            if self.engagement is not None:
                prior = prior + trends[..., self.speeds :].float() @ self.engagement.weights
        return PRIOR_SCALE * prior


class UserTower(nn.Module):
    """Gives a history, a profile and a context one unit vector."""

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__()
        config, dimension = spec.config, spec.config.dimension
        self.history = config.history_encoder()
        self.no_history = nn.Parameter(torch.randn(dimension) * (0.1 if self.history else 0.01))
        self.gaps = embedding(GAP_BUCKETS, dimension) if self.history and config.time_gaps else None
        has_types = self.history and spec.event_types
        self.types = embedding(spec.event_types, dimension) if has_types else None
        self.dropout = Dropout(config.dropout)
        self.profile = FieldEncoder(spec.user_fields, spec.user_rows, dimension, config.mapper)
        self.context = FieldEncoder(spec.context_fields, 0, dimension)
        parts = 1 + self.profile.count + self.context.count
        self.join = config.tower_network("users", parts)
        self.gate = (
            NewUserGate(parts, dimension, config.new_user_events) if config.new_user_gate else None
        )

    def forward(self, users: UserInputs, item_vectors: Tensor) -> Tensor:
        """[P, d], of unit length. The histories refer to rows of `item_vectors`, [n, d or more]."""
        profiles = self.profile(users.profiles)
        if self.history is None and self.gate is None and not self.context.count:
            # All the positions of a user then have the same vector.
            parts = [self.no_history.expand(users.profiles.id_rows.shape[0], -1), *profiles]
            return unit(self.join(parts)).index_select(0, users.profile_of)
        parts = [self._states(users, item_vectors)]
        parts += [field.index_select(0, users.profile_of) for field in profiles]
        parts += [field.index_select(0, users.context_of) for field in self.context(users.contexts)]
        if self.gate is None:
            return unit(self.join(parts))
        parts, indicator = self.gate(parts, users.events)
        return unit(self.join(parts) + indicator)

    def _states(self, users: UserInputs, item_vectors: Tensor) -> Tensor:
        if self.history is None:
            return self.no_history.expand(users.slots.shape[0], -1)
        histories = users.histories
        dimension = len(self.no_history)
        tokens = nn.functional.embedding(histories.items, item_vectors)[..., :dimension]
        tokens = tokens * dimension**0.5
        if self.gaps is not None:
            tokens = tokens + self.gaps(histories.gaps)
        if self.types is not None:
            tokens = tokens + self.types(histories.types)
        states = self.history(self.dropout(tokens), histories.places, users.slots.clamp(min=0))
        has_history = (users.slots >= 0)[:, None].to(torch.float32)
        return states * has_history + self.no_history * (1 - has_history)


class NewUserGate(nn.Module):
    """It starts out changing nothing."""

    def __init__(self, parts: int, dimension: int, events: int) -> None:
        super().__init__()
        self.events = events
        self.bias = nn.Parameter(torch.zeros(parts + 1, 2, dimension))

    def forward(self, parts: list[Tensor], events: Tensor) -> tuple[list[Tensor], Tensor]:
        """[P, d] parts and [P] event counts to the reweighted parts, and the [P, d] indicator."""
        is_new = (events < self.events).long()
        gates = 2 * (GATE_SPEED * self.bias[1:]).sigmoid()
        parts = [
            part * gate.index_select(0, is_new)
            for part, gate in zip(parts, gates.unbind(), strict=True)
        ]
        return parts, self.bias[0].index_select(0, is_new)


class RepeatBoost(nn.Module):
    """Raises or lowers the score of an item that the user has had before."""

    def __init__(self, has_types: bool) -> None:
        super().__init__()
        self.inputs = REPEAT_INPUTS + TYPED_INPUTS * has_types
        self.network = nn.Sequential(nn.Linear(self.inputs, 16), nn.ReLU(), nn.Linear(16, 1))

    def forward(self, inputs: Tensor) -> Tensor:
        """From the rows of `Repeats.inputs` to what is added to those items' scores, [n]."""
        with torch.autocast(inputs.device.type, enabled=False):
            return PRIOR_SCALE * self.network(inputs)[:, 0]


class Groups(nn.Module):
    """Stores the arrays of a `groups.Types` among the weights."""

    def __init__(self, config: GroupsConfig, size: int) -> None:
        super().__init__()
        self.register_buffer("keys", torch.zeros(size, dtype=torch.int64))
        self.register_buffer("vectors", torch.zeros(size, config.dimension))


class TwoTower(nn.Module):
    """The whole retrieval model."""

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__()
        self.spec = spec
        self.items = ItemTower(spec)
        self.users = UserTower(spec)
        self.repeat_boost = (
            RepeatBoost(bool(spec.event_types)) if spec.config.repeat_boost else None
        )
        self.groups = Groups(spec.config.groups, spec.group_rows) if spec.group_rows else None

    @property
    def device(self) -> torch.device:
        return self.users.no_history.device


def unit(vectors: Tensor) -> Tensor:
    """Scale the last axis to unit length, in float32."""
    vectors = vectors.float()
    return vectors * (vectors * vectors).sum(-1, keepdim=True).add(1e-12).rsqrt()
