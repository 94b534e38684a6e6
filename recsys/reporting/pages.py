"""The report of a pipeline run: one HTML file that needs no network."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from recsys.evaluation.verdict import caveats, headline, standing
from recsys.reporting.charts import bars, lines

Json = dict[str, Any]


def render(template: str, **values: Any) -> str:
    """Fill in a template. All text is escaped."""
    pages = Environment(
        loader=PackageLoader("recsys.reporting"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters["cell"] = cell
    return pages.get_template(template).render(values)


def cell(value: object) -> str:
    """What was not computed is a dash, never zero."""
    if isinstance(value, float):
        return f"{value:.4f}" if abs(value) >= 0.01 or not value else f"{value:.3g}"
    return "–" if value is None else f"{value:,}" if type(value) is int else str(value)


def run_report(
    data: Json, metrics: Json, details: Json, training: Json, index: Json, curves: list[Json]
) -> str:
    """Return the HTML of `reports/report.html`."""
    first, recall = details["headline"]
    systems = {"model": metrics["slices"]["test"]}
    systems |= {name: found["slices"]["test"] for name, found in metrics["baselines"].items()}
    by_slice = [
        {"slice": name, "users": ours["users"]} | {s: systems[s][name][recall] for s in systems}
        for name, ours in systems["model"].items()
    ]
    overall = {"model": metrics["test"]} | {n: b["test"] for n, b in metrics["baselines"].items()}
    monitor, k = training["recipe"]["train"]["monitor"], first.split("@")[1]
    shown = [first, recall, f"hit_rate@{k}", f"coverage@{k}", f"novelty@{k}", f"gini@{k}"]
    tuning = index["tuning"]
    return render(
        "run.html",
        headline=headline(details["verdict"]),
        loses=any(row["mean"] < 0 for row in details["verdict"]),
        caveats=caveats(metrics, data["simulated"]),
        verdict=[row | {"standing": standing(row)} for row in details["verdict"]],
        data=data,
        metrics=metrics,
        training=training,
        index=index,
        examples=details["examples"],
        information=details["information"],
        first=first,
        recall=recall,
        k=k,
        overall=[{"system": s} | {m: row.get(m) for m in shown} for s, row in overall.items()],
        by_slice=by_slice,
        charts={
            "loss": lines(curves, "epoch", ["loss"], "training loss"),
            "validation": lines(curves, "epoch", [monitor], f"validation {monitor}"),
            "slices": bars(by_slice, "slice", list(systems), recall),
            "recall": lines(details["recall_at_k"], "k", list(systems), "recall"),
            "bias": bars(details["popularity_bias"], "items", ["targets", "recommended"], "share"),
            "index": lines(tuning, "effort", ["overlap"], "overlap") if len(tuning) > 1 else "",
        },
    )
