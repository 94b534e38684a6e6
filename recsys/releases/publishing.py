"""Putting the pipeline's release into a store, and choosing which release is served."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from recsys.common.digests import files_digest
from recsys.common.errors import StorageError
from recsys.common.storage import load_tree
from recsys.data.periods import as_text
from recsys.releases.manifest import MANIFEST, verify, write_manifest
from recsys.releases.store import REMOVED, SERVED, Store, notes_of, now


def export_digest(folders: Sequence[Path]) -> str:
    """Return the digest of the pipeline's release, which every release that stems from it notes."""
    files = [file for folder in folders for file in sorted(folder.iterdir())]
    return files_digest(file for file in files if file.name.startswith((MANIFEST, "index.")))


def store_release(store: Store, folders: Sequence[Path], notes: dict[str, Any]) -> Path:
    """Store the files of these folders as one release, less what was removed. It is not served."""
    notes = verify(folders[0])["notes"] | notes
    for release in store.releases():
        same = ("export", "parent", "verdict", "kind")
        if all(_quick_notes(release).get(key) == notes[key] for key in same) and sound_notes(
            release
        ):
            return release
    with store.staging() as staged:
        if (store.root / REMOVED).exists():
            from recsys.releases.files import load_release
            from recsys.releases.records import Tested
            from recsys.releases.removals import Removals

            whole = load_release(folders[0], for_writing=True)
            whole.tested = load_tree(Tested, folders[-1], "tested")
            Removals.load(store).applied_to(whole).save(staged)
        for file in (file for folder in folders for file in folder.iterdir()):
            if not (staged / file.name).exists():
                shutil.copyfile(file, staged / file.name)
        write_manifest(staged, notes | {"stored": now()})
        return store.add(staged)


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
            earlier = [
                release.name
                for release in store.releases()
                if release < current and _quick_notes(release).get("verdict", SERVED) == SERVED
            ]
            number = sound_notes(current).get("parent")
            if not (number and (store.root / number).exists()):
                if not earlier:
                    raise StorageError(
                        f"No release that was served before {current.name} is stored."
                    )
                number = earlier[-1]
        return serve(store, store.named(number))


def _quick_notes(release: Path) -> dict[str, Any]:
    with suppress(StorageError, KeyError):
        return notes_of(release)
    return {}


def sound_notes(release: Path | None) -> dict[str, Any]:
    """Return a release's notes, or none if it is damaged, as that must not block replacing it."""
    with suppress(StorageError):
        return verify(release)["notes"] if release else {}
    return {}


def prune(store: Store, keep: int) -> int:
    """Delete all but the latest `keep` releases and the current one. Returns how many went."""
    # Entering the staging folder also clears what a killed writer left there.
    with store.staging():
        old = set(store.releases()[:-keep]) - {store.require_current()}
        for release in old:
            store.delete(release)
    return len(old)


def listing(store: Store) -> Iterator[str]:
    """Describe each release in a line, with a star at the current one."""
    line = "{} {:<7} {:<20} {:<12} {:<25} {:<18} {}"
    yield line.format(" ", "release", "stored (UTC)", "origin", "events", "test", "verdict")
    for release in store.releases():
        notes = _quick_notes(release) or {"kind": "damaged", "verdict": ""}
        figures = notes.get("figures", {})
        first, last = figures.get("first event"), figures.get("newest event")
        last = as_text(notes["updated_to"]) if last and "updated_to" in notes else last
        yield line.format(
            *("*" if release == store.current() else " ", release.name, notes.get("stored", "")),
            notes["kind"],
            f"{first[:10]} to {last[:10]}" if first else "",
            " ".join(f"{name} {value:.4f}" for name, value in [*notes.get("test", {}).items()][:1]),
            notes.get("verdict", SERVED),
        )
