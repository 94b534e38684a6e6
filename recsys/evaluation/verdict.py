"""Saying in words how the model compares with the baselines, and what limits the comparison."""

from typing import Any

FEW_USERS = 300


def standing(row: dict[str, Any]) -> str:
    """For one row of `Comparison.verdict`."""
    if row["mean"] < 0:
        return "loses" if row["high"] < 0 else "loses, within noise"
    if row["mean"] == 0:
        return "ties"
    return "wins" if row["low"] > 0 else "wins, within noise"


def headline(verdict: list[dict[str, Any]]) -> str:
    losses = [f"{row['baseline']} on {row['metric']}" for row in verdict if row["mean"] < 0]
    if losses:
        return f"The model LOSES to {', and to '.join(losses)}."
    if all(standing(row) == "wins" for row in verdict):
        return "The model beats every baseline."
    return "The model loses to no baseline, but is level with at least one, within noise."


def caveats(metrics: dict[str, Any], simulated: bool) -> list[str]:
    users, slices = metrics["test"]["users"], metrics["slices"]["test"]
    notes = ["The data is simulated: these figures say nothing about real data."] * simulated
    if (new := slices.get("new_users", {}).get("users", 0)) > users / 2:
        notes.append(
            f"{new} of the {users} test users are new. They have no history to personalise from, "
            "so no model can do much better for them than recent popularity."
        )
    if users < FEW_USERS:
        notes.append(f"Only {users} users have a test event, so the intervals are wide.")
    return notes


def as_text(metrics: dict[str, Any], verdict: list[dict[str, Any]], simulated: bool) -> str:
    lines = [f"{'test':<11}{'model':>7}  {'baseline':<26}lead, with its 95% interval"]
    lines += [
        f"{row['metric']:<11}{row['model']:7.4f}  {row['baseline']:<18}{row['theirs']:.4f}  "
        f"{row['mean']:+.4f} [{row['low']:+.4f}, {row['high']:+.4f}]  {standing(row)}"
        for row in sorted(verdict, key=lambda row: row["metric"])
    ]
    summary = f"{headline(verdict)} ({metrics['test']['users']:,} users)"
    return "\n".join([*lines, summary, *caveats(metrics, simulated)])
