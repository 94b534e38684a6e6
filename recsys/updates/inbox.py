"""The files of a folder, in order, as they arrive."""

import time
from collections.abc import Iterator
from pathlib import Path

from recsys.common.errors import NoFiles
from recsys.data.reading.declaration import Table
from recsys.data.reading.files import files_of

UNFINISHED = (".tmp", ".part", ".partial", ".inprogress", ".crdownload")


def arriving(path: str, interval: float | None) -> Iterator[Path]:
    """The files at `path`, in order. With an interval, new ones follow once they stop changing."""
    given: set[tuple[Path, float]] = set()
    while True:
        for file, changed in _listing(path):
            if file.name.endswith(UNFINISHED) or (file, changed) in given:
                continue
            if interval and time.time() - changed < interval:
                break
            given.add((file, changed))
            yield file
        if not interval:
            return
        time.sleep(interval)


def _listing(path: str) -> list[tuple[Path, float]]:
    """A folder may be empty, and a file in it may be renamed while it is listed."""
    while True:
        try:
            return [(file, file.stat().st_mtime) for file in files_of(Table(path=path), Path())]
        except FileNotFoundError:
            continue
        except NoFiles:
            if Path(path).is_dir():
                return []
            raise
