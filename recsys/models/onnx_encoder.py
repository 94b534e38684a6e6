"""Running the exported graphs of a model with ONNX Runtime. It needs no torch."""

from collections.abc import Callable
from copy import copy
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from safetensors import safe_open

from recsys.common.errors import ConfigError
from recsys.common.paths import REPEAT_BOOST, USER_TOWER, WEIGHTS
from recsys.common.storage import Columns, read_json
from recsys.models.encoder import LOOKED_UP, USER_IDS, Encoder

if TYPE_CHECKING:
    from recsys.models.towers import TwoTower


class OnnxEncoder(Encoder):
    """Runs the graphs in a release's folder.

    The users' id embeddings are an input, so updates change no graph, and none holds a user's data.
    """

    def __init__(self, folder: Path) -> None:
        self.config = read_json(folder / "model.json")["config"]
        with safe_open(folder / WEIGHTS, "np") as file:
            self.weights = {name: file.get_tensor(name) for name in {*LOOKED_UP} & {*file.keys()}}
        self._in_torch = cache(partial(torch_encoder, folder))
        self._tower = _session(folder / USER_TOWER)
        self._boost = _session(folder / REPEAT_BOOST) if self.config["repeat_boost"] else None
        self._names = [given.name for given in self._tower.get_inputs()]
        self.reads_history = self._tower.get_modelmeta().custom_metadata_map["history"] == "True"

    @property
    def model(self) -> TwoTower:
        return self._in_torch().model

    def with_weights(self, change: Callable[[Columns], Columns]) -> Encoder:
        changed = copy(self)
        changed.weights = change(self.weights)
        changed._in_torch = cache(lambda: self._in_torch().with_weights(change))
        return changed

    def boosts(self, inputs: np.ndarray) -> np.ndarray:
        assert self._boost
        return self._boost.run(None, {"inputs": inputs})[0]

    def run(self, inputs: Columns) -> np.ndarray:
        inputs = with_id_vectors(inputs, self.weights)
        return self._tower.run(None, {name: inputs[name] for name in self._names})[0]


def torch_encoder(folder: Path) -> Encoder:
    """Open a stored model with torch, which is imported only now."""
    from recsys.models.files import load_model
    from recsys.models.inference import TorchEncoder

    return TorchEncoder(load_model(folder))


def with_id_vectors(inputs: Columns, weights: Columns) -> Columns:
    """Add the [Q, d] embeddings of the users' ids, if the model has a table of them."""
    table = weights.get(USER_IDS)
    return inputs if table is None else inputs | {"id_vectors": table[inputs["id_rows"]]}


def _session(path: Path) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    # A block of queries is too little work to share, and idle threads would spin.
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])


def require_onnx() -> None:
    """Raise unless graphs can be exported here."""
    if not find_spec("onnxscript"):
        raise ConfigError("Writing ONNX needs recsys's `onnx` extra, which installs onnxscript.")
