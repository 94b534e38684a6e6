"""Rows a second of a DSSM on MovieLens-1M, beside torch-rechub's.

Both embed the same fields in 64 dimensions, have towers of 128 and 64, and take 1,024 positives a
step. A pointwise positive has three negatives, and counts as four rows. The softmax is in-batch.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from common import THREADS, load, print_table, run_peer
from step import timed_steps

from recsys.data.dataset import Part

POSITIVES = 1024
SAME = {
    "data.name": "ml-1m",
    "data.item_features": {},
    "split.name": "leave_one_out",
    "model.name": "dssm",
    "model.dimension": 64,
    "train.batch_size": POSITIVES,
    "train.threads": THREADS,
    "negatives.count": POSITIVES,
}
LOSSES = {"pointwise": (4, "popularity"), "softmax": (1, "in_batch")}

config, dataset = load(SAME)
events, profiles = dataset.before(Part.VALIDATION), dataset.users.features
columns = {"item": events.items, "user": events.owners}
for field, tokens in zip(
    profiles.fields, profiles.tokens.reshape(len(profiles), -1).T, strict=True
):
    columns[field.name] = tokens[events.owners]
rows = []
with TemporaryDirectory() as folder:
    np.savez(path := Path(folder, "rows.npz"), **columns)
    for loss, (rows_each, negatives) in LOSSES.items():
        theirs = run_peer("torch-rechub", "rechub_dssm.py", path, loss, POSITIVES * rows_each)
        row = {"loss": loss, "torch-rechub": round(theirs)}
        for precision in ("bfloat16", "float32"):
            values = {"loss.name": loss, "negatives.name": negatives, "train.precision": precision}
            seconds, batches = timed_steps(dataset, config.override(values).recipe)
            ours = (
                rows_each
                * np.mean([int(batch.weights.count_nonzero()) for batch in batches])
                / seconds
            )
            row |= {precision: round(ours), f"{precision} ratio": ours / theirs}
        rows.append(row)
print_table(rows)
