"""Progress messages: plain lines on standard error."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager


def set_up_logging() -> None:
    logger = logging.getLogger("recsys")
    logger.handlers, logger.propagate = [logging.StreamHandler()], False
    logger.setLevel(logging.INFO)


@contextmanager
def quiet(name: str, threshold: int = logging.WARNING) -> Iterator[None]:
    """Only warnings, or worse, from the named logger."""
    logger = logging.getLogger(name)
    level = logger.level
    logger.setLevel(threshold)
    try:
        yield
    finally:
        logger.setLevel(level)
