"""Safetensors files of whole tables, written from shards and read into them a block at a time.

Only the first process touches the file, so nodes need no shared disk, and any number of them can
read what another number wrote.
"""

import json
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import IO

import torch
from torch import Tensor, distributed

from recsys.common.storage import replacing
from recsys.training.distributed import rank, ranks
from recsys.training.shards import ShardedTable, table_of

Tables = Mapping[str, ShardedTable]
BLOCK_ROWS = 2**16
TYPES = {torch.float32: "F32", torch.float64: "F64", torch.int64: "I64", torch.int32: "I32"}


def write_gathered(
    tensors: Mapping[str, Tensor],
    tables: Tables,
    path: Path,
    metadata: dict[str, str] | None = None,
) -> None:
    """Every process calls this, with its own shards among the `tensors`."""
    # The widest types go first, so that each array is aligned.
    tensors = dict(sorted(tensors.items(), key=lambda pair: (-pair[1].itemsize, pair[0])))
    header: dict[str, object] = {"__metadata__": metadata} if metadata else {}
    end = 0
    for name, tensor in tensors.items():
        table = table_of(tables, name, tensor)
        shape = torch.Size([table.rows, *tensor.shape[1:]]) if table else tensor.shape
        span = [end, end := end + shape.numel() * tensor.itemsize]
        header[name] = {"dtype": TYPES[tensor.dtype], "shape": shape, "data_offsets": span}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with ExitStack() as stack:
        file = (
            None if rank() else stack.enter_context(stack.enter_context(replacing(path)).open("wb"))
        )
        if file:
            file.write(len(text).to_bytes(8, "little") + text)
        for name, tensor in tensors.items():
            for owner, block in _blocks(tensor, table_of(tables, name, tensor)):
                block = _passed(block, owner, 0)
                if file:
                    file.write(block.numpy().tobytes())


def read_scattered(tensors: Mapping[str, Tensor], tables: Tables, path: Path) -> None:
    """Overwrite each process's shards from the file, and the first process's other tensors."""
    with ExitStack() as stack:
        file = None if rank() else stack.enter_context(path.open("rb"))
        starts = _starts(file) if file else {}
        for name, tensor in tensors.items():
            if file:
                file.seek(starts[name])
            for owner, block in _blocks(tensor, table_of(tables, name, tensor)):
                read = torch.empty(block.shape, dtype=block.dtype)
                if file:
                    file.readinto(read.view(-1).numpy().data)
                read = _passed(read, 0, owner)
                if rank() == owner:
                    block.copy_(read)


def _starts(file: IO[bytes]) -> dict[str, int]:
    size = int.from_bytes(file.read(8), "little")
    header = json.loads(file.read(size))
    header.pop("__metadata__", None)
    return {name: 8 + size + entry["data_offsets"][0] for name, entry in header.items()}


def _blocks(tensor: Tensor, table: ShardedTable | None) -> Iterator[tuple[int, Tensor]]:
    """Yield the owner of each block of the whole table, and the same rows of the local shard."""
    tensor = tensor.detach()
    if table is None:
        yield 0, tensor
        return
    for owner in range(ranks()):
        used = tensor[: max(table.rows - owner * len(tensor), 0)]
        for start in range(0, len(used), BLOCK_ROWS):
            yield owner, used[start : start + BLOCK_ROWS]


def _passed(block: Tensor, sender: int, receiver: int) -> Tensor:
    """The sender's block, if this process is the receiver."""
    if sender != receiver and rank() == sender:
        distributed.send(block.cpu(), receiver)
    elif sender != receiver and rank() == receiver:
        distributed.recv(block := torch.empty(block.shape, dtype=block.dtype), sender)
    return block.cpu() if rank() == receiver else block
