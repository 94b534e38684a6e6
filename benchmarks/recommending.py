"""A top 10 for every Beauty user, beside RecTools' `recommend`: the best of three runs each.

The models are those of `training.py`, barely trained, since the weights do not change the time.
"""

from common import load, print_table, stopwatch
from training import EQUAL, rectools

from recsys.data.dataset import Part
from recsys.data.serving_data import ServingData
from recsys.releases.release import Release
from recsys.retrieval.retriever import Retriever
from recsys.training.fit import fit

config, dataset = load(EQUAL | {"data.name": "amazon-beauty", "model.max_length": 50})
model = fit(dataset, config.override({"train.epochs": 1}).recipe).model
retriever = Retriever(Release.build(model, ServingData.as_of(dataset, Part.VALIDATION)))
ours = []
for _ in range(3):
    with stopwatch() as seconds:
        list(retriever.recommend_all(k=10))
    ours += seconds
theirs = rectools(dataset, 50, "sampled_softmax", share_of_epoch=0.01)["recommend"]
print_table([{"RecTools (s)": theirs, "ours (s)": min(ours), "ratio": theirs / min(ours)}])
