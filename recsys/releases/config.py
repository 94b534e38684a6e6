"""The `release` section."""

from recsys.common.settings import Settings


class ReleaseConfig(Settings):
    """The `release` section."""

    refit: bool = False
    """Whether the served model is trained again on every event, held-out ones included."""
