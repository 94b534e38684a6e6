"""torch-rechub's YoutubeDNN: the mean of a history, and a softmax over sampled negatives."""

import itertools

import numpy as np
import torch
from torch.utils.data import DataLoader
from torch_rechub.basic.features import SequenceFeature, SparseFeature
from torch_rechub.models.matching import YoutubeDNN
from torch_rechub.trainers import MatchTrainer
from torch_rechub.utils.data import TorchDataset
from track import Track

track = Track()
length, negatives = track.settings["model"]["length"], track.settings["model"]["negatives"]
shared = {"vocab_size": track.item_count + 1, "embed_dim": 64, "shared_with": "item"}
model = YoutubeDNN(
    [SequenceFeature("history", pooling="mean", padding_idx=0, **shared)],
    [SparseFeature("item", track.item_count + 1, 64, padding_idx=0)],
    [SequenceFeature("negatives", pooling="concat", **shared)],
    {"dims": [128, 64], "activation": "prelu"},
    temperature=0.07,
)
trainer = MatchTrainer(model, mode=2, optimizer_params={"lr": 3e-3})
events = np.flatnonzero(np.diff(track.users, prepend=-1) == 0)
drawn = np.random.default_rng(0).integers(track.item_count, size=(len(events), negatives))
rows = {"history": track.latest(events, length), "item": track.items[events] + 1}
rows = TorchDataset(rows | {"negatives": drawn + 1}, np.zeros(len(events)))


@torch.no_grad()
def scores_of(users):
    histories = torch.from_numpy(track.latest(track.offsets[users + 1], length))
    model.eval().mode = "user"
    vectors = model({"history": histories})
    model.mode = "item"
    items = model({"item": torch.arange(1, track.item_count + 1)})
    model.mode = None
    return (vectors @ items.T).numpy()


batches = itertools.chain.from_iterable(itertools.repeat(DataLoader(rows, 1024, shuffle=True)))
track.start()
while True:
    trainer.train_one_epoch(itertools.islice(batches, 256))
    if not track.check(lambda: track.top_unseen(scores_of)):
        break
track.finish()
