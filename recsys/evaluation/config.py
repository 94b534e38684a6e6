"""The `evaluate` section."""

from typing import Annotated

from pydantic import AfterValidator, Field

from recsys.common.settings import Count, Settings
from recsys.evaluation.metrics import MAX_K

Depths = Annotated[
    list[Annotated[Count, Field(le=MAX_K)]],
    Field(min_length=1),
    AfterValidator(lambda ks: sorted(set(ks))),
]


class EvaluateConfig(Settings):
    """The `evaluate` section."""

    ks: Depths = [10, 20, 50]
    """The depths at which every metric is reported."""
    max_users: Count = 50_000
    """With more users than this, a fixed random sample of them is scored."""
    head_share: float = Field(default=0.2, gt=0, lt=1)
    """The share of trained items, by most events, that are the head. The rest are the tail."""
    short_history: Count = 5
    """A user with 1 to this many earlier events has a short history."""

    @property
    def depth(self) -> int:
        return self.ks[-1]

    @property
    def headline(self) -> list[str]:
        """The metrics on which baselines are tuned and the verdict is given."""
        return [f"ndcg@{self.ks[0]}", f"recall@{self.depth}"]
