"""Bringing a project's files up to the installed version, as a three-way merge of their YAML."""

import os
import shlex
import shutil
import sysconfig
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

from recsys.common.errors import ConfigError
from recsys.common.paths import TEMPLATE
from recsys.common.storage import replacing
from recsys.config import read_yaml
from recsys.project.params_file import editor

EARLIER = Path(__file__).parent / "earlier"
"""For each earlier version, those of its files that have changed since."""
ABSENT = object()


def upgrade(project: Path) -> list[str]:
    """Add new files, and merge changes into the others. Returns a line for each that changed."""
    configs = sorted(path.relative_to(TEMPLATE) for path in TEMPLATE.glob("configs/*/*.yaml"))
    # Everything is read before anything is written, so that a broken file changes nothing.
    names = [Path("params.yaml"), Path("dvc.yaml")]
    names += [name for name in configs if (project / name).exists()]
    merged = {name: document for name in names if (document := _merged(project, name))}
    added = [name for name in configs if name not in names]
    if Path("dvc.yaml") in merged:
        pin_commands(merged[Path("dvc.yaml")])
    for name in added:
        with replacing(project / name) as scratch:
            shutil.copyfile(TEMPLATE / name, scratch)
    # The pipeline goes last: an interrupted upgrade must still be asked for.
    for name in sorted(merged, key=lambda name: name.name == "dvc.yaml"):
        with replacing(project / name) as scratch:
            editor().dump(merged[name], scratch)
    return [f"Added {name}" for name in added] + [f"Updated {name}" for name in merged]


def pin_commands(pipeline: Any) -> None:
    """Let the stages find this installation where it is not on the PATH, as under cron."""
    if os.name == "posix" and "always_changed" in pipeline["stages"].get("check", {}):
        # Appended, so that an active environment comes first, as on another machine.
        path = f'"$PATH":{shlex.quote(sysconfig.get_path("scripts"))}'
        for stage in pipeline["stages"].values():
            if str(stage.get("cmd")).startswith("recsys stage "):
                stage["cmd"] = f"env PATH={path} {stage['cmd']}"


def require_upgraded(project: Path) -> None:
    """Raise if the project's pipeline is that of an earlier version."""
    if _merged(project, Path("dvc.yaml")):
        raise ConfigError("This project is from an earlier recsys. Run `recsys upgrade`.")


def _merged(project: Path, name: Path) -> Any:
    """Return the file's upgraded document, or None if it needs no change."""
    own = read_yaml(project / name)
    if not (earlier := sorted(EARLIER.glob(f"*/{name.as_posix()}"))):
        return None
    # The project began from the version that its file is most like.
    base = max(map(read_yaml, [TEMPLATE / name, *earlier]), key=lambda it: _likeness(it, own))
    document = _merge(base, editor().load(project / name), editor().load(TEMPLATE / name))
    return None if document == own else document


def _likeness(first: Any, second: Any) -> float:
    return SequenceMatcher(None, repr(first).split(), repr(second).split(), autojunk=False).ratio()


def _merge(base: Any, own: Any, new: Any) -> Any:
    """Make in `own` the changes from `base` to `new`. A value that the user changed stays."""
    if all(isinstance(value, dict) for value in (base, own, new)):
        place = 0
        for key in [*new, *(key for key in base if key not in new)]:
            value = _merge(*(mapping.get(key, ABSENT) for mapping in (base, own, new)))
            if value is ABSENT:
                own.pop(key, None)
                continue
            if key not in own:
                own.insert(place, key, value)
            own[key], place = value, list(own).index(key) + 1
        return own
    if own == base:
        return own if new == base else new
    if all(isinstance(value, list) for value in (base, own, new)):
        for dropped in (value for value in base if value not in new and value in own):
            own.remove(dropped)
        own.extend([value for value in new if value not in base and value not in own])
    return own
