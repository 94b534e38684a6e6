"""Reading what a stored release knows of its items, in far less time than opening it takes."""

from pathlib import Path
from typing import Any

from recsys.common.storage import load_tree
from recsys.data.facets import Facets


def whole_catalogue(release: Path) -> tuple[Facets, list[str]]:
    """Return the attributes and the ids of the items that the release's pipeline read."""
    return load_tree(Facets, release, "known.facets"), _ids(release, "known")


def item_ids(release: Path) -> set[str]:
    """Return the ids of all its items, with those that a patch added."""
    is_patched = (release / "patch.items.ids.json").exists()
    return {*_ids(release, "known"), *(_ids(release, "patch") if is_patched else ())}


def item_spellings(release: Path) -> dict[str, Any]:
    """Return how its table of items spelt numbers and times."""
    if not (release / "known.spellings.json").exists():
        return {}
    return dict(load_tree(dict[str, Any], release, "known.spellings").get("items", {}))


def _ids(release: Path, part: str) -> list[str]:
    ids: list[str] = load_tree(list[str], release, f"{part}.items.ids")
    return ids
