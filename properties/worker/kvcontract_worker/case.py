"""What a user's kernel is called with. docs/kernel-interface.md lists its attributes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .dtypes import STORAGE, Array, decoded, encoded
from .results import store_results
from .torch_memory import TorchMemory

# Each is None in a call that does not have it.
TENSORS = (
    *("cache", "key_cache", "value_cache", "key_scales", "value_scales"),
    *("query", "out", "log_sum_exp", "block_table", "seq_lens", "query_lens"),
    *("alibi_slopes", "sinks", "key", "value", "slots", "sources", "destinations"),
    *("new_cache", "new_key_cache", "new_value_cache", "new_key_scales", "new_value_scales"),
    *("prefix_lens", "tree_parents", "cu_seqlens_q", "cu_seqlens_k", "kv_indptr", "kv_indices"),
    *("kv_last_page_len", "token_slots", "slot_mapping", "positions"),
)
TENSOR_LISTS = ("parts", "part_log_sum_exps")

# From a dtype, an offset in bytes, a shape, and strides in elements.
View = Callable[[str, int, list[int], list[int]], Any]


class Call:
    """One message of properties/worker/arguments.cpp, over the shared file."""

    def __init__(self, operation: str, message: dict[str, Any], file: Any) -> None:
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
    window: int | None
    chunk: int | None
    non_causal: bool

    def __init__(self, call: Call, view: View) -> None:
        self._call = call
        self.operation = call.operation
        attributes = vars(self)
        attributes.update(call.message["numbers"], **dict.fromkeys(TENSORS))
        attributes.update({name: [] for name in TENSOR_LISTS})
        for name in ("window", "chunk", "soft_cap"):
            attributes[name] = attributes[name] or None
        self.non_causal = bool(self.non_causal)
        dtypes = {}
        for name, dtype, *place in call.message["tensors"]:
            dtypes[name] = dtype
            if name in TENSOR_LISTS:
                attributes[name].append(view(dtype, *place))
            else:
                attributes[name] = view(dtype, *place)
        self.cache_dtype = dtypes.get("key_cache", "")
        self.out_dtype = dtypes.get("out", "")
        self.query_dtype = dtypes.get("query") or self.out_dtype or dtypes.get("key", "")

    def mask(self, row: int) -> Array:
        """The tokens that each query of a sequence sees: NumPy bools [query_len, seq_len]."""
        arrays = {
            name: self._call.array(*place)
            for name, *place in self._call.message["tensors"]
            if name in ("seq_lens", "cu_seqlens_q", "prefix_lens", "tree_parents")
        }
        first, end = arrays["cu_seqlens_q"][row : row + 2]
        tokens = np.arange(arrays["seq_lens"][row])
        cached = len(tokens) - (end - first)
        positions = np.arange(cached, len(tokens))[:, None]
        seen = (tokens <= positions) | self.non_causal
        if self.window:
            seen &= tokens > positions - self.window
        if self.chunk:
            seen &= tokens // self.chunk == positions // self.chunk
        if "prefix_lens" in arrays:
            seen |= tokens < arrays["prefix_lens"][row]
        if "tree_parents" in arrays and len(tokens):
            for query, parent in enumerate(arrays["tree_parents"][first:end]):
                seen[query, cached:] = seen[parent, cached:] if parent >= 0 else False
                seen[query, cached + query] = True
        return seen

    def to_float32(self, array: Array) -> Array:
        """The numbers in one of the case's NumPy arrays, or in some rows of one, unscaled."""
        bits_of = {"uint16": "bf16", "uint8": self.cache_dtype}
        return decoded(array, bits_of.get(array.dtype.name, "f32"))

    def from_float32(self, values: Array, dtype: str) -> Array:
        """The numbers as `cache_dtype` or `query_dtype` stores them."""
        return encoded(values, dtype)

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


def call_kernel(kernel: Callable[[Case], Any], call: Call) -> Any:
    case = Case(call, call.array)
    # The kernel may rebind or reshape what it is given.
    out, log_sum_exp = (None if a is None else a.view() for a in (case.out, case.log_sum_exp))
    dtype = case.out_dtype
    try:
        result = kernel(case)
    finally:
        for memory in call.torch_memories.values():
            memory.copy_back()
    if result is not NotImplemented and out is not None:
        store_results(result, out, log_sum_exp, dtype)
    return result
