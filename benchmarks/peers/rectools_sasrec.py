"""A share of an epoch of RecTools' SASRec, then a top 10 for every user. Prints the seconds."""

import json
import sys
import time

import numpy as np
import pandas as pd
from pytorch_lightning import Callback, Trainer
from rectools.dataset import Dataset
from rectools.models import SASRecModel

path, length, loss, share = sys.argv[1:]
seconds = {}


class EpochTimer(Callback):
    def on_train_epoch_start(self, *_):
        self.start = time.perf_counter()

    def on_train_epoch_end(self, *_):
        seconds["epoch"] = time.perf_counter() - self.start


def trainer(**_):
    return Trainer(
        max_epochs=1,
        accelerator="cpu",
        barebones=True,
        limit_train_batches=float(share),
        callbacks=[EpochTimer()],
    )


users, items = np.load(path)
order = pd.to_datetime(np.arange(len(users)), unit="s")
events = pd.DataFrame({"user_id": users, "item_id": items, "weight": 1.0, "datetime": order})
dataset = Dataset.construct(events)
model = SASRecModel(
    n_factors=64,
    n_blocks=2,
    n_heads=2,
    session_max_len=int(length),
    loss=loss,
    n_negatives=256,
    get_trainer_func=trainer,
).fit(dataset)

for _ in range(3):
    start = time.perf_counter()
    model.recommend(np.unique(users), dataset, k=10, filter_viewed=True)
    seconds["recommend"] = min(time.perf_counter() - start, seconds.get("recommend", np.inf))
print(json.dumps(seconds))
