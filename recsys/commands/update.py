"""`recsys update` and `recsys add-items`."""

from typing import Any

from recsys.common import paths
from recsys.config import Config
from recsys.releases.store import Store
from recsys.updates.inbox import apply_each
from recsys.updates.updater import Updater


def full(events: str, items: str | None, users: str | None) -> None:
    _updater().full(events, items, users)


def incremental(events: str, watch: float | None) -> int:
    # The params are read again for each file, as a watch outlives them.
    _updater()
    return int(apply_each(events, watch, lambda file: _updater().incremental(file)) > 0)


def add_items(items: str) -> None:
    release, count = _updater().add_items(items)
    print(f"Published release {release.name}. Items added or changed: {count:,}.")


def _updater() -> Updater:
    config = Config.load().check()

    def log(name: str, notes: dict[str, Any]) -> None:
        group, name = f"updates-{notes['export'][:8]}", f"{notes['kind']}-{name}"
        with config.track("update", group, notes["data"], name) as tracker:
            tracker.log({"update": notes["update"]})

    hardware = config.recipe.train.model_dump(include={"device", "threads", "precision"})
    return Updater(Store(paths.STORE), config.data, config.update, config.index, hardware, log)
