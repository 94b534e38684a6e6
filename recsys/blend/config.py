"""The `blend` section."""

import numpy as np
from pydantic import BaseModel, Field

from recsys.blend.blend import Blend
from recsys.blend.examples import Examples
from recsys.blend.learning import Learner
from recsys.common.settings import AUTO, Auto, Count, Positive, Settings
from recsys.data.dataset import MANY_EVENTS, Dataset
from recsys.sources.base import TOWER

MIN_USERS = 40
"""With fewer users to learn from, the tower ranks alone."""


class Selection(BaseModel):
    """What the validation events say about blending."""

    anchor: str = TOWER
    """The source that did best alone."""
    blend: Blend | None = None
    """None if the tower ranks alone."""
    halves: list[Blend] = []
    """For the users of even and of odd position: a blend that was fitted on the others."""
    without: dict[str, Blend] = {}
    """For each source, the blend of the others."""


class BlendConfig(Settings):
    """The `blend` section. As it stands, it serves the tower alone."""


class Learned(BlendConfig):
    """A linear model with a small network beside it, over the signals of all the sources."""

    hidden: int = Field(default=16, ge=0)
    """The width of the network. 0 leaves a linear blend."""
    penalty: Positive = 1.0
    """Multiplies the ridge penalties, which pull the blend toward its best source."""
    cutoffs: Auto[Count] = AUTO
    """At how many moments of each held-out part it takes examples. `auto`: 3 by time, else 1."""
    users: Auto[Count] = AUTO
    """How many are asked at each. `auto`: 3,000 by time, else up to 12,000 on a small catalogue."""

    def suited_to(self, dataset: Dataset) -> Learned:
        """Return the config with no `auto` left."""
        is_small, by_time = len(dataset.weights) < MANY_EVENTS, bool(dataset.traits.cutoffs)
        users = 3000 if by_time else int(np.clip(6e8 / len(dataset.items), 3000, 12_000))
        return self.fill(cutoffs=3 if by_time and is_small else 1, users=users)

    def select(self, examples: Examples, explains: bool = True) -> Selection:
        """Fit on validation examples. A source that clearly beats the blend takes its place."""
        is_odd = examples.users % 2 == 1
        if min(len(set(examples.users[half])) for half in (is_odd, ~is_odd)) < MIN_USERS // 2:
            return Selection()
        alone = {name: examples.gains(x[..., 0]) for name, x in examples.signals.items()}
        anchor = max(alone, key=lambda name: alone[name].mean())
        halves = [self.learn(examples.where(half), anchor).blend() for half in (is_odd, ~is_odd)]
        leads = -alone[anchor]
        for blend, half in zip(halves, (~is_odd, is_odd), strict=True):
            held = examples.where(half)
            signals = np.concatenate(list(held.signals.values()), axis=2, dtype=np.float32)
            leads[half] += held.gains(blend.scores(signals, held.traits))
        leads = np.bincount(np.unique(examples.users, return_inverse=True)[1], leads)
        if leads.mean() + 1.64 * leads.std() / len(leads) ** 0.5 < 0:
            return Selection(
                anchor=anchor, blend=None if anchor == TOWER else Blend(sources=[anchor])
            )
        learner = self.learn(examples, anchor)
        without = {name: learner.without(name).blend() for name in alone if explains}
        return Selection(anchor=anchor, blend=learner.blend(), halves=halves, without=without)

    def learn(self, examples: Examples, anchor: str) -> Learner:
        return Learner(examples, anchor, self.hidden, self.penalty).fit()
