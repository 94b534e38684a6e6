"""The `train` section, and the recipe that joins it to the other sections that training reads."""

from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from recsys.blend.conditions import Matcher
from recsys.blend.config import BlendConfig
from recsys.blend.rules import Rules
from recsys.common.errors import ConfigError, QueryError
from recsys.common.settings import AUTO, Auto, Count, NonNegative, Positive, Settings
from recsys.data.facets import Facets
from recsys.evaluation.metrics import RankingMetric
from recsys.models.config import ModelConfig
from recsys.models.groups import GroupsConfig
from recsys.models.onnx_encoder import require_onnx
from recsys.objectives.contrast import HistoryContrast, ItemContrast
from recsys.objectives.losses import Loss
from recsys.objectives.negatives import NegativesConfig
from recsys.releases.config import ReleaseConfig
from recsys.sources.base import Source

Fraction = Annotated[float, Field(ge=0, le=1)]


class TrainConfig(Settings):
    """The `train` section."""

    epochs: Auto[Count] = AUTO
    """Passes over the training events. The learning rate falls to zero over them."""
    batch_size: Auto[Count] = AUTO
    """About how many positives a step has."""
    learning_rate: Auto[Positive] = AUTO
    """AdamW's peak rate."""
    weight_decay: Auto[NonNegative] = AUTO
    """AdamW's decay of embeddings and matrices."""
    resample: Fraction = 0.0
    """Repeats or drops positives at a rate of (the item's events) ^ -resample."""
    recency: Auto[NonNegative] = AUTO
    """How many times an event's weight halves from the newest training event to the oldest."""
    next_period: Auto[Fraction] = AUTO
    """The share of users whose events are predicted a period at a time, and not one by one."""
    horizon: Auto[Annotated[float, Field(gt=0, le=0.5)]] = AUTO
    """The length of such a period, as a share of the training events."""
    other_events: NonNegative = 0.2
    """With `data.event_column`: the weight with which other events are targets beside positives."""
    item_contrast: ItemContrast = ItemContrast()
    """A contrastive task between two views of an item, for the tail."""
    history_contrast: HistoryContrast = HistoryContrast()
    """A contrastive task between two views of a history, for users with few events."""
    monitor: RankingMetric = "ndcg@10"
    """The validation metric that picks the epoch. Under 500 users, a later one wins a near tie."""
    validation_users: Count = 4096
    """At most this many users, the same each time, are scored after an epoch."""
    threads: Count = 2
    """CPU threads. Weights repeat bit for bit only at the same count."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """`auto` takes a GPU when there is one."""
    devices: Count = 1
    """GPUs, or CPU processes, on each node. They share each step of the `train` stage."""
    nodes: Count = 1
    """Machines that share it."""
    leader: str | None = Field(default=None, pattern=r"^[\w.-]+:\d{1,5}$")
    """With several nodes: `host:port` of the first, at which they meet."""
    shard: bool = False
    """Whether they divide the id tables' rows among them. It needs the `torchrec` extra."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """For matrix products in training. `auto` takes bfloat16 where the hardware has it."""
    checkpoint_seconds: NonNegative = 20.0
    """How often the state is saved for resuming. A save of n seconds makes it n times as long."""

    @model_validator(mode="after")
    def _nodes_can_meet(self) -> Self:
        if self.nodes > 1 and not self.leader:
            raise ValueError("train.nodes needs train.leader, such as 10.0.0.1:29500.")
        if self.shard and self.devices * self.nodes == 1:
            raise ValueError("train.shard needs train.devices or train.nodes above 1.")
        return self


@dataclass(frozen=True)
class Recipe:
    """Everything but the data that decides the trained weights."""

    model: ModelConfig
    loss: Loss
    negatives: NegativesConfig
    train: TrainConfig
    seed: int = 0

    @property
    def mining(self) -> dict[str, Any] | None:
        """The settings that decide the hard negatives, as plain values. None if they are off."""
        if not self.negatives.hard_shares:
            return None
        hardware = self.train.model_dump(include={"threads", "device", "precision"})
        return {"mining": self.negatives.mining.model_dump(mode="json"), "hardware": hardware}

    def towers_only(self) -> Recipe:
        """Without what is applied after training, and so has no effect on the weights."""
        later = {"popularity_penalty": 0.0, "groups": GroupsConfig()}
        return replace(self, model=self.model.model_copy(update=later))

    def dump(self) -> dict[str, Any]:
        sections = {name: getattr(self, name).dump() for name in _SECTIONS}
        return {**sections, "seed": self.seed}

    @classmethod
    def parse(cls, values: dict[str, Any]) -> Self:
        sections: dict[str, Any] = {
            name: kind.parse(values[name], name) for name, kind in _SECTIONS.items()
        }
        return cls(**sections, seed=values["seed"])


_SECTIONS: dict[str, type[Settings]] = {
    "model": ModelConfig,
    "loss": Loss,
    "negatives": NegativesConfig,
    "train": TrainConfig,
}


@dataclass(frozen=True)
class Plan:
    """The params that decide a release, once its towers are trained."""

    sources: dict[str, Source]
    optional: frozenset[str]
    """The sources that are left out where they do not suit the data."""
    blend: BlendConfig
    release: ReleaseConfig
    rules: Rules = field(default_factory=Rules)

    def check(self, facets: Facets) -> None:
        """Raise for a rule that does not suit the attributes, or for a missing extra."""
        try:
            Matcher(facets, 0).check(self.rules)
        except QueryError as error:
            raise ConfigError(f"rules: {error}") from None
        if self.release.portable:
            require_onnx()

    def dump(self) -> dict[str, Any]:
        sources = {name: source.dump() for name, source in self.sources.items()}
        sections = {"blend": self.blend.dump(), "release": self.release.dump()}
        sections["rules"] = self.rules.plain()
        return {"sources": sources, "optional": sorted(self.optional), **sections}
