"""Changing values in `params.yaml` while keeping its comments and layout."""

from collections.abc import Mapping
from datetime import date
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from recsys.common.nested import assign
from recsys.common.storage import replacing
from recsys.config import GROUPS, Config


def editor() -> YAML:
    """Reads and writes YAML with its comments."""
    yaml = YAML()
    yaml.preserve_quotes, yaml.width = True, 4096
    yaml.indent(sequence=4, offset=2)
    return yaml


def write_values(project: Path, values: Mapping[str, Any]) -> None:
    """Set dotted keys. A key that a newly chosen group lacks is commented out."""
    path, yaml = project / "params.yaml", editor()
    # DVC refuses a params.yaml that holds an unquoted date.
    values = {key: str(v) if isinstance(v, date) else v for key, v in values.items()}
    wanted = Config.load(project).override(values).check().params
    lines = path.read_text(encoding="utf-8-sig").splitlines()
    document = yaml.load("\n".join(lines))
    # The library ties a comment to the key before it, so keys come and go in the text itself.
    groups = [name for name in GROUPS if name in document]
    for name in groups:
        section = document[name]
        if section.fa.flow_style():
            continue
        for key in set(section) - set(wanted[name]):
            row, column = section.lc.key(key)
            lines[row] = f"{lines[row][:column]}# {lines[row][column:]}"
        row, column = section.lc.key("name")
        lines[row] += "".join(
            f"\n{' ' * column}{key}:" for key in wanted[name] if key not in section
        )
    document = yaml.load("\n".join([*lines, ""]))
    for name in groups:
        for key in set(document[name]) - set(wanted[name]):
            del document[name][key]
    if any(key.startswith("sources.") for key in values):
        document["sources"] = wanted["sources"]
    if any(key.startswith("blend.") for key in values):
        document.setdefault("blend", wanted["blend"])
    assign(document, values)
    with replacing(path) as scratch:
        yaml.dump(document, scratch)
