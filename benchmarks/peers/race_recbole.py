"""RecBole's SASRec with a full softmax. Its epochs are long, so it is checked inside them."""

import itertools
import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from recbole.config import Config
from recbole.data import create_dataset, data_preparation
from recbole.data.interaction import Interaction
from recbole.model.sequential_recommender import SASRec
from recbole.trainer import Trainer
from track import Track

track = Track()
del sys.argv[1:]  # RecBole reads them as its own.
scratch = TemporaryDirectory()
os.chdir(scratch.name)
Path("dataset/log").mkdir(parents=True)
np.savetxt(
    "dataset/log/log.inter",
    np.stack([track.users, track.items, np.arange(len(track.users))], 1),
    fmt="%d",
    delimiter="\t",
    header="user_id:token\titem_id:token\ttimestamp:float",
    comments="",
)
everything_trains = {"split": {"RS": [1, 0, 0]}, "order": "TO", "group_by": "user", "mode": "full"}
config = Config(
    "SASRec",
    "log",
    config_dict=track.settings["model"]
    | {"load_col": {"inter": ["user_id", "item_id", "timestamp"]}, "use_gpu": False}
    | {"train_neg_sample_args": None, "eval_args": everything_trains},
)
dataset = create_dataset(config)
loader, *_ = data_preparation(config, dataset)
model = SASRec(config, loader.dataset)
trainer = Trainer(config, model)
their_ids = np.zeros(track.item_count + 1, dtype=int)
their_ids[dataset.field2id_token["item_id"][1:].astype(int) + 1] = np.arange(1, dataset.item_num)


@torch.no_grad()
def scores_of(users):
    latest = track.latest(track.offsets[users + 1], config["MAX_ITEM_LIST_LENGTH"])
    histories = {"item_id_list": their_ids[latest], "item_length": (latest > 0).sum(1)}
    scores = model.eval().full_sort_predict(Interaction(histories)).numpy()
    scores[:, 0] = -np.inf
    return scores[:, their_ids[1:]]


batches = itertools.chain.from_iterable(itertools.repeat(loader))
track.start()
for check in itertools.count():
    trainer._train_epoch(itertools.islice(batches, 2**16 // config["train_batch_size"]), check)
    if not track.check(lambda: track.top_unseen(scores_of)):
        break
track.finish()
