"""The `release` section."""

from typing import Literal

from recsys.common.settings import AUTO, Auto, Count, NonNegative, Positive, Settings


class ReleaseConfig(Settings):
    """The `release` section."""

    refit: bool = True
    """Whether the tested and the served weights are trained on every event up to their cutoffs."""
    refit_from: Literal["selected", "scratch"] = "selected"
    """Whether that carries on from the selected weights, or is a whole training each time."""
    refit_epochs: Auto[Count] = AUTO
    """From the selected weights: passes over the new events. `auto`: mostly 2."""
    refit_rate: Auto[Positive] = AUTO
    """Their peak learning rate, as a share of the first training's. `auto`: mostly 0.5."""
    replay: NonNegative = 1.0
    """How many events of other users and earlier times a pass samples for each new one."""
    portable: bool = False
    """Whether the release is served through ONNX Runtime, with no torch. Needs the `onnx` extra."""
