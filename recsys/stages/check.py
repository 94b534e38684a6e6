"""Validate every param before any work, and stamp what DVC cannot see."""

from recsys.config import Config
from recsys.project.checks import check_and_stamp


def run(config: Config) -> None:
    check_and_stamp(config)
