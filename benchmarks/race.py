"""Validation NDCG@10 against training time, beside RecTools, RecBole, torch-rechub, ALS and EASE.

python benchmarks/race.py [--seeds N] [--budget SHARE] [--peers NAME,...] [--resume] [DATA ...]

Every system gets the same events, with ids alone, float32 and one core; a core runs one system at a
time. A peer's settings are compared on the first seed, and its best then runs on the others.
The curves go to reports/race.json and reports/race.svg. The whole race takes three CPU hours, so
each of a peer's runs is kept in reports/race, where `--resume` finds it.
"""

import argparse
import json
import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from common import ROOT, load, one_job_a_core, print_table, run_peer, stopwatch

from recsys.common.digests import json_digest
from recsys.common.storage import read_json, write_json
from recsys.data.dataset import Part
from recsys.data.serving_data import ServingData
from recsys.evaluation.folds import Fold
from recsys.releases.release import Release
from recsys.reporting.charts import drawing
from recsys.retrieval.retriever import Retriever
from recsys.sources.ranking import Allowed, Ranking
from recsys.training.fit import fit

IDS_ALONE = {
    "split.name": "leave_one_out",
    "data.item_features": {},
    "data.user_features": {},
    "model.time_gaps": False,
    "train.threads": 1,
    "train.precision": "float32",
    "train.validation_users": 1,
}
# As narrow as the neural peers' settings, and chosen like theirs for a short race.
SMALL_TOWER = {
    "model.name": "attention",
    "model.dimension": 64,
    "model.blocks": 1,
    "model.max_length": 32,
    "negatives.count": 512,
    "train.batch_size": 2048,
    "train.learning_rate": 0.01,
}
OUR_DROPOUT = {"amazon-beauty": {"model.dropout": 0.2}, "ml-1m": {}}
OURS, MAX_EPOCHS = ("our tower", "our transitions"), 12
SAMPLED = {"batch_size": 128, "loss": "sampled_softmax", "n_negatives": 64}
# Our training reuses freed memory. Without this, a third of RecTools' time goes on page faults.
KEEP_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**32)}
RUNS = ROOT / "reports/race"
SCRIPTS, ENVIRONMENTS = {"torch-rechub": "race_rechub.py"}, {"ease": "implicit"}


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


def als(factors, pairs):
    return [{"factors": factors, "regularization": r, "alpha": alpha} for r, alpha in pairs]


# Each peer's seconds at most, and its settings to compare. `{}` is its authors' defaults.
SOFTMAX = {"loss": "softmax"}
PEERS = {
    "ml-1m": {
        "rectools": (1000, [sasrec(100, 0.1)[0], SOFTMAX]),
        "recbole": (300, [sasrec(100, 0.1)[1], {}]),
        "torch-rechub": (60, [{"length": length, "negatives": 32} for length in (10, 50)]),
        "implicit": (10, [{}, *als(64, [(30, 2), (100, 2)]), *als(128, [(100, 5)])]),
        "ease": (0, [{"penalty": penalty} for penalty in (500, 2000, 8000)]),
    },
    "amazon-beauty": {
        "rectools": (600, [sasrec(15, 0.4)[0] | SAMPLED, SOFTMAX]),
        "recbole": (450, [sasrec(15, 0.4)[1], {}]),
        "torch-rechub": (60, [{"length": length, "negatives": 32} for length in (10, 50)]),
        "implicit": (10, [{}, *als(256, [(30, 20), (100, 40)])]),
        "ease": (0, [{"penalty": penalty} for penalty in (50, 500)]),
    },
}


def ours(name, seed, goal):
    """The curves of the `transitions` source alone, and of ever longer trainings of the tower."""
    config, dataset = load(
        IDS_ALONE | SMALL_TOWER | OUR_DROPOUT[name] | {"data.name": name, "seed": seed}
    )
    task, curve = Fold.build(dataset, Part.VALIDATION, sys.maxsize), []

    def ndcg(ranking):
        return float(task.hits(ranking).by_user("ndcg@10").mean())

    with stopwatch() as counting:
        known = ServingData.as_of(dataset, Part.VALIDATION)
        source = config.plan.sources["transitions"]
        score = source.fill(**source.grid(known)[-1]).load(source.fit(known), known)
    blocks = (known.queries(users) for users in np.array_split(task.users, 100))
    everything = Allowed(known.available)
    counted = Ranking.stack(score(q).retrieve(11, everything, q.histories) for q in blocks)
    # Our learning rate falls to zero over a run, so each point is a run of its own.
    while len(curve) < MAX_EPOCHS and not (curve and curve[-1][1] >= goal):
        with stopwatch() as seconds:
            model = fit(dataset, config.override({"train.epochs": len(curve) + 1}).recipe).model
        ranking = Retriever(Release.build(model, known)).rank(known.queries(task.users), 11)
        curve.append([seconds[0], ndcg(ranking)])
    return dict(zip(OURS, [curve, [[counting[0], ndcg(counted)]]], strict=True))


def theirs(name, peer, share, seeds, resumes):
    """The curves of the peer's best settings, one for each seed."""
    _, dataset = load(IDS_ALONE | {"data.name": name})
    events = dataset.before(Part.VALIDATION)
    task = Fold.build(dataset, Part.VALIDATION, sys.maxsize)
    budget, choices = PEERS[name][peer]
    with TemporaryDirectory() as folder:
        path = Path(folder, "events.npz")
        columns = {"users": events.owners, "items": events.items, "targets": task.target_items}
        np.savez(path, **columns, item_count=len(dataset.items))

        def curve(model, seed, pace=()):
            settings = {"budget": budget * share, "model": model, "seed": seed}
            kept = RUNS / f"{name}-{peer}-{json_digest(json.dumps(settings))}.json"
            if not (resumes and kept.exists()):
                entrant = ENVIRONMENTS.get(peer, peer), SCRIPTS.get(peer, f"race_{peer}.py")
                points = run_peer(*entrant, path, json.dumps(settings | {"pace": pace}), threads=1)
                write_json(kept, settings | {"curve": points})
            return read_json(kept)["curve"]

        first, model = curve(choices[0], 0), choices[0]
        for other in choices[1:]:
            if peak(found := curve(other, 0, first))[1] > peak(first)[1]:
                first, model = found, other
        # EASE draws nothing at random.
        return [first, *(first if peer == "ease" else curve(model, n) for n in range(1, seeds))]


def peak(curve):
    return max(curve, key=lambda point: point[1])


def plot(curves):
    with drawing(size=(9, 3.2)) as chart:
        figure = chart.axes.figure
        chart.axes.remove()
        for axes, (name, systems) in zip(
            figure.subplots(1, len(curves), squeeze=False)[0], curves.items(), strict=True
        ):
            lines = [
                axes.plot(*np.transpose(runs[0]), "D--" if system in OURS else ".-")[0]
                for system, runs in systems.items()
            ]
            axes.set(
                title=name, xscale="log", xlabel="seconds on one core", ylabel="validation NDCG@10"
            )
            axes.xaxis.set(major_formatter="{x:g}", minor_formatter="")
        figure.legend(lines, systems, loc="outside upper center", ncols=4)
    return chart.svg


def standings(name, curves):
    """Means over the seeds. Our time is NaN if some seed does not match the peer's best."""
    for peer in (peer for peer in curves if peer not in OURS):
        seconds, best = np.transpose([peak(curve) for curve in curves[peer]])
        row = {"data": name, "peer": peer, "best NDCG@10": best.mean(), "sd": best.std()}
        row["at (s)"] = seconds.mean()
        for system in OURS:
            needed = np.mean(
                [
                    next((spent for spent, ndcg in curve if ndcg >= goal), np.nan)
                    for curve, goal in zip(curves[system], best, strict=True)
                ]
            )
            row |= {f"{system} (s)": needed, f"{system}, ratio": seconds.mean() / needed}
        yield row


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="*", default=list(PEERS))
    parser.add_argument("--peers", type=lambda text: text.split(","), default=list(PEERS["ml-1m"]))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--budget", type=float, default=1.0, help="multiplies each peer's seconds")
    parser.add_argument("--resume", action="store_true", help="reuses the peers' finished runs")
    options, curves = parser.parse_args(), {}
    os.environ |= KEEP_MEMORY
    with one_job_a_core() as cores:
        given = options.budget, options.seeds, options.resume
        runs = {
            name: {peer: cores.submit(theirs, name, peer, *given) for peer in options.peers}
            for name in options.data
        }
        for name, jobs in runs.items():
            curves[name] = {peer: job.result() for peer, job in jobs.items()}
            goal = max(peak(curve)[1] for seeds in curves[name].values() for curve in seeds)
            own = [cores.submit(ours, name, seed, goal) for seed in range(options.seeds)]
            curves[name] |= {system: [job.result()[system] for job in own] for system in OURS}
    write_json(ROOT / "reports/race.json", curves)
    (ROOT / "reports/race.svg").write_text(plot(curves))
    print_table([row for name in curves for row in standings(name, curves[name])])
