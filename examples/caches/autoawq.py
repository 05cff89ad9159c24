"""An adapter for the WindowedCache of whichever AutoAWQ is installed. It needs no GPU.

kvcontract fuzz --op sequence --kernel examples/caches/autoawq.py:Cache
"""

import importlib.util
import inspect
import runpy
from pathlib import Path
from typing import Any

import torch

RUN = 8  # until 0.2.7.post2, keys are stored in runs of this many channels


def windowed_cache_class() -> Any:
    """From its file alone, since importing the package needs transformers and GPU kernels."""
    package = importlib.util.find_spec("awq")
    if package is None or package.origin is None:
        raise ImportError("AutoAWQ is missing: pip install --no-deps autoawq")
    file = Path(package.origin).parent / "modules/fused/cache.py"
    return runpy.run_path(str(file))["WindowedCache"]


WindowedCache = windowed_cache_class()
HAS_RUNS = "cache_k_shape" in inspect.signature(WindowedCache).parameters


class Cache:
    """Calls the cache as QuantAttentionFused does, which also keeps `start_pos` for it."""

    def __init__(self, sizes: Any) -> None:
        self.batch_size, self.head_size = sizes.batch_size, sizes.key_length
        self.start_pos = 0
        if self.head_size % RUN or sizes.value_length != self.head_size:
            raise NotImplementedError("keys and values must have one length, a multiple of 8")
        kv_heads, tokens = sizes.attention_head_count_kv, sizes.max_seq_len
        if HAS_RUNS:
            rows = (self.batch_size, kv_heads)
            shapes = ((*rows, tokens, self.head_size), (*rows, self.head_size // RUN, tokens, RUN))
            self.cache = WindowedCache(*shapes, tokens, "cpu")
        else:
            heads = (sizes.attention_head_count, kv_heads)
            self.cache = WindowedCache(self.batch_size, *heads, self.head_size, tokens, "cpu")

    def append(self, sequences: list[int], key: Any, value: Any) -> None:
        keys, values = torch.from_numpy(key), torch.from_numpy(value)
        tokens = keys.shape[1]
        if HAS_RUNS:
            keys = keys.unflatten(3, (-1, RUN)).permute(0, 2, 3, 1, 4)
            values = values.transpose(1, 2)
        self.cache.update_kv(values, keys, self.batch_size, self.start_pos, tokens)
        self.start_pos += tokens

    def roll(self, sequences: list[int], tokens: int) -> None:
        self.start_pos = self.cache.roll_kv_n_steps(self.start_pos, n=tokens)

    def resize(self, batch_size: int) -> None:
        if batch_size > self.batch_size:
            self.cache.increase_batch_size(batch_size)
        else:
            self.cache.decrease_batch_size(batch_size)
        self.batch_size = batch_size

    def read(self, sequence: int) -> tuple[Any, Any]:
        head_size = [self.head_size] if HAS_RUNS else []
        values, keys = self.cache.get_kv(self.batch_size, 0, self.start_pos, *head_size)
        return keys[sequence], values[sequence]
