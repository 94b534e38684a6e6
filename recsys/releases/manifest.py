"""A release's manifest: its format, its lineage and the checksum of each file."""

from collections.abc import Container
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from recsys.common.digests import file_digest
from recsys.common.errors import StorageError
from recsys.common.paths import USER_TOWER
from recsys.common.storage import check_format, read_json, write_json
from recsys.common.version import VERSION

FORMAT = 4
MANIFEST = "manifest.json"


def write_manifest(folder: Path, notes: dict[str, Any]) -> None:
    """Write the manifest of every file that the folder now holds."""
    names = sorted(path.name for path in folder.iterdir() if path.name != MANIFEST)
    checksums = _checksums(folder, names)
    manifest = {"format": FORMAT, "recsys": VERSION, "notes": notes, "sha256": checksums}
    write_json(folder / MANIFEST, manifest)


def verify(folder: Path, unread: Container[str] = ()) -> dict[str, Any]:
    """Return the manifest, once every file but the `unread` ones has matched it."""
    manifest: dict[str, Any] = read_json(folder / MANIFEST)
    check_format(manifest.get("format"), FORMAT, folder / MANIFEST)
    if not {"sha256", "notes"} <= set(manifest):
        raise StorageError(f"{folder} is not a release.")
    found = _checksums(folder, [name for name in manifest["sha256"] if name not in unread])
    for name, checksum in found.items():
        if checksum != manifest["sha256"][name]:
            raise StorageError(f"The release {folder} is damaged: {name} is missing or altered.")
    return manifest


def _checksums(folder: Path, names: list[str]) -> dict[str, str | None]:
    def checksum(name: str) -> str | None:
        return file_digest(folder / name) if (folder / name).is_file() else None

    with ThreadPoolExecutor(4) as threads:
        return dict(zip(names, threads.map(checksum, names), strict=True))


def runs_onnx(folder: Path) -> bool:
    """Tell whether a release is served by ONNX Runtime here. Raises if torch cannot either."""
    if (folder / USER_TOWER).exists() and find_spec("onnxruntime"):
        return True
    if not find_spec("torch"):
        raise StorageError(
            f"{folder} is not portable, so it needs the full install of recsys. To serve it here, "
            "set release.portable to true and run `dvc repro`."
        )
    return False
