"""Rows a second of torch-rechub's DSSM, through its own loader and trainer."""

import json
import sys
import time
from itertools import islice

import numpy as np
from torch.utils.data import DataLoader
from torch_rechub.basic.features import SparseFeature
from torch_rechub.models.matching import DSSM
from torch_rechub.trainers import MatchTrainer
from torch_rechub.utils.data import TorchDataset

path, loss, batch_size = sys.argv[1:]
columns, batch_size, steps = dict(np.load(path)), int(batch_size), 100
features = [SparseFeature(name, int(column.max()) + 1, 64) for name, column in columns.items()]
tower = {"dims": [128, 64], "activation": "relu"}
model = DSSM(features[1:], features[:1], tower, tower)
trainer = MatchTrainer(model, in_batch_neg=loss == "softmax")
labels = np.arange(len(columns["item"])) % 4 == 0
batches = iter(DataLoader(TorchDataset(columns, labels), batch_size, shuffle=True))
trainer.train_one_epoch(islice(batches, 10))
start = time.perf_counter()
trainer.train_one_epoch(islice(batches, steps))
print(json.dumps(steps * batch_size / (time.perf_counter() - start)))
