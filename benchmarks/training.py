"""An epoch beside RecTools' SASRec.

Both have ids only, 64 dimensions, 2 blocks, 2 heads and the same history length, cores and
training events. RecTools runs with a full and a sampled softmax, and the faster one counts.
"""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from common import THREADS, load, print_table, run_peer

from recsys.data.dataset import Part
from recsys.training.callbacks import EachEpoch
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


def our_epoch(config, dataset):
    """Seconds, after the first."""
    ends = []
    fit(dataset, config.recipe, callbacks=[EachEpoch(lambda _: ends.append(time.perf_counter()))])
    return float(np.diff(ends).mean())


def rectools(dataset, length, loss, share_of_epoch=1.0):
    events = dataset.before(Part.VALIDATION)
    with TemporaryDirectory() as folder:
        path = Path(folder, "events.npy")
        np.save(path, [events.owners, events.items])
        return run_peer("rectools", "rectools_sasrec.py", path, length, loss, share_of_epoch)


def compare(name, length):
    config, dataset = load(EQUAL | {"data.name": name, "model.max_length": length})
    epoch = our_epoch(config, dataset)
    float32_epoch = our_epoch(config.override({"train.precision": "float32"}), dataset)
    full, sampled = (
        rectools(dataset, length, loss)["epoch"] for loss in ("softmax", "sampled_softmax")
    )
    return {
        "data": name,
        "RecTools full (s)": full,
        "RecTools sampled (s)": sampled,
        "ours (s)": epoch,
        "ratio": min(full, sampled) / epoch,
        "ours in float32 (s)": float32_epoch,
        "float32 ratio": min(full, sampled) / float32_epoch,
    }


if __name__ == "__main__":
    print_table([compare(name, LENGTHS[name]) for name in sys.argv[1:] or LENGTHS])
