"""A mock accelerator. The CPU does its arithmetic, and it refuses mixed devices as CUDA does.

Importing this changes the whole process, so only `on_mock_device.py` does.
"""

import torch
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.backend_registration import (
    _DummyBackendModule,
    _setup_privateuseone_for_python_backend,
)

aten = torch.ops.aten
MAY_MIX = {aten.copy_, aten._to_copy, aten.index, aten.index_put_, aten._index_put_impl_}
WAITS = {aten._local_scalar_dense, aten.nonzero, aten.masked_select, aten._unique2}


class Backend(_DummyBackendModule):
    def get_amp_supported_dtype(self):
        return [torch.float16, torch.bfloat16]


_setup_privateuseone_for_python_backend("mock", Backend())
DEVICE = torch.device("mock", 0)


class Remote(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, held):
        layout = held.shape, held.stride(), held.storage_offset()
        remote = cls._make_wrapper_subclass(cls, *layout, dtype=held.dtype, device=DEVICE)
        remote.held = held
        return remote

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        return MockDevice().__torch_dispatch__(func, types, args, kwargs)


class MockDevice(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.waits = []
        """The operations for which the host would have waited."""

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        reads, device = any(isinstance(t, Remote) for t in tensors), kwargs.get("device")
        writes = device.type == DEVICE.type if device else reads
        if not (reads or writes):
            return func(*args, **kwargs)
        packet = func.overloadpacket
        if packet not in MAY_MIX and any(t.is_cpu and t.ndim for t in tensors):
            raise RuntimeError(f"{func} got tensors on two devices.")
        is_unsized = func is aten.repeat_interleave.Tensor and not kwargs.get("output_size")
        if packet in WAITS or not writes or (is_unsized and tensors[0].numel()):
            self.waits.append(str(func))
        plain, options = tree_map_only(Remote, lambda remote: remote.held, (args, kwargs))
        result = func(*plain, **options | ({"device": torch.device("cpu")} if device else {}))
        if not writes or (packet is aten.copy_ and args[0].is_cpu):
            return result
        result = tree_map_only(torch.Tensor, Remote, result)
        return return_and_correct_aliasing(func, args, kwargs, result)
