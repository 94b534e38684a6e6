"""Progress messages: plain lines on standard error."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager


def set_up_logging() -> None:
    """Send the package's messages to standard error."""
    logger = logging.getLogger("recsys")
    logger.handlers, logger.propagate = [logging.StreamHandler()], False
    logger.setLevel(logging.INFO)


@contextmanager
def shown() -> Iterator[None]:
    """Show the package's messages inside the block, and then leave logging as it was."""
    logger = logging.getLogger("recsys")
    handlers, propagate = logger.handlers, logger.propagate
    with quiet("recsys"):
        set_up_logging()
        try:
            yield
        finally:
            logger.handlers, logger.propagate = handlers, propagate


@contextmanager
def quiet(name: str, threshold: int = logging.WARNING) -> Iterator[None]:
    """Let the named logger pass only warnings, or worse, inside the block."""
    logger = logging.getLogger(name)
    level = logger.level
    logger.setLevel(threshold)
    try:
        yield
    finally:
        logger.setLevel(level)
