"""The `release` section."""

from recsys.settings import Settings


class ReleaseConfig(Settings):
    refit: bool = False
    """Whether the served model is trained again on every event, held-out ones included."""
