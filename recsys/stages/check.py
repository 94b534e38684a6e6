"""Validate every param before any work, and stamp what DVC cannot see."""

from recsys.config import Config
from recsys.project.checks import check_and_stamp


def run(config: Config) -> set[str]:
    """Returns the names of the stamps that have changed."""
    return check_and_stamp(config)
