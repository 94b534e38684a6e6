"""Published releases: numbered folders, and a file that names the current one.

A folder is whole before it gets its number, and the file is replaced in one step, so a crash at
any point leaves the last release serving.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from filelock import FileLock

from recsys.common.errors import StorageError
from recsys.common.paths import RANKER_NOTES, STORE
from recsys.common.storage import flush, read_json, replacing
from recsys.releases.manifest import MANIFEST, verify

CURRENT = "CURRENT"
REMOVED, OVERRIDES = "removed.json", "overrides.json"
SERVED = "served"
"""The verdict of a release that was served as soon as it was stored."""


def find_release(path: Path) -> Path:
    """`path` itself if it is a release, else the current release of that store or project."""
    if (path / MANIFEST).exists():
        return path
    if (path / RANKER_NOTES).exists():
        raise StorageError(
            f"{path} holds the ranker, which cannot be exported or served. It joins a user's and "
            "an item's features before its network, so there is no item vector to compute ahead "
            "and index. Only a two-tower model has those."
        )
    for root in (path, path / STORE):
        if current := Store(root).current():
            return current
    raise StorageError(
        f"{path.resolve()} is not a release, and has none published. "
        "Run `dvc repro`, or `recsys publish` after `dvc pull`."
    )


class Store:
    """A folder of numbered releases, of which one is current."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._lock = FileLock(root / ".lock")

    def releases(self) -> list[Path]:
        """Oldest first."""
        return sorted(self.root.glob("[0-9]" * 6))

    def current(self) -> Path | None:
        pointer = self.root / CURRENT
        return self.root / pointer.read_text().strip() if pointer.is_file() else None

    def require_current(self) -> Path:
        return find_release(self.root)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Writers take turns. The system frees the lock of one that is killed."""
        self.root.mkdir(parents=True, exist_ok=True)
        with self._lock:
            yield

    @contextmanager
    def staging(self) -> Iterator[Path]:
        """An empty folder to fill and pass to `add`."""
        with self.locked():
            folder = self.root / ".staging"
            # What a killed writer left behind.
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            try:
                yield folder
            except OSError as error:
                free = shutil.disk_usage(self.root).free / 1e6
                raise StorageError(
                    f"Cannot write to {self.root}, whose disk has {free:,.0f} MB free: {error}. "
                    "What is served has not changed. `recsys prune` deletes old releases."
                ) from None
            finally:
                shutil.rmtree(folder, ignore_errors=True)

    def add(self, staged: Path) -> Path:
        for file in staged.iterdir():
            flush(file)
        number = max((int(release.name) for release in self.releases()), default=0) + 1
        return staged.rename(self.root / f"{number:06}")

    def activate(self, release: Path) -> None:
        verify(release)
        with self.locked(), replacing(self.root / CURRENT) as scratch:
            scratch.write_text(release.name + "\n")

    def delete(self, release: Path) -> None:
        with self.staging() as doomed:
            release.rename(doomed / release.name)

    def named(self, number: str) -> Path:
        release = self.root / number.zfill(6)
        if release not in self.releases():
            raise StorageError(
                f"{self.root} has no release {number}. `recsys releases` lists them."
            )
        return release


def notes_of(release: Path) -> dict[str, Any]:
    """Return a release's lineage, without checking its files."""
    return read_json(release / MANIFEST)["notes"]


def now() -> str:
    """Return the time as a release's notes state it, in UTC."""
    return datetime.now(UTC).strftime("%Y-%m-%d %H:%M:%S")


def link(source: Path, target: Path) -> None:
    """Share a file between two releases. Published files never change, so this is safe."""
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)
