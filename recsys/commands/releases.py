"""The commands that look after the store of releases."""

from pathlib import Path

from recsys import layout
from recsys.data.labels import clean_label
from recsys.errors import ConfigError, QueryError, StorageError
from recsys.retrieval.publishing import roll_back
from recsys.retrieval.store import Store, notes_of


def show() -> None:
    store = Store(layout.STORE)
    current = store.require_current()
    for release in store.releases():
        try:
            notes = notes_of(release)
            about = f"{notes['kind']:<12} from export {notes['export'][:8]}"
        except StorageError:
            about = "damaged"
        print(f"{'*' if release == current else ' '} {release.name}  {about}")


def publish() -> None:
    from recsys.config import Config
    from recsys.stages.publish import run

    run(Config.load())


def rollback(number: str | None) -> None:
    print(f"Release {roll_back(Store(layout.STORE), number).name} is now served.")


def prune(keep: int) -> None:
    store = Store(layout.STORE)
    with store.locked():
        old = set(store.releases()[:-keep]) - {store.require_current()}
        for release in old:
            store.delete(release)
    print(f"Deleted {len(old)} releases.")


def add_items(items: str) -> None:
    from recsys.config import Config
    from recsys.retrieval import edits
    from recsys.retrieval.removals import Removals
    from recsys.retrieval.versions import Stored, Version
    from recsys.updates.arrivals import read_catalogue

    store = Store(layout.STORE)
    with store.locked():
        stored = Stored.load(store.require_current())
        table = read_catalogue(Config.load().data, stored.current.release.knowledge, items)
        release = edits.add_items(stored.current.release, table.ids, table.features, table.titles)
        folder = stored.derive(store, "items", Version(release, stored.current.state))
        if (removals := Removals.load(store)).items & set(table.ids):
            removals.items -= set(table.ids)
            removals.save(store)
        store.activate(folder)
    print(f"Published release {folder.name}. Items added or changed: {len(table.ids):,}.")


def remove(items: list[str], users: list[str]) -> None:
    from recsys.retrieval.removals import Removals
    from recsys.retrieval.versions import Stored

    if not (items or users):
        raise QueryError("Name what to remove, with --items or --users.")
    items, users = [*map(clean_label, items)], [*map(clean_label, users)]
    store = Store(layout.STORE)
    with store.locked():
        stored = Stored.load(store.require_current())
        known = stored.current.release.knowledge
        for side, ids, entities in [("item", items, known.items), ("user", users, known.users)]:
            if len(unknown := (entities.find(ids) < 0).nonzero()[0]):
                raise QueryError(f"The current release has no {side} {ids[unknown[0]]!r}.")
        removals = Removals.load(store)
        removals.add(items, users)
        folder = removals.enforced(store, stored)
        removals.save(store)
        store.activate(folder)
    print(f"Release {folder.name} is now served.")
    if users:
        print("Older releases still hold these users. `recsys prune --keep 1` deletes them.")


def export(folder: Path, release: Path) -> None:
    from recsys.retrieval.patches import load_patched
    from recsys.retrieval.portable import write_item_vectors, write_user_tower

    loaded = load_patched(release)
    write_item_vectors(loaded, folder / "items.parquet")
    print(f"Wrote {folder / 'items.parquet'}")
    tower = folder / "user_tower.onnx"
    try:
        write_user_tower(loaded, tower)
        print(f"Wrote {tower}")
    except ConfigError as error:
        if tower.exists():
            raise ConfigError(f"{tower} is from an earlier export. {error}") from None
        print(f"Left out {tower}. {error}")
