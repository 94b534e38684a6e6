"""The gate's checks of a new release's data, against that of the release being served."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from recsys.common.settings import Settings, Share
from recsys.common.storage import load_tree

Notes = dict[str, Any]


class GateConfig(Settings):
    """The `gate` section."""

    max_drop: Share = 0.25
    """How far rows, users or described items may fall, and the share dropped rise, as a share."""
    tolerance: Share = 0.05
    """A model that is clearly worse, by over this share of a headline metric, is not served."""


@dataclass
class Check:
    """One comparison of the served release with the new one."""

    name: str
    served: Any
    new: Any
    passed: bool

    def __str__(self) -> str:
        old, new = (f"{x:.4g}" if isinstance(x, float) else x for x in (self.served, self.new))
        return f"{self.name} went from {old} to {new}"


def figures_of(report: Notes) -> Notes:
    """Return what the gate compares, from `reports/data.json`."""
    periods = [time for period in report["periods"].values() for time in period]
    catalogue = report.get("item_table", {})
    return {
        "rows read": report["rows_read"],
        "rows kept": report["rows_kept"],
        "users": report["users"],
        "described items": report["catalogue_items"] - catalogue["ids_with_no_row"]
        if catalogue
        else 0,
        "share dropped": 1 - report["rows_kept"] / report["rows_read"],
        "first event": min(periods, default=None),
        "newest event": report["newest_event"],
        "declared": report["declared"],
    }


def is_same_data(served: Path, old: Notes, new_folder: Path, new: Notes) -> bool:
    """Tell a later export of one log from another data set, even where its file was renamed."""
    if old.get("declared", {}).get("log") == new["declared"]["log"]:
        return True
    before, after = (set(load_tree(list[str], f, "known.items.ids")) for f in (served, new_folder))
    periods: list[Any] = [
        figures.get(key) for figures in (old, new) for key in ("first event", "newest event")
    ]
    overlaps = not all(periods) or (periods[0] <= periods[3] and periods[2] <= periods[1])
    return overlaps and 2 * len(before & after) > min(len(before), len(after))


def data_checks(served: Path, old: Notes, new: Notes, config: GateConfig) -> list[Check]:
    """Compare two exports of one log, on the figures that no change of the params explains."""
    if not old:
        # An earlier version recorded no figures.
        lengths = np.diff(load_tree(np.ndarray, served, "known.histories.offsets"))
        old = {"rows kept": int(lengths.sum()), "users": int(np.count_nonzero(lengths))}
    changed = {
        key for key, value in old.get("declared", {}).items() if new["declared"][key] != value
    }
    names = ["rows read", "rows kept", "users", "share dropped", "newest event"]
    names = ([] if "log" in changed else names[:1]) if "rules" in changed else names
    names += [] if changed & {"catalogue", "rules"} else ["described items"]
    checks = []
    for name in (name for name in names if old.get(name) is not None and new[name] is not None):
        if name == "share dropped":
            passed = new[name] <= old[name] + config.max_drop
        elif name == "newest event":
            start, before, after = map(
                datetime.fromisoformat, (old["first event"], old[name], new[name])
            )
            passed = before - after <= (before - start) / 100
        else:
            passed = new[name] >= old[name] * (1 - config.max_drop)
        checks.append(Check(name, old[name], new[name], passed))
    return checks
