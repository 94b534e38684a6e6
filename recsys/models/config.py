"""The `model` section. Each choice of history encoder is a subclass."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import Field, model_validator
from torch import nn

from recsys.common.errors import ConfigError
from recsys.common.settings import AUTO, Auto, Count, NonNegative, Positive, Settings, Share
from recsys.data.dataset import Traits
from recsys.data.trends import HALF_LIVES
from recsys.models.fields import Join
from recsys.models.groups import GroupsConfig, Side
from recsys.models.history import CausalAttention, HistoryEncoder, MeanPooling


class ModelConfig(Settings):
    """The `model` section. A subclass chooses the history encoder and the tower networks."""

    dimension: Auto[Count] = AUTO
    """The length of user and item vectors."""
    hidden: int = Field(default=128, ge=0)
    """The width of the network over a tower's concatenated fields. 0 only sums them."""
    max_length: Auto[Count] = AUTO
    """How many of a user's latest events the history encoder sees."""
    dropout: Auto[Share] = AUTO
    """On history tokens, and inside the history encoder."""
    id_dropout: Auto[Share] = AUTO
    """How often training hides an id, which teaches the towers about new items and users."""
    user_id: Auto[bool] = AUTO
    """Whether each user has an embedding. `auto`: only with no history encoder."""
    time_gaps: Auto[bool] = AUTO
    """Whether the history encoder sees the time between events."""
    popularity: Auto[bool] = AUTO
    """Whether each item adds a learned number to its scores."""
    trend: Auto[bool] = AUTO
    """Whether an item's recent popularity adds to its scores. Needs the `time` split."""
    trend_speeds: int = Field(default=len(HALF_LIVES), ge=1, le=len(HALF_LIVES))
    """How many rates of decay the trend reads, from the slowest."""
    repeat_boost: Auto[bool] = AUTO
    """Whether how often and how lately the user had an item adds to its score."""
    content_prior: bool = False
    """Whether each feature value adds a learned number to an item's scores, as a new item needs."""
    feature_dropout: Share = 0.0
    """How often training hides one of an item's tags or words."""
    history_dropout: Auto[Share] = AUTO
    """How often training hides a position's whole history, which teaches it about new users."""
    popularity_penalty: NonNegative = 0.0
    """After training, this times log(1 + an item's events) is taken from its scores."""
    new_user_gate: bool = False
    """Whether an is-new indicator reweights the user tower's inputs, and joins its output."""
    new_user_events: Count = 3
    """For that gate, a user with fewer events than this is new."""
    mapper: int = Field(default=0, ge=0)
    """The hidden width of the mapper from `data.transfer`'s vector. 0 makes it linear."""
    engagement: Literal["off", "observed", "predicted"] = "off"
    """Whether `data.engagement` adds to scores, from the mean or from a prediction by content."""
    engagement_confidence: Positive = 20.0
    """The rows at which an item's observed figure counts as much as that starting value."""
    groups: GroupsConfig = GroupsConfig()
    """Types of users and items, through which a user with no history is answered."""

    @classmethod
    def stored(cls, values: Mapping[str, Any]) -> ModelConfig:
        """From a trained model's files. A method that its format did not have was off."""
        return cls.parse({"history_dropout": 0.0, "trend_speeds": 4, **values}, "model")

    @abstractmethod
    def history_encoder(self) -> HistoryEncoder | None: ...

    def tower_network(self, side: Side, parts: int) -> nn.Module:
        """What turns a tower's `parts` embeddings, a list of [n, d], into its [n, d] output."""
        return Join(parts, self.dimension, self.hidden)

    def suited_to(self, traits: Traits) -> ModelConfig:
        return self


class NoHistory(ModelConfig):
    """A DSSM: the user tower reads an id and features, and no history."""

    def history_encoder(self) -> None:
        return None

    def suited_to(self, traits: Traits) -> ModelConfig:
        return self.fill(user_id=True)


class Pooling(ModelConfig):
    """The user tower reads the mean of the history's item vectors."""

    def history_encoder(self) -> HistoryEncoder:
        return MeanPooling()

    def suited_to(self, traits: Traits) -> ModelConfig:
        return self.fill(time_gaps=False)


class Attention(ModelConfig):
    """The user tower reads the history with causal self-attention."""

    blocks: Auto[Count] = AUTO
    """The depth of the encoder."""
    heads: Count = 2
    """Attention heads in a block."""
    expansion: Count = 2
    """The width of a block's network, in dimensions."""

    @model_validator(mode="after")
    def _heads_divide_the_dimension(self) -> Self:
        if (64 if self.dimension == AUTO else self.dimension) % self.heads:
            raise ValueError(f"model.dimension must be a multiple of model.heads ({self.heads}).")
        return self

    def history_encoder(self) -> HistoryEncoder:
        return CausalAttention(
            self.dimension, self.blocks, self.heads, self.expansion, self.max_length, self.dropout
        )

    def suited_to(self, traits: Traits) -> ModelConfig:
        if not traits.ordered:
            raise ConfigError(
                "model.name is 'attention', but with this data and split a history has no order. "
                "Use 'pooling' or 'auto'."
            )
        return self


class Automatic(Attention):
    """Attention if histories have an order, else pooling."""

    def suited_to(self, traits: Traits) -> ModelConfig:
        chosen = Attention if traits.ordered else Pooling
        return chosen(**self.model_dump(include=set(chosen.model_fields))).suited_to(traits)
