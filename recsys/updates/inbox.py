"""The files of a folder, in order, as they arrive."""

import logging
import time
from collections.abc import Callable
from pathlib import Path

from recsys.common.errors import DataError, NoFiles, RecsysError
from recsys.data.reading.declaration import Table
from recsys.data.reading.files import files_of
from recsys.updates.gate import UpdateRefused

logger = logging.getLogger(__name__)
Stamp = tuple[int, float]
"""A file's size and time of change."""
UNFINISHED = (".tmp", ".part", ".partial", ".inprogress", ".crdownload")


def apply_each(path: str, interval: float | None, apply: Callable[[Path], None]) -> int:
    """Apply the files at `path` in order, and return how many failed.

    A bad file is reported and passed over. With an interval, new files follow once they have
    stopped changing, and a failure that is not the file's own, such as a full disk, is retried.
    """
    done: set[tuple[Path, Stamp]] = set()
    before: dict[Path, Stamp] = {}
    failures, problem = 0, ""
    while True:
        listing = {
            file: stamp for file, stamp in _listing(path) if not file.name.endswith(UNFINISHED)
        }
        for file, stamp in listing.items():
            if (file, stamp) in done:
                continue
            if interval and before.get(file) != stamp:
                break
            try:
                apply(file)
            except (DataError, UpdateRefused) as error:
                logger.error("error: %s was not applied. %s", file, error)
                failures += 1
            except (RecsysError, OSError) as error:
                if not interval:
                    raise
                if problem != (problem := str(error)):
                    logger.error("error: %s will be tried again. %s", file, error)
                break
            done.add((file, stamp))
        if not interval:
            return failures
        before = listing
        time.sleep(interval)


def _listing(path: str) -> list[tuple[Path, Stamp]]:
    """A folder may be empty, and a file in it may be renamed while it is listed."""
    while True:
        try:
            found = [(file, file.stat()) for file in files_of(Table(path=path), Path())]
            return [(file, (status.st_size, status.st_mtime)) for file, status in found]
        except FileNotFoundError:
            continue
        except NoFiles:
            if Path(path).is_dir():
                return []
            raise
