"""A release's manifest: its format, its lineage and the checksum of each file."""

from pathlib import Path
from typing import Any

from recsys.common.digests import file_digest
from recsys.common.errors import StorageError
from recsys.common.storage import check_format, read_json, write_json
from recsys.common.version import VERSION

FORMAT = 3
MANIFEST = "manifest.json"


def write_manifest(folder: Path, notes: dict[str, Any]) -> None:
    """Write the manifest of every file that the folder now holds."""
    files = sorted(path for path in folder.iterdir() if path.name != MANIFEST)
    checksums = {path.name: file_digest(path) for path in files}
    manifest = {"format": FORMAT, "recsys": VERSION, "notes": notes, "sha256": checksums}
    write_json(folder / MANIFEST, manifest)


def verify(folder: Path) -> dict[str, Any]:
    """The manifest, once every file has matched it."""
    manifest: dict[str, Any] = read_json(folder / MANIFEST)
    check_format(manifest.get("format"), FORMAT, folder / MANIFEST)
    if not {"sha256", "notes"} <= set(manifest):
        raise StorageError(f"{folder} is not a release.")
    for name, checksum in manifest["sha256"].items():
        path = folder / name
        if not path.is_file() or file_digest(path) != checksum:
            raise StorageError(f"The release {folder} is damaged: {name} is missing or altered.")
    return manifest
