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
                node[parent] = short if isinstance(node.get(parent), str) else {}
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
