"""`recsys set-items`."""

from recsys.common import paths
from recsys.config import Config
from recsys.releases.store import Store
from recsys.updates import attributes


def set_items(items: str) -> None:
    table = attributes.set_items(Store(paths.STORE), Config.load().data, items)
    print(f"Set {', '.join(table.features)} of {len(table.ids):,} items.")
