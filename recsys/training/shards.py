"""Id tables whose rows are divided among the processes, with TorchRec's row-wise exchanges."""

import logging
import warnings
from collections.abc import Mapping
from functools import cache
from typing import Any

import torch
from torch import Tensor, distributed, nn

from recsys.common.errors import ConfigError
from recsys.data.dataset import UNKNOWN, Dataset
from recsys.models.fields import INITIAL_SCALE, SPARSE_ABOVE
from recsys.models.spec import ModelSpec
from recsys.models.towers import TwoTower
from recsys.training.distributed import follow_leader, rank, ranks

TABLES = {
    "items.fields.ids": ("item_rows", INITIAL_SCALE),
    "items.popularity": ("item_rows", 0.0),
    "users.profile.ids": ("user_rows", INITIAL_SCALE),
}
"""Each id table, with the field of the spec that counts its rows, and its initial scale."""


class ShardedTable(nn.Module):
    """Takes the place of an `nn.Embedding`. Every process must call it equally often.

    TorchRec sends each id to the process that has its row, and brings back the embeddings and then
    their gradients. The shard is an ordinary parameter, so `RowAdamW` trains it as it would the
    whole table. TorchRec's own fused Adam does not run on a CPU.
    """

    def __init__(
        self, table: nn.Embedding, capacity: int, scale: float, device: torch.device
    ) -> None:
        """`capacity` leaves room for the rows that refits will add. A large table comes empty."""
        super().__init__()
        self.rows, width = table.weight.shape
        size = -(-capacity // ranks())
        self.first, self.sparse = rank() * size, table.sparse
        weight = torch.zeros(size, width)
        if self.rows <= SPARSE_ABOVE:
            own = table.weight.detach()[self.first : self.first + size]
            weight[: len(own)] = own
        else:
            seed = (torch.initial_seed() + 1 + rank()) % 2**63
            weight.normal_(std=scale, generator=torch.Generator().manual_seed(seed))
        self.weight = nn.Parameter(weight.to(device))
        exchanges = _torchrec().distributed.sharding.rw_sharding
        # A group of its own keeps these exchanges apart from those of DDP.
        self._group: Any = distributed.new_group()
        self._send = exchanges.RwSparseFeaturesDist(self._group, 1, [size * ranks()], device=device)
        self._return = exchanges.RwPooledEmbeddingDist(self._group, [width])

    def forward(self, rows: Tensor) -> Tensor:
        """[n] rows of the whole table to [n, width]."""
        # Gloo needs equally many bags from each process, so the rest are empty.
        most = torch.tensor(len(rows))
        distributed.all_reduce(most, distributed.ReduceOp.MAX, self._group)
        lengths = (torch.arange(int(most), device=rows.device) < len(rows)).long()
        own = (
            self._send(_torchrec().KeyedJaggedTensor(["ids"], rows, lengths=lengths)).wait().wait()
        )
        found = nn.functional.embedding_bag(
            *(own.values(), self.weight, own.offsets()),
            mode="sum",
            sparse=self.sparse,
            include_last_offset=True,
        )
        return self._return(found).wait()[: len(rows)]

    @torch.no_grad()
    def grow(self, rows: int) -> None:
        """Take more rows into use. Each starts as the unknown id's."""
        unknown = self.weight[UNKNOWN].clone()
        follow_leader([unknown])
        self.weight[max(self.rows - self.first, 0) : max(rows - self.first, 0)] = unknown
        self.rows = rows


def shard(model: TwoTower, dataset: Dataset, device: torch.device) -> None:
    """Put shards in place of the model's id tables."""
    largest = ModelSpec.of(model.spec.config, dataset.advanced().advanced())
    for name, (rows, scale) in TABLES.items():
        parent, _, child = name.rpartition(".")
        if (table := getattr(model.get_submodule(parent), child)) is not None:
            model.set_submodule(name, ShardedTable(table, getattr(largest, rows), scale, device))


def sharded_tables(model: nn.Module) -> dict[str, ShardedTable]:
    """Return the model's shards by the names of their weights, or nothing if it is whole."""
    return {f"{name}.weight": m for name, m in model.named_modules() if isinstance(m, ShardedTable)}


def grow(model: TwoTower, dataset: Dataset) -> None:
    """Give a sharded model the id rows of a later dataset."""
    later = ModelSpec.of(model.spec.config, dataset)
    model.spec = model.spec.model_copy(update=later.model_dump(include={"item_rows", "user_rows"}))
    for name, table in sharded_tables(model).items():
        table.grow(getattr(later, TABLES[name.removesuffix(".weight")][0]))


def table_of(tables: Mapping[str, ShardedTable], name: str, tensor: Tensor) -> ShardedTable | None:
    """Return the table whose shard a tensor is: of its weights, their best or their moments."""
    return tables.get(name.removeprefix("best:").partition("/")[0]) if tensor.ndim else None


@cache
def _torchrec() -> Any:
    try:
        import torchrec.distributed.sharding.rw_sharding
    except (ImportError, OSError) as error:
        raise ConfigError(
            "train.shard needs recsys's `torchrec` extra or, with no GPU, the packages that "
            f"docs/scale.md names. {error}"
        ) from None
    # It calls parts of torch that warn of their renaming, which a user can do nothing about.
    warnings.filterwarnings("ignore", category=FutureWarning, module="torch.distributed")
    logging.getLogger("torch.fx._symbolic_trace").setLevel(logging.ERROR)
    return torchrec
