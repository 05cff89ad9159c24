"""Runs a model on the meta device, where tensors have shapes and no data."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.fx.experimental import _config as fx_config
from torch.utils._python_dispatch import TorchDispatchMode

# Shared by all models: a meta kernel is slow Python, and most calls have been seen before.
_LAYOUTS: dict[Any, tuple[Any, Any, Any]] = {}


def _describe(argument: Any) -> Any:
    match argument:
        case torch.Tensor():
            return argument.shape, argument.stride(), argument.dtype, argument.is_meta
        case list() | tuple():
            return tuple(map(_describe, argument))
    return repr(argument)


class _WithoutData(TorchDispatchMode):
    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is torch.ops.aten._local_scalar_dense.default and args[0].is_meta:
            return {torch.bool: False}.get(args[0].dtype, 0)  # a branch on data takes the 0 side
        if func.is_view or func._schema.is_mutable:
            return func(*args, **kwargs)
        call = (func, _describe(args), _describe(list(kwargs.items())))
        if call not in _LAYOUTS:
            result = func(*args, **kwargs)
            if not (isinstance(result, torch.Tensor) and result.is_meta):
                return result
            _LAYOUTS[call] = (result.shape, result.stride(), result.dtype)
        shape, stride, dtype = _LAYOUTS[call]
        return torch.empty_strided(shape, stride, dtype=dtype, device="meta")


@contextmanager
def shapes_only() -> Iterator[None]:
    with torch.no_grad(), fx_config.patch(meta_nonzero_assume_all_nonzero=True), _WithoutData():
        yield
