"""Validate every param before any work, and stamp what DVC cannot see."""

from recsys.config import Config
from recsys.project.checks import check_and_stamp


def run(config: Config) -> set[str] | None:
    """Returns the names of the stamps that have changed, or None if no stage has work to do."""
    return check_and_stamp(config)
