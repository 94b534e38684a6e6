"""A release stored as its differences from the last whole one: only the rows that changed."""

from collections.abc import Container
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

from recsys.common.storage import Columns, load_tree, save_arrays, save_tree
from recsys.data.dataset import Entities
from recsys.data.facets import Facets
from recsys.data.features import Features
from recsys.data.histories import Histories
from recsys.releases.release import OPTIMIZER, Release, with_arrays

PREFIX = "patch"
ROWS = f"{PREFIX}.safetensors"
PRIORS = "item_priors"
OPTIONAL = ("engagement", "engaged_to", "listed_from")


@dataclass
class Additions:
    """Users or items that were appended or described anew."""

    ids: list[str]
    first_row: int
    features: Features
    """From `first_row` on."""


@dataclass
class Patch:
    """The changes that are not rows of an array."""

    users: Additions
    items: Additions
    first_title: int
    titles: list[str | None]
    active_users: np.ndarray
    histories: Histories
    """The whole histories of the `active_users`."""
    facets: Facets | None = None


def save_patch(base: Release, new: Release, folder: Path) -> None:
    """Write the differences of `new` from `base`."""
    from recsys.models.files import weights_of

    old, data = base.data, new.data
    lengths = old.histories.extended(len(data.users)).lengths
    active = np.flatnonzero(data.histories.lengths != lengths)
    first_title = len(old.titles) * (data.titles[: len(old.titles)] == old.titles)
    patch = Patch(
        _additions(old.users, data.users),
        _additions(old.items, data.items),
        first_title,
        data.titles[first_title:],
        active,
        data.histories.take(active),
        None if data.facets is old.facets else data.facets,
    )
    save_tree(patch, folder, PREFIX)
    # Every prior moves as counts fade, so priors are stored apart from the vectors that moved.
    before, after = (weights_of(each.model) | _arrays(each) for each in (base, new))
    after |= {"item_vectors": new.item_vectors.copy(), PRIORS: new.item_vectors[:, -1].copy()}
    after["item_vectors"][: len(base.item_vectors), -1] = base.item_vectors[:, -1]
    save_rows(before, after, folder / ROWS)
    save_rows(base.optimizer, new.optimizer, folder / f"{PREFIX}.{OPTIMIZER}")


def apply_patch(base: Release, folder: Path) -> Release:
    """`base` itself if the folder has no patch."""
    if not (folder / ROWS).exists():
        return base
    patch: Patch = load_tree(Patch, folder, PREFIX)
    old, arrays = base.data, _arrays(base)
    arrays = apply_rows(arrays, folder / ROWS, {*arrays, *OPTIONAL, PRIORS})
    users = _with(old.users, patch.users, arrays.pop("user_rows"))
    data = replace(
        old,
        users=users,
        items=_with(old.items, patch.items, arrays.pop("item_rows")),
        titles=old.titles[: patch.first_title] + patch.titles,
        facets=old.facets if patch.facets is None else patch.facets,
        available=arrays.pop("available"),
        recent=arrays.pop("recent"),
        half_lives=arrays.pop("half_lives"),
        engagement=arrays.pop("engagement", None),
        engaged_to=arrays.pop("engaged_to", None),
        listed_from=arrays.pop("listed_from", None),
        histories=old.histories.extended(len(users)).replacing(patch.active_users, patch.histories),
    )
    vectors = arrays.pop("item_vectors")
    if not np.array_equal(priors := arrays.pop(PRIORS, vectors[:, -1]), vectors[:, -1]):
        vectors = np.column_stack([vectors[:, :-1], priors])
    configs = {name: fitted.source for name, fitted in base.sources.items()}
    keys = [key for key in arrays if key.startswith("sources.")]
    sources = with_arrays(configs, {key: arrays.pop(key) for key in keys})
    encoder = base.encoder.with_weights(lambda old: apply_rows(old, folder / ROWS, old))
    optimizer = base.optimizer and apply_rows(base.optimizer, folder / f"{PREFIX}.{OPTIMIZER}")
    patched = replace(base, encoder=encoder, data=data, item_vectors=vectors, sources=sources)
    return replace(patched, optimizer=optimizer, patches=base)


def save_rows(old: Columns, new: Columns, path: Path) -> None:
    """Store the rows of `new` that differ from `old`, or all of an array that changed shape."""
    stored: Columns = {}
    for name, array in new.items():
        before = old.get(name, array.ravel()[:0])
        if not array.ndim or before.shape[1:] != array.shape[1:] or len(before) > len(array):
            stored[name] = np.array(array, order="C")
        elif len(rows := changed_rows(before, array)):
            stored |= {f"{name}:rows": rows, f"{name}:values": array[rows]}
    save_arrays(stored, path)


def apply_rows(old: Columns, path: Path, names: Container[str] | None = None) -> Columns:
    """Return `old` with the rows that `save_rows` stored, of the named arrays or of all."""
    stored = load_file(path)
    if names is not None:
        stored = {key: array for key, array in stored.items() if key.partition(":")[0] in names}
    arrays = old | {name: array for name, array in stored.items() if ":" not in name}
    for name in (key.removesuffix(":rows") for key in stored if key.endswith(":rows")):
        rows, values = stored[f"{name}:rows"], stored[f"{name}:values"]
        if name in old and not old[name].ndim:
            arrays[name] = values.reshape(())
            continue
        before = old.get(name, values[:0])
        arrays[name] = np.concatenate([before, values[rows >= len(before)]])
        arrays[name][rows] = values
    return arrays


def changed_rows(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Return the rows of `new` that differ from `old`, or lie past its end."""
    differs = np.ones(len(new), dtype=bool)
    if len(old):
        differs[: len(old)] = (old != new[: len(old)]).reshape(len(old), -1).any(axis=1)
    return np.flatnonzero(differs)


def _arrays(release: Release) -> Columns:
    data = release.data
    optional = {name: getattr(data, name) for name in OPTIONAL}
    return (
        {
            "item_vectors": release.item_vectors,
            "user_rows": data.users.id_rows,
            "item_rows": data.items.id_rows,
            "available": data.available,
            "recent": data.recent,
            "half_lives": data.half_lives,
        }
        | {name: array for name, array in optional.items() if array is not None}
        | release.source_arrays()
    )


def _additions(old: Entities, new: Entities) -> Additions:
    pairs = [(getattr(old.features, name), getattr(new.features, name)) for name in _FEATURE_ARRAYS]
    first = len(old) * all(np.array_equal(was, now[: len(was)]) for was, now in pairs)
    features = replace(new.features.take(np.arange(first, len(new))), fields=[])
    return Additions(new.ids[len(old) :], first, features)


def _with(old: Entities, added: Additions, id_rows: np.ndarray) -> Entities:
    kept = old.features if added.first_row else old.features.take(np.arange(0))
    features = kept.followed_by(added.features)
    return replace(old, ids=old.ids + added.ids, id_rows=id_rows, features=features)


_FEATURE_ARRAYS = ("offsets", "tokens", "weights", "vectors")
