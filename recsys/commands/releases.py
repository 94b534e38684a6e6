"""The commands that look after the store of releases."""

from pathlib import Path

from recsys.common import paths
from recsys.releases import publishing
from recsys.releases.store import Store


def show() -> None:
    print(*publishing.listing(Store(paths.STORE)), sep="\n")


def rollback(number: str | None) -> None:
    print(f"Release {publishing.roll_back(Store(paths.STORE), number).name} is now served.")


def prune(keep: int) -> None:
    print(f"Deleted {publishing.prune(Store(paths.STORE), keep)} releases.")


def remove(items: list[str], users: list[str]) -> None:
    from recsys.releases.removals import remove

    print(f"Release {remove(Store(paths.STORE), items, users).name} is now served.")
    if users:
        print("Older releases still hold these users. `recsys prune --keep 1` deletes them.")


def export(folder: Path, release: Path) -> None:
    from recsys.retrieval.portable import write_portable

    for line in write_portable(release, folder):
        print(line)


def promote(number: str) -> None:
    from recsys.updates.publishing import promote

    store = Store(paths.STORE)
    print(f"Release {promote(store, store.named(number)).name} is now served.")
