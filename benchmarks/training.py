"""An epoch, and a top 10 for every user, beside RecTools' SASRec.

Both have ids only, 64 dimensions, 2 blocks, 2 heads and the same history length, cores and
training events. RecTools runs with a full and a sampled softmax, and the faster one counts.
"""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from common import THREADS, load, print_table, run_peer, stopwatch

from recsys.data.dataset import Part
from recsys.retrieval.release import Knowledge, Release
from recsys.retrieval.retriever import Retriever
from recsys.training.fit import fit

LENGTHS = {"amazon-beauty": 50, "ml-1m": 200}
EQUAL = {
    "split.name": "leave_one_out",
    "data.item_features": {},
    "data.user_features": {},
    "model.dimension": 64,
    "model.blocks": 2,
    "model.heads": 2,
    "train.threads": THREADS,
    "train.epochs": 3,
    "train.validation_users": 1,
}


def ours(config, dataset):
    """Seconds for an epoch after the first, and for recommending."""
    ends = []
    model = fit(dataset, config.recipe, on_epoch=lambda _: ends.append(time.perf_counter())).model
    retriever = Retriever(Release.build(model, Knowledge.before(dataset, Part.VALIDATION)))
    with stopwatch() as recommending:
        list(retriever.recommend_all(k=10))
    return float(np.diff(ends).mean()), recommending[0]


def compare(name, length):
    config, dataset = load(EQUAL | {"data.name": name, "model.max_length": length})
    epoch, recommend = ours(config, dataset)
    float32_epoch, _ = ours(config.override({"train.precision": "float32"}), dataset)
    events = dataset.before(Part.VALIDATION)
    with TemporaryDirectory() as folder:
        path = Path(folder, "events.npy")
        np.save(path, [events.owners, events.items])
        full, sampled = (
            run_peer("rectools", "rectools_sasrec.py", path, length, loss)
            for loss in ("softmax", "sampled_softmax")
        )
    theirs = {key: min(full[key], sampled[key]) for key in full}
    return {
        "data": name,
        "RecTools full (s)": full["epoch"],
        "RecTools sampled (s)": sampled["epoch"],
        "ours (s)": epoch,
        "ratio": theirs["epoch"] / epoch,
        "ours in float32 (s)": float32_epoch,
        "float32 ratio": theirs["epoch"] / float32_epoch,
        "RecTools recommend (s)": theirs["recommend"],
        "our recommend (s)": recommend,
        "recommend ratio": theirs["recommend"] / recommend,
    }


if __name__ == "__main__":
    print_table([compare(name, LENGTHS[name]) for name in sys.argv[1:] or LENGTHS])
