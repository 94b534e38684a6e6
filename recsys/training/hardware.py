"""The device, the precision and the threads that training uses."""

import ctypes
import logging
import os
import platform
from functools import cache

import torch
from threadpoolctl import threadpool_limits

from recsys.common.errors import ConfigError
from recsys.training.config import TrainConfig

logger = logging.getLogger(__name__)
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


def set_up_cpu(config: TrainConfig) -> None:
    """Set the number of threads, and tune the allocator for training."""
    torch.set_num_threads(config.threads)
    threadpool_limits(config.threads, "blas")
    if platform.libc_ver()[0] == "glibc":
        # Otherwise each step returns its large tensors to the system, and faults them in again.
        # The scores of 4,096 positions can pass 32 MiB, which is the most that old glibc accepts.
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_THRESHOLD, 2**25)
        mallopt(M_MMAP_THRESHOLD, 2**27)
        mallopt(M_TRIM_THRESHOLD, 2**29)


def return_freed_memory() -> None:
    """Give the system what the allocator has kept from training."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def device_of(config: TrainConfig) -> torch.device:
    """Return the device that `train.device` chooses here."""
    has_gpu = config.device != "cpu" and _has_usable_gpu()
    if config.device == "cuda" and not has_gpu:
        raise ConfigError("train.device is 'cuda', but PyTorch can use no GPU here. Use 'auto'.")
    return torch.device("cuda" if has_gpu else "cpu")


@cache
def _has_usable_gpu() -> bool:
    """A card too old for this build of PyTorch is counted, and fails at its first kernel."""
    try:
        index = int(os.environ.get("LOCAL_RANK", 0))
        return torch.cuda.is_available() and bool(torch.ones(1, device=f"cuda:{index}").sum())
    except RuntimeError as error:
        logger.warning("The GPU cannot be used: %s", str(error).splitlines()[0])
        return False


def uses_bfloat16(config: TrainConfig) -> bool:
    """Tell whether `train.precision` chooses bfloat16 here."""
    if config.precision != "auto":
        return config.precision == "bfloat16"
    if device_of(config).type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
