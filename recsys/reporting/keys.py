"""What goes to W&B, under which keys. The dashboard's panels read the same ones."""

from collections.abc import Mapping
from typing import Any

from recsys.reporting.tracking import Tracker


def log_epoch(tracker: Tracker, row: Mapping[str, float]) -> None:
    """Log one row of the training curves."""
    values = {key: value for key, value in row.items() if key != "epoch"}
    tracker.log(
        {
            "epoch": row["epoch"],
            "train": {key: value for key, value in values.items() if "@" not in key},
            "epoch_validation": {key: value for key, value in values.items() if "@" in key},
        }
    )


def log_evaluation(
    tracker: Tracker, metrics: Mapping[str, Any], details: Mapping[str, Any], share_users: bool
) -> None:
    """Log the metrics, the verdict and the examples."""
    slices = metrics["slices"]["test"]
    baselines = {name: found["test"] for name, found in metrics["baselines"].items()}
    for row in details["recall_at_k"]:
        tracker.log({"recall_at_k": row})
    tower = {part: metrics["tower"][part] for part in ("validation", "test")}
    tracker.log({**metrics, "slices": slices, "baselines": baselines, "tower": tower})
    tracker.table("tables/slices", [{"slice": name, **row} for name, row in slices.items()])
    systems = {"model": metrics["test"], "tower": tower["test"], **baselines}
    tracker.table("tables/baselines", [{"system": name, **row} for name, row in systems.items()])
    tracker.table("tables/verdict", details["verdict"])
    examples = [
        {
            "user": example["user"] if share_users else f"example {number}",
            "recommended": " | ".join(item["title"] for item in example["recommended"]),
            "hits": sum(item["hit"] for item in example["recommended"]),
        }
        | ({"history": " | ".join(example["history"])} if share_users else {})
        for number, example in enumerate(details["examples"], start=1)
    ]
    tracker.table("tables/examples", examples)
