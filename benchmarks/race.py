"""Validation NDCG@10 against training time, beside RecTools, RecBole, torch-rechub and implicit.

python benchmarks/race.py [--budget SHARE] [DATA ...]

Every system gets the same events, with ids alone, and one core; a core runs one system at a time.
The curves go to reports/race.json and reports/race.svg.
"""

import argparse
import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from common import ROOT, load, one_job_a_core, print_table, run_peer, stopwatch

from recsys.common.storage import write_json
from recsys.data.dataset import Part
from recsys.data.serving_data import ServingData
from recsys.evaluation.folds import Fold
from recsys.releases.release import Release
from recsys.reporting.charts import drawing
from recsys.retrieval.retriever import Retriever
from recsys.training.fit import fit

IDS_ALONE = {
    "split.name": "leave_one_out",
    "data.item_features": {},
    "data.user_features": {},
    "model.time_gaps": False,
    "train.threads": 1,
    "train.validation_users": 1,
}
# Our learning rate falls to zero over a run, so each point is a run of its own.
OUR_EPOCHS = {"amazon-beauty": [1, 2, 3, 4, 6, 8, 16], "ml-1m": [1, 2, 4]}
SAMPLED = {"batch_size": 128, "loss": "sampled_softmax", "n_negatives": 64}
SCRIPTS = {"torch-rechub": "race_rechub.py"}


def sasrec(length, dropout):
    rectools = {"n_factors": 64, "n_blocks": 2, "n_heads": 2, "loss": "softmax", "lr": 0.003}
    recbole = {
        "hidden_size": 64,
        "inner_size": 128,
        "train_batch_size": 256,
        "learning_rate": 0.002,
    }
    recbole |= {"hidden_dropout_prob": dropout, "attn_dropout_prob": dropout}
    return (
        rectools | {"session_max_len": length, "dropout_rate": dropout, "batch_size": 64},
        recbole | {"MAX_ITEM_LIST_LENGTH": min(length, 20)},
    )


# Each peer's seconds at most, and its settings.
PEERS = {
    "ml-1m": {
        "rectools": (1000, sasrec(100, 0.1)[0]),
        "recbole": (300, sasrec(100, 0.1)[1]),
        "torch-rechub": (60, {"length": 10, "negatives": 32}),
        "implicit": (20, {"factors": 64, "regularization": 30, "alpha": 2}),
    },
    "amazon-beauty": {
        "rectools": (600, sasrec(15, 0.4)[0] | SAMPLED),
        "recbole": (450, sasrec(15, 0.4)[1]),
        "torch-rechub": (60, {"length": 10, "negatives": 32}),
        "implicit": (20, {"factors": 256, "regularization": 30, "alpha": 20}),
    },
}


def ours(name):
    config, dataset = load(IDS_ALONE | {"data.name": name})
    task = Fold.build(dataset, Part.VALIDATION, sys.maxsize)
    known = ServingData.as_of(dataset, Part.VALIDATION)
    curve = []
    for epochs in OUR_EPOCHS[name]:
        with stopwatch() as seconds:
            model = fit(dataset, config.override({"train.epochs": epochs}).recipe).model
        ranking = Retriever(Release.build(model, known)).rank(known.queries(task.users), 11)
        curve.append([seconds[0], float(task.hits(ranking).by_user("ndcg@10").mean())])
    return curve


def theirs(name, peer, share):
    _, dataset = load(IDS_ALONE | {"data.name": name})
    events = dataset.before(Part.VALIDATION)
    task = Fold.build(dataset, Part.VALIDATION, sys.maxsize)
    budget, model = PEERS[name][peer]
    with TemporaryDirectory() as folder:
        path = Path(folder, "events.npz")
        columns = {"users": events.owners, "items": events.items, "targets": task.target_items}
        np.savez(path, **columns, item_count=len(dataset.items))
        settings = json.dumps({"budget": budget * share, "model": model})
        return run_peer(peer, SCRIPTS.get(peer, f"race_{peer}.py"), path, settings, threads=1)


def plot(curves):
    with drawing(size=(9, 3.2)) as chart:
        figure = chart.axes.figure
        chart.axes.remove()
        for axes, (name, systems) in zip(
            figure.subplots(1, len(curves), squeeze=False)[0], curves.items(), strict=True
        ):
            lines = [axes.plot(*np.transpose(curve), ".-")[0] for curve in systems.values()]
            axes.set(
                title=name, xscale="log", xlabel="seconds on one core", ylabel="validation NDCG@10"
            )
            axes.xaxis.set(major_formatter="{x:g}", minor_formatter="")
        figure.legend(lines, systems, loc="outside upper center", ncols=len(systems))
    return chart.svg


def standings(name, curves):
    for peer in PEERS[name]:
        seconds, best = max(curves[peer], key=lambda point: point[1])
        needed = next((spent for spent, ndcg in curves["recsys"] if ndcg >= best), np.nan)
        row = {"data": name, "peer": peer, "best NDCG@10": best, "at (s)": seconds}
        yield row | {"ran (s)": curves[peer][-1][0], "ours (s)": needed, "ratio": seconds / needed}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="*", default=list(PEERS))
    parser.add_argument("--budget", type=float, default=1.0, help="multiplies each peer's seconds")
    options = parser.parse_args()
    with one_job_a_core() as cores:
        entries = [(name, peer) for name in options.data for peer in PEERS[name]]
        entries.sort(key=lambda entry: -PEERS[entry[0]][entry[1]][0])
        runs = {(name, "recsys"): cores.submit(ours, name) for name in options.data}
        runs |= {entry: cores.submit(theirs, *entry, options.budget) for entry in entries}
        curves = {name: {} for name in options.data}
        for (name, system), run in runs.items():
            curves[name][system] = run.result()
    write_json(ROOT / "reports/race.json", curves)
    (ROOT / "reports/race.svg").write_text(plot(curves))
    print_table([row for name in curves for row in standings(name, curves[name])])
