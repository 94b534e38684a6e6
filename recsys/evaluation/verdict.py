"""Saying in words how what is served compares with its strongest baseline."""

from typing import Any

MIN_USERS = 30
"""With fewer test users there is no verdict."""
FEW_USERS = 300


def standing(row: dict[str, Any], users: int) -> str:
    """Return the word for one row of `Comparison.verdict`."""
    if users < MIN_USERS:
        return "no verdict"
    return "wins" if row["low"] > 0 else "loses" if row["high"] < 0 else "level"


def headline(verdict: list[dict[str, Any]], users: int) -> str:
    """Return the verdict as one sentence."""
    if not verdict:
        return "There is no verdict, as no source beside the tower is on."
    if users < MIN_USERS:
        return f"There is no verdict, as only {users} users have a test event."
    verbs = {"loses": "LOSES to", "wins": "beats", "level": "is level with"}
    clauses = [
        f"{verb} its strongest baseline on "
        + " and ".join(f"{row['metric']} ({row['baseline']})" for row in rows)
        for word, verb in verbs.items()
        if (rows := [row for row in verdict if standing(row, users) == word])
    ]
    return f"The model {', and '.join(clauses)}."


def caveats(metrics: dict[str, Any], simulated: bool) -> list[str]:
    """Return what a reader should know before trusting the figures."""
    users, slices = metrics["test"]["users"], metrics["slices"]["test"]
    notes = ["The data is simulated: these figures say nothing about real data."] * simulated
    if (new := slices.get("new_users", {}).get("users", 0)) > users / 2:
        notes.append(
            f"{new} of the {users} test users are new. They have no history to personalise from, "
            "so no model can do much better for them than recent popularity."
        )
    if unruled := metrics.get("without_rules"):
        names = [name for name in metrics["test"] if name.startswith(("ndcg@", "recall@"))]
        costs = (
            f"{n} from {unruled['test'][n]:.4f} to {metrics['test'][n]:.4f}"
            for n in (names[1], names[-2])
        )
        notes.append(
            f"The rules take {' and '.join(costs)}. The verdict is on the lists before the rules, "
            "as the baselines obey none."
        )
    if users < FEW_USERS:
        notes.append(f"Only {users} users have a test event, so the intervals are wide.")
    return notes


def as_text(metrics: dict[str, Any], verdict: list[dict[str, Any]], simulated: bool) -> str:
    """Return the verdict as a table for the terminal."""
    users = metrics["test"]["users"]
    lines = [
        f"{'test':<11}{'served':>7}{'tower':>8}  {'strongest baseline':<26}lead [95% interval]"
    ]
    lines += [
        f"{row['metric']:<11}{row['model']:7.4f}{metrics['tower']['test'][row['metric']]:8.4f}  "
        f"{row['baseline']:<18}{row['theirs']:.4f}  "
        f"{row['mean']:+.4f} [{row['low']:+.4f}, {row['high']:+.4f}]  {standing(row, users)}"
        for row in verdict
    ]
    sentence = f"{headline(verdict, users)} ({users:,} users)"
    return "\n".join([*lines, sentence, *caveats(metrics, simulated)])


def summary(metrics: dict[str, Any], headline: list[str]) -> dict[str, Any]:
    """Return the few figures that DVC tracks, under the keys that they have in `metrics`."""
    found = {part: {m: metrics[part][m] for m in headline} for part in ("validation", "test")}
    tower = {part: {m: metrics["tower"][part][m] for m in headline} for part in found}
    found["test"]["users"] = metrics["test"]["users"]
    rivals = [baseline["test"] for baseline in metrics["baselines"].values()]
    best = {metric: max(rival[metric] for rival in rivals) for metric in headline if rivals}
    return found | {"tower": tower, "best_baseline": best, "overlap": metrics["index"]["overlap"]}
