"""Nested mappings, addressed by dotted keys."""

from collections.abc import Mapping
from typing import Any


def assign(params: dict[str, Any], values: Mapping[str, Any]) -> None:
    """Set dotted keys in place."""
    for key, value in values.items():
        *parents, leaf = key.split(".")
        node = params
        for parent in parents:
            if not isinstance(node.get(parent), dict):
                # A table or a feature may be written as its path or its kind alone.
                short = {"kind" if node is not params.get("data") else "path": node.get(parent)}
                is_short = isinstance(node.get(parent), str) and key.startswith("data.")
                node[parent] = short if is_short else {}
            node = node[parent]
        node[leaf] = value


def flatten(values: Mapping[str, Any], separator: str = ".") -> dict[str, Any]:
    """Return nested mappings as one, with the keys joined by `separator`."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        if isinstance(value, Mapping):
            flat |= {f"{key}{separator}{k}": v for k, v in flatten(value, separator).items()}
        else:
            flat[key] = value
    return flat


def merged(base: Mapping[str, Any], changes: Mapping[str, Any], depth: int = 0) -> dict[str, Any]:
    """Return `base` with the changes made at every depth.

    An empty mapping empties what it meets, and below the top a null removes its key.

    >>> merged({"a": {"x": 1, "y": 2, "z": 3}, "b": {"x": 1}}, {"a": {"x": 0, "z": None}, "b": {}})
    {'a': {'x': 0, 'y': 2}, 'b': {}}
    """
    result = dict(base)
    for key, value in changes.items():
        old = result.get(key)
        if isinstance(value, Mapping) and value and isinstance(old, Mapping | str):
            short = {"kind" if depth else "path": old}
            result[key] = merged(short if isinstance(old, str) else old, value, depth + 1)
        elif value is None and depth:
            result.pop(key, None)
        else:
            result[key] = value
    return result
