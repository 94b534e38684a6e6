"""Steps, mining and retrieval on the mock accelerator. `test_all_methods.py` runs this."""

import sys
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from helpers import config_of, prepared
from mock_device import DEVICE, MockDevice

from recsys import Retriever
from recsys.config import read_yaml
from recsys.data.dataset import Part
from recsys.data.serving_data import ServingData
from recsys.funnel.mining import mine
from recsys.releases.release import Release
from recsys.training.auxiliary import contrast_tasks
from recsys.training.batches.builder import Batches
from recsys.training.batches.step import Cursor
from recsys.training.defaults import resolve
from recsys.training.module import RetrievalModule
from recsys.training.preparation import initial_model, trend_table
from recsys.training.side_models.finishing import finish
from recsys.training.trained import Trained


def outcome(dataset, recipe, device):
    """The losses of a few steps, some scores and mined items, and what the steps waited for."""
    model = initial_model(dataset, recipe.towers_only())
    hard = np.random.default_rng(0).integers(len(dataset.items), size=(len(dataset.weights), 2, 5))
    with MockDevice() as mock:
        tasks = [task.to(device) for task in contrast_tasks(dataset, recipe)]
        module, losses = RetrievalModule(model.to(device), recipe, tasks), []
        batches = Batches(dataset, recipe, trend_table(dataset, recipe), hard, device=device)
        for step in islice(batches.steps(Cursor()), 3):
            losses.append(module.training_step(step))
            module.optimizer.zero_grad()
            losses[-1].backward()
            module.optimizer.step()
        waits = list(mock.waits)
        finish(model.eval(), dataset, recipe)
        retriever = Retriever(Release.build(model, ServingData.as_of(dataset, Part.TEST)))
        requests = [{"user_id": "u0007"}, {"profile": {"region": "north", "age": 41}}, {}]
        scores = [retriever.recommend(**request, deny=["i0001"]).scores for request in requests]
        scores.append(retriever.similar("i0001", allow=dataset.items.ids[:20]).scores)
        base, barred = Trained(model, recipe, [], 0, {}), dataset.before(Part.VALIDATION)
        mined = mine(dataset, base, None, barred, recipe.negatives.mining)
        return [loss.item() for loss in losses], scores, mined, waits


folder = Path(sys.argv[1])
config = config_of(read_yaml(folder / "values.yaml") | {"model.dropout": 0})
dataset = prepared(config, folder).dataset
recipe = resolve(config.recipe, dataset)
*expected, mined_on_cpu, _ = outcome(dataset, recipe, torch.device("cpu"))
*found, mined, waits = outcome(dataset, recipe, DEVICE)
torch.testing.assert_close(found, expected, atol=2e-3, rtol=1e-3)
assert (mined == mined_on_cpu).mean() > 0.9
print("waits:", waits)
