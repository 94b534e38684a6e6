"""`recsys update`."""

import logging

from recsys.config import Config
from recsys.errors import DataError
from recsys.updates.gate import UpdateRefused
from recsys.updates.publish import arriving, publish_full, publish_incremental

logger = logging.getLogger(__name__)


def full(events: str, items: str | None, users: str | None) -> None:
    publish_full(Config.load().check(), events, items, users)


def incremental(events: str, watch: float | None) -> int:
    """A bad file is reported and passed over, so that it does not hold up those after it."""
    config, failures = Config.load().check(), 0
    for file in arriving(events, watch):
        try:
            if not publish_incremental(config, file):
                logger.info("%s was applied before.", file)
        except (DataError, UpdateRefused) as error:
            logger.error("error: %s was not applied. %s", file, error)
            failures += 1
    return int(failures > 0)
