"""The report of a pipeline run: one HTML file that needs no network."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from recsys.evaluation.verdict import caveats, headline, standing
from recsys.reporting.charts import bars, lines

Json = dict[str, Any]
SOURCES = {
    "model": "what is served",
    "tower": "the two-tower network",
    "popularity": "the most chosen items of all time",
    "recent_popularity": "what is trending",
    "item_knn": "items that have the same users",
    "follows": "what users went on to",
    "transitions": "what came next, by log counts",
    "walks": "where walks through shared users lead",
    "basket": "what shares a basket",
    "ease": "a regression of each item on the others",
    "slim": "a regression of each item on its nearest",
    "buy_again": "the user's own items",
    "tf_idf": "items that are described alike",
}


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
    (first, recall), users = details["headline"], metrics["test"]["users"]
    systems = {"model": metrics, "tower": metrics["tower"], **metrics["baselines"]}
    compared = ["model", "tower", *(row["baseline"] for row in details["verdict"][-1:])]
    by_slice = [
        {"slice": name, "users": ours["users"]}
        | {system: systems[system]["slices"]["test"][name][recall] for system in compared}
        for name, ours in metrics["slices"]["test"].items()
    ]
    overall = {name: found["test"] for name, found in systems.items()}
    monitor, k = training["recipe"]["train"]["monitor"], first.split("@")[1]
    shown = [first, recall, f"hit_rate@{k}", f"coverage@{k}", f"novelty@{k}", f"gini@{k}"]
    tuning = index["tuning"]
    return render(
        "run.html",
        headline=headline(details["verdict"], users),
        loses=any(standing(row, users) == "loses" for row in details["verdict"]),
        caveats=caveats(metrics, data["simulated"]),
        verdict=[row | {"standing": standing(row, users)} for row in details["verdict"]],
        data=data,
        metrics=metrics,
        training=training,
        index=index,
        examples=details["examples"],
        information=details["information"],
        systems=overall,
        meanings=SOURCES,
        first=first,
        recall=recall,
        k=k,
        overall=[{"system": s} | {m: row.get(m) for m in shown} for s, row in overall.items()],
        by_slice=by_slice,
        charts={
            "loss": lines(curves, "epoch", ["loss"], "training loss"),
            "validation": lines(curves, "epoch", [monitor], f"validation {monitor}"),
            "slices": bars(by_slice, "slice", compared, recall),
            "recall": lines(details["recall_at_k"], "k", compared, "recall"),
            "bias": bars(details["popularity_bias"], "items", ["targets", "recommended"], "share"),
            "index": lines(tuning, "effort", ["overlap"], "overlap") if len(tuning) > 1 else "",
        },
    )
