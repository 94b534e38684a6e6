"""RecTools' SASRec."""

import numpy as np
import pandas as pd
from pytorch_lightning import Callback, Trainer
from rectools.dataset import Dataset
from rectools.models import SASRecModel
from track import K, Track

track = Track()
order = pd.to_datetime(np.arange(len(track.users)), unit="s")
events = {"user_id": track.users, "item_id": track.items, "weight": 1.0, "datetime": order}
dataset = Dataset.construct(pd.DataFrame(events))


def top_items():
    model.is_fitted = True
    found = model.recommend(np.arange(track.user_count), dataset, k=K, filter_viewed=True)
    model.lightning_model.train()
    tops = np.full((track.user_count, K), -1)
    tops[found["user_id"].to_numpy(int), found["rank"] - 1] = found["item_id"]
    return tops


class Marshal(Callback):
    def on_train_start(self, *_):
        track.start()

    def on_train_batch_end(self, trainer, *_):
        if trainer.is_last_batch or track.is_overdue:
            trainer.should_stop = not track.check(top_items)


def trainer(**_):
    return Trainer(max_epochs=-1, accelerator="cpu", barebones=True, callbacks=[Marshal()])


model = SASRecModel(**track.settings["model"], get_trainer_func=trainer)
model.fit(dataset)
track.finish()
