"""One training step, batch building included: the median after a warm-up.

python benchmarks/step.py [arithmetic | catalogue | contrast]
"""

import sys
import time
from contextlib import suppress
from itertools import chain, islice

import numpy as np
import torch
from common import ROOT, THREADS, load, print_table, stopwatch
from training import EQUAL

from recsys.config import Config
from recsys.data.dataset import Dataset, Entities, Traits
from recsys.data.features import Features
from recsys.data.histories import SECOND, Histories
from recsys.training import fit as fitting
from recsys.training.batches.builder import Batches

WARM_UP, STEPS = 60, 60


class Enough(Exception):
    """Ends a training once its steps are timed."""


def timed_steps(dataset, recipe):
    """The median seconds, through Lightning, and the timed batches."""
    starts, epochs = [], []

    class Timed(Batches):
        def steps(self, start):
            # Batches are built again afterwards, as keeping them would make each take fresh pages.
            epochs.append(super().steps(start))
            for step in super().steps(start):
                starts.append(time.perf_counter())
                if len(starts) > WARM_UP + STEPS:
                    raise Enough
                yield step

    fitting.Batches = Timed
    with suppress(Enough):
        fitting.fit(dataset, recipe)
    timed = islice(chain(*epochs), WARM_UP, WARM_UP + STEPS)
    return float(np.median(np.diff(starts[WARM_UP:]))), (step.batch for step in timed)


def useful_flops(batch, dimension=64, blocks=2, expansion=2):
    """Of matrix products, forward and backward, over real tokens and unmasked pairs alone."""
    slots = batch.users.slots[(batch.weights > 0) & (batch.users.slots >= 0)]
    pairs = int((batch.users.histories.places.flatten()[slots] + 1).sum())
    block = len(slots) * (4 + 2 * expansion) * dimension**2 + 2 * pairs * dimension
    scores = int((batch.weights > 0).sum() * ((batch.draws > 0).sum() + 1)) - len(batch.masked)
    return 6 * (blocks * block + scores * dimension)


def matrix_rate(dtype):
    matrix, best = torch.randn(2048, 2048, dtype=dtype), np.inf
    for _ in range(12):
        with stopwatch() as seconds:
            matrix @ matrix
        best = min(best, seconds[0])
    return 2 * 2048**3 / best


def arithmetic():
    values = {"data.name": "ml-1m", "model.max_length": 200, "negatives.count": 512}
    config, dataset = load(EQUAL | values)
    for precision in ("float32", "bfloat16"):
        seconds, batches = timed_steps(
            dataset, config.override({"train.precision": precision}).recipe
        )
        ours = np.mean([useful_flops(batch) for batch in batches]) / seconds
        peak = matrix_rate(getattr(torch, precision))
        row = {"precision": precision, "step (ms)": seconds * 1e3, "GFLOP/s": ours / 1e9}
        yield row | {"matrix product": peak / 1e9, "share": ours / peak}


def generated(items, users=400_000, length=25):
    """A simulated log in which every item has an event, and half of the events favour a head."""
    rng, count = np.random.default_rng(0), users * length
    chosen = np.append(np.arange(count // 2) % items, items * rng.random(count // 2) ** 3)
    offsets = np.arange(users + 1) * length
    traits = Traits(
        timed=True, ordered=True, strict=True, repeats=False, cutoffs=None, simulated=True
    )
    users, items = (
        Entities([""] * size, np.arange(1, size + 1), Features.encode([], {}, size))
        for size in (users, items)
    )
    return Dataset(
        *(traits, users, items, [], {}, np.zeros(len(items))),
        events=Histories(
            offsets, rng.permutation(chosen).astype(np.int32), {"times": np.arange(count) * SECOND}
        ),
        bounds=np.column_stack([offsets[:-1], *[offsets[1:]] * 3]),
        weights=np.ones(count, dtype=np.float32),
        context_rows=np.zeros(count, dtype=np.int32),
        contexts=Features.encode([], {}, 1),
    )


def catalogue():
    values = {"model.dimension": 64, "negatives.count": 4096, "train.threads": THREADS}
    recipe, first = Config.load(ROOT).override(values).recipe, None
    for items in (50_000, 5_000_000):
        seconds, _ = timed_steps(generated(items), recipe)
        first = first or seconds
        yield {
            "simulated items": f"{items:,}",
            "step (ms)": seconds * 1e3,
            "ratio": seconds / first,
        }


def contrast():
    values = {"data.name": "amazon-beauty", "split.name": "leave_one_out"}
    config, dataset = load(values | {"train.item_contrast.weight": 0})
    first = None
    for task in (None, "item_contrast", "history_contrast"):
        seconds, _ = timed_steps(
            dataset, config.override({f"train.{task}.weight": 0.1} if task else {}).recipe
        )
        first = first or seconds
        yield {"task": task or "none", "step (ms)": seconds * 1e3, "ratio": seconds / first}


if __name__ == "__main__":
    for name in sys.argv[1:] or ["arithmetic", "catalogue", "contrast"]:
        print_table(list(globals()[name]()))
