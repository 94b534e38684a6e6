"""Putting the pipeline's release into a store, and choosing which release is served."""

import logging
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from recsys.common.digests import files_digest
from recsys.common.errors import StorageError
from recsys.common.storage import load_tree
from recsys.releases.manifest import MANIFEST, verify, write_manifest
from recsys.releases.store import REMOVED, Store, notes_of

logger = logging.getLogger(__name__)


def publish_export(store: Store, folders: Sequence[Path], commit: str | None) -> tuple[Path, str]:
    """Publish the export whose files are in `folders`. Returns its release and its digest."""
    notes = verify(folders[0])["notes"]
    files = [file for folder in folders for file in sorted(folder.iterdir())]
    export = files_digest(file for file in files if file.name.startswith((MANIFEST, "index.")))
    with store.staging() as staged:
        current = store.current()
        served = _sound_notes(current)
        if current and served.get("export") == export:
            logger.info("Release %s already stems from this export.", current.name)
            return current, export
        for file in files:
            shutil.copyfile(file, staged / file.name)
        notes |= {"kind": "pipeline", "export": export, "commit": commit}
        notes |= {"parent": current.name if current else None}
        latest = int(load_tree(np.ndarray, staged, "known.histories.times").max())
        is_behind = served.get("updated_to", latest) > latest
        write_manifest(staged, notes)
        release = store.add(staged)
        if is_behind:
            logger.warning(
                "Release %s is stored but NOT served: the current one has been updated with later "
                "events. Add those to the data, or run `recsys rollback %s` to serve it anyway.",
                *[release.name] * 2,
            )
            return release, export
        release = serve_new(store, release)
        logger.info("Published release %s.", release.name)
        return release, export


def serve_new(store: Store, release: Path) -> Path:
    """As `serve`, for a release just added: no copy stays that holds what was removed."""
    if (served := serve(store, release)) != release:
        store.delete(release)
    return served


def serve(store: Store, release: Path) -> Path:
    """Make it current, less any items and users that were removed. Returns what is then served."""
    with store.locked():
        if (store.root / REMOVED).exists():
            from recsys.releases.files import load_release
            from recsys.releases.removals import Removals

            removals, parent = Removals.load(store), notes_of(release)["parent"]
            if removals.items or removals.users:
                release = removals.enforced(store, load_release(release, True), parent=parent)
        store.activate(release)
    return release


def roll_back(store: Store, number: str | None) -> Path:
    """Serve the numbered release, or by default the one that the current one replaced."""
    with store.locked():
        current = store.require_current()
        if number is None:
            earlier = [release.name for release in store.releases() if release < current]
            parent = _sound_notes(current).get("parent", earlier[-1] if earlier else None)
            if parent is None:
                raise StorageError(f"Release {current.name} replaced none.")
            number = parent
        return serve(store, store.named(number))


def _sound_notes(release: Path | None) -> dict[str, Any]:
    """Empty for a damaged release, which must never stand in the way of replacing it."""
    with suppress(StorageError):
        return verify(release)["notes"] if release else {}
    return {}


def prune(store: Store, keep: int) -> int:
    """Delete all but the latest `keep` releases and the current one. Returns how many went."""
    with store.locked():
        old = set(store.releases()[:-keep]) - {store.require_current()}
        for release in old:
            store.delete(release)
    return len(old)


def listing(store: Store) -> Iterator[str]:
    """Describe each release in a line, with a star at the current one."""
    current = store.require_current()
    for release in store.releases():
        try:
            notes = notes_of(release)
            about = f"{notes['kind']:<12} from export {notes['export'][:8]}"
        except StorageError:
            about = "damaged"
        yield f"{'*' if release == current else ' '} {release.name}  {about}"
