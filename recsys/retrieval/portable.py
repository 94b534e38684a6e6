"""A release for other systems: the item vectors as Parquet, and the user tower as ONNX."""

import logging
import warnings
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from torch import Tensor, nn

from recsys.common.errors import ConfigError
from recsys.common.logs import quiet
from recsys.common.storage import replacing
from recsys.data.queries import Queries
from recsys.models.fields import FieldInputs
from recsys.models.packing import Packed, gap_buckets
from recsys.models.towers import UserInputs, UserTower
from recsys.releases.files import load_release
from recsys.releases.release import Release


def write_portable(path: Path, folder: Path) -> Iterator[str]:
    """Write a release's item vectors and user tower into a folder, and say what was written."""
    release, tower = load_release(path), folder / "user_tower.onnx"
    write_item_vectors(release, folder / "items.parquet")
    yield f"Wrote {folder / 'items.parquet'}"
    try:
        write_user_tower(release, tower)
        yield f"Wrote {tower}"
    except ConfigError as error:
        if tower.exists():
            raise ConfigError(f"{tower} is from an earlier export. {error}") from None
        yield f"Left out {tower}. {error}"


def write_item_vectors(release: Release, path: Path) -> None:
    """Write each item's id, availability and vector as Parquet."""
    vectors = release.item_vectors
    columns = {
        "item_id": release.data.items.ids,
        "available": release.data.recommendable(),
        "vector": pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1]),
    }
    with replacing(path) as scratch:
        pq.write_table(pa.table(columns), scratch)


class OneUser(nn.Module):
    """The user tower for one request, with plain tensors for inputs."""

    def __init__(self, tower: UserTower) -> None:
        super().__init__()
        self.tower = tower

    def forward(self, history: Tensor, gaps: Tensor, length: Tensor, *bags: Tensor) -> Tensor:
        """[L, d + 1] item vectors, [L] gaps, [1] length and two `FieldInputs` to [1, d + 1].

        If events have types, the [L] types come last.
        """
        places, first = torch.arange(history.shape[0])[None], torch.zeros_like(length)
        profile, context, types = FieldInputs(*bags[:5]), FieldInputs(*bags[5:10]), bags[-1]
        inputs = UserInputs(
            Packed(places, places, gaps[None], types[None]),
            length - 1,
            profile,
            first,
            context,
            first,
            length,
        )
        return nn.functional.pad(self.tower(inputs, history), (0, 1), value=1)


def onnx_inputs(release: Release, query: Queries) -> dict[str, np.ndarray]:
    """The ONNX model's inputs for one query. The history is padded to at least two rows."""
    history = query.histories.last(release.model.spec.config.max_length)
    spare = max(0, 2 - len(history.items))
    inputs = {
        "history": np.pad(release.item_vectors[history.items], ((0, spare), (0, 0))),
        "gaps": np.pad(gap_buckets(history), (0, spare)),
        "length": history.lengths,
    }
    sides = {"profile": FieldInputs.of(query.profiles, query.id_rows)}
    for side, bags in (sides | {"context": FieldInputs.of(query.contexts)}).items():
        inputs |= {f"{side}_{name}": tensor.numpy() for name, tensor in bags._asdict().items()}
    if "types" in history.columns:
        inputs["types"] = np.pad(history.columns["types"], (0, spare)).astype(np.int64)
    return inputs


def write_user_tower(release: Release, path: Path) -> None:
    """Export the user tower to ONNX, for one request at a time."""
    if not find_spec("onnxscript"):
        raise ConfigError("Writing ONNX needs recsys's `onnx` extra, which installs onnxscript.")
    query = release.data.queries(np.zeros(1, dtype=int))
    query.histories = release.data.histories.select(np.zeros(3, dtype=int), np.array([0, 3]))
    example = {name: torch.from_numpy(array) for name, array in onnx_inputs(release, query).items()}
    ragged = ("history", "gaps", "types", "tokens", "weights")
    is_ragged = {name: name.endswith(ragged) for name in example}
    for name in ("profile", "context"):
        # The exporter fixes a dimension that has size 0 or 1 in the example.
        for key in (f"{name}_tokens", f"{name}_weights"):
            example[key] = nn.functional.pad(example[key], (0, 2))
    shapes = [{0: torch.export.Dim.AUTO} if is_ragged[name] else None for name in example]
    with warnings.catch_warnings(action="ignore"), quiet("torch.onnx", logging.ERROR):
        program = torch.onnx.export(
            OneUser(release.model.users).eval(),
            tuple(example.values()),
            input_names=list(example),
            output_names=["user_vector"],
            dynamic_shapes=(*shapes[:3], tuple(shapes[3:])),
            verbose=False,
        )
    assert program is not None
    program.save(path)
