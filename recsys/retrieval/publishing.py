"""Putting releases into a store, and choosing which one is served."""

import logging
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from recsys.retrieval.manifest import MANIFEST, verify, write_manifest
from recsys.retrieval.store import Store, notes_of
from recsys.storage import files_digest

logger = logging.getLogger(__name__)


def publish_export(store: Store, folders: Sequence[Path], lineage: dict[str, Any]) -> Path:
    """Publish the pipeline's release, whose files are in `folders`, unless it is served already."""
    notes = verify(folders[0])["notes"]
    files = [file for folder in folders for file in sorted(folder.iterdir())]
    export = files_digest(file for file in files if file.name == MANIFEST or "index" in file.name)
    with store.staging() as staged:
        current = store.current()
        if current and notes_of(current).get("export") == export:
            logger.info("Release %s already stems from this export.", current.name)
            return current
        for file in files:
            shutil.copyfile(file, staged / file.name)
        parent = current.name if current else None
        write_manifest(
            staged, notes | lineage | {"kind": "pipeline", "export": export, "parent": parent}
        )
        release = store.add(staged)
        store.activate(release)
        logger.info("Published release %s.", release.name)
        return release
