"""Training on several devices, as one `torchrun` process for each."""

import json
import os
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import torch
from torch import Tensor, distributed

from recsys.common.errors import ConfigError, TrainingError
from recsys.training.config import TrainConfig
from recsys.training.hardware import device_of

PATIENCE = timedelta(hours=1)
"""The others wait while the first process validates."""


def rank() -> int:
    """Return this process's number, from 0."""
    return distributed.get_rank() if distributed.is_initialized() else 0


def ranks() -> int:
    """Return how many processes share each step."""
    return distributed.get_world_size() if distributed.is_initialized() else 1


def needs_launch(config: TrainConfig) -> bool:
    """Tell whether this process must start the others under `torchrun`."""
    return config.devices * config.nodes > 1 and not distributed.is_torchelastic_launched()


def launch(config: TrainConfig, *arguments: str) -> None:
    """Run `recsys ARGUMENTS` on each of this node's devices. `NODE_RANK` says which node it is."""
    if device_of(config).type == "cuda" and torch.cuda.device_count() < config.devices:
        raise ConfigError(
            f"train.devices is {config.devices}, but there are {torch.cuda.device_count()} GPUs."
        )
    options = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    if config.leader and config.nodes > 1:
        host, port = config.leader.rsplit(":", 1)
        node = os.environ.get("NODE_RANK", "0")
        options = [f"--master-addr={host}", f"--master-port={port}", f"--node-rank={node}"]
    options += [f"--nnodes={config.nodes}", f"--nproc-per-node={config.devices}"]
    command = [sys.executable, "-m", "torch.distributed.run", *options, "-m", "recsys", *arguments]
    if subprocess.run(
        command, env=os.environ | {"OMP_NUM_THREADS": str(config.threads)}
    ).returncode:
        raise TrainingError("A training process failed. Its own message is above.")


@contextmanager
def joined(config: TrainConfig, job: str) -> Iterator[None]:
    """Meet the other processes, if `torchrun` started this one. `job` is a digest of the work."""
    if not distributed.is_torchelastic_launched():
        yield
        return
    if (started := int(os.environ["WORLD_SIZE"])) != config.devices * config.nodes:
        raise ConfigError(f"torchrun started {started} processes, not train.devices * train.nodes.")
    if on_gpu := device_of(config).type == "cuda":
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    distributed.init_process_group("cpu:gloo,cuda:nccl" if on_gpu else "gloo", timeout=PATIENCE)
    try:
        if set(from_each(job)) != {job}:
            raise ConfigError("The nodes differ in their params, prepared data or recsys version.")
        yield
        distributed.barrier()
    finally:
        distributed.destroy_process_group()


def follow_leader(tensors: Iterable[Tensor]) -> None:
    """Overwrite them with the first process's."""
    for tensor in tensors if ranks() > 1 else ():
        distributed.broadcast(tensor.detach(), 0)


def from_each(value: Any) -> list[Any]:
    """Return every process's value, in their order. It travels as JSON, and never as a pickle."""
    if ranks() == 1:
        return [value]
    text = json.dumps(value).encode()
    size = torch.tensor(len(text))
    distributed.all_reduce(size, distributed.ReduceOp.MAX)
    own = torch.frombuffer(bytearray(text.ljust(int(size))), dtype=torch.uint8)
    everyone = [torch.empty_like(own) for _ in range(ranks())]
    distributed.all_gather(everyone, own)
    return [json.loads(each.numpy().tobytes()) for each in everyone]
