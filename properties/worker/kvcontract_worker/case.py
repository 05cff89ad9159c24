"""What a user's kernel is called with. docs/your-kernel.md lists its attributes."""

from __future__ import annotations

import mmap
from collections.abc import Callable
from typing import Any

import numpy as np

from .dtypes import STORAGE, Array, decode, encode
from .torch_memory import TorchMemory

# Each is None in a call that does not have it.
TENSORS = (
    *("cache", "key_cache", "value_cache", "key_scales", "value_scales"),
    *("query", "out", "log_sum_exp", "block_table", "seq_lens", "query_lens"),
    *("alibi_slopes", "sinks", "key", "value", "slots", "sources", "destinations"),
    *("new_cache", "new_key_cache", "new_value_cache", "new_key_scales", "new_value_scales"),
)
TENSOR_LISTS = ("parts", "part_log_sum_exps")

# From a dtype, an offset in bytes, a shape, and strides in elements.
View = Callable[[str, int, list[int], list[int]], Any]


class Call:
    """One message of properties/worker/arguments.cpp, over the shared file."""

    def __init__(self, operation: str, message: dict[str, Any], file: mmap.mmap) -> None:
        self.operation = operation
        self.message = message
        self.file = file
        self.torch_memories: dict[str, TorchMemory] = {}

    def array(self, dtype: str, offset: int, shape: list[int], strides: list[int]) -> Array:
        stored = STORAGE[dtype]
        return np.ndarray(shape, stored, self.file, offset, [stored.itemsize * s for s in strides])


class Case:
    out: Any
    log_sum_exp: Any

    def __init__(self, call: Call, view: View) -> None:
        self._call = call
        self.operation = call.operation
        attributes = vars(self)
        attributes.update(call.message["numbers"], **dict.fromkeys(TENSORS))
        attributes.update({name: [] for name in TENSOR_LISTS})
        for name in ("window", "soft_cap"):
            attributes[name] = attributes[name] or None
        dtypes = {}
        for name, dtype, *place in call.message["tensors"]:
            dtypes[name] = dtype
            if name in TENSOR_LISTS:
                attributes[name].append(view(dtype, *place))
            else:
                attributes[name] = view(dtype, *place)
        self.cache_dtype = dtypes.get("key_cache", "")
        self.query_dtype = dtypes.get("out") or dtypes.get("key", "")

    def to_float32(self, array: Array) -> Array:
        """The numbers in one of the case's NumPy arrays, or a part of one. No scale is applied."""
        bits_of = {"uint16": "bf16", "uint8": self.cache_dtype}
        return decode(array, bits_of.get(array.dtype.name, "f32"))

    def from_float32(self, values: Array, dtype: str) -> Array:
        """The numbers as `cache_dtype` or `query_dtype` stores them."""
        return encode(values, dtype)

    def to_torch(self, device: Any = "cpu") -> Case:
        """The same case as PyTorch tensors, with their strides and the canaries around them.

        What the kernel changes on the device is copied back when it returns.
        """
        call = self._call
        if str(device) not in call.torch_memories:
            call.torch_memories[str(device)] = TorchMemory(
                call.file, call.message["regions"], device
            )
        return Case(call, call.torch_memories[str(device)].tensor)
