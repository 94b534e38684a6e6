"""Exporting the user tower and the repeat boost from the torch model, as ONNX graphs."""

import logging
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from recsys.common.logs import quiet
from recsys.common.paths import REPEAT_BOOST, USER_TOWER
from recsys.data.features import Features
from recsys.data.histories import Histories
from recsys.data.queries import Queries
from recsys.models.encoder import USER_IDS
from recsys.models.inference import TorchEncoder, user_vectors
from recsys.models.onnx_encoder import require_onnx, with_id_vectors
from recsys.models.towers import TwoTower, UserTower

BY_SLOT = ("history", "places", "gaps", "types")
"""The inputs whose first two axes are the [R, W] slots of packed histories."""


class _Users(nn.Module):
    """The user tower over the plain tensors of `Encoder.inputs`."""

    def __init__(self, tower: UserTower, names: list[str]) -> None:
        super().__init__()
        self.tower, self.names = tower, names

    def forward(self, *tensors: Tensor) -> Tensor:
        inputs, table = dict(zip(self.names, tensors, strict=True)), {}
        if "id_vectors" in inputs:
            table = {USER_IDS.removeprefix("users."): inputs["id_vectors"]}
            inputs["id_rows"] = torch.arange(inputs["id_vectors"].shape[0])
        return user_vectors(
            lambda *given: torch.func.functional_call(self.tower, table, given), inputs
        )


def write_graphs(model: TwoTower, folder: Path) -> None:
    """Write what an `OnnxEncoder` runs."""
    write_user_tower(model, folder / USER_TOWER)
    if model.repeat_boost:
        example = {"inputs": torch.zeros(3, model.repeat_boost.inputs)}
        _export(model.repeat_boost, example, "boosts").save(folder / REPEAT_BOOST)


def write_user_tower(model: TwoTower, path: Path) -> None:
    """Export the user tower, for any number of queries with histories of any length."""
    encoder, spec, count = TorchEncoder(model), model.spec, 3
    # The exporter fixes a dimension that has size 0 or 1 in the example.
    length = max(spec.config.max_length, 1)
    events = np.zeros(count * length, dtype=int)
    queries = Queries(
        Histories(np.arange(count + 1) * length, events, {"times": events}),
        np.zeros(count, dtype=int),
        *(Features.encode(of, {}, count) for of in (spec.user_fields, spec.context_fields)),
    )
    inputs = encoder.inputs(queries, np.zeros((1, spec.config.dimension + 1), dtype=np.float32))
    for name in BY_SLOT:
        inputs[name] = np.concatenate([inputs[name]] * 2)
    inputs = with_id_vectors(inputs, encoder.weights)
    example = {name: torch.from_numpy(array) for name, array in inputs.items()}
    program = _export(_Users(model.users, list(example)), example, "user_vector")
    program.model.metadata_props["history"] = str(encoder.reads_history)
    program.save(path)


def _export(module: nn.Module, example: dict[str, Tensor], output: str) -> Any:
    require_onnx()
    from onnx_ir.passes.common import ClearMetadataAndDocStringPass

    shapes = torch.export.ShapesCollection()
    for name, tensor in example.items():
        axes = 2 if name in BY_SLOT else 1
        shapes[tensor] = dict.fromkeys(range(axes), torch.export.Dim.AUTO)
    with warnings.catch_warnings(action="ignore"), quiet("torch.onnx", logging.ERROR):
        program = torch.onnx.export(
            module.eval(),
            tuple(example.values()),
            input_names=list(example),
            output_names=[output],
            dynamic_shapes=shapes.dynamic_shapes(module, tuple(example.values())),
            verbose=False,
        )
    assert program is not None
    # Each node would otherwise hold a stack trace, with the paths of this machine.
    ClearMetadataAndDocStringPass()(program.model)
    return program
