"""Reads what each layer keeps beside its K and V, from the objects that a prompt filled."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest import mock

import torch
from harness import Json
from transformers import Cache, EncoderDecoderCache
from transformers.cache_utils import KVSharingDict

ENCODER_LENGTH = 3
DTYPES = {torch.bfloat16: "bf16", torch.float16: "f16", torch.float32: "f32", torch.int64: "i64"}
CACHE_WRITES = ("update", "update_conv_state", "update_recurrent_state", "update_compressed_states")


def store(kind: str, tensor: Any, shape: Any, ratio: int = 1) -> Json:
    return {"kind": kind, "shape": list(shape), "dtype": DTYPES[tensor.dtype], "ratio": ratio}


def state(tensor: Any) -> Json:
    return store("state", tensor, tensor.shape[1:])


def cross(cache_layer: Any) -> Json:
    _, kv_heads, _, head_size = cache_layer.keys.shape
    if cache_layer.values.shape != cache_layer.keys.shape:
        raise ValueError("the encoder's keys and values differ in shape")
    return store("cross", cache_layer.keys, [2, kv_heads, head_size])


def holds_cross_attention(cache_layer: Any) -> bool:
    keys = getattr(cache_layer, "keys", None)
    return keys is not None and keys.ndim == 4 and keys.shape[2] == ENCODER_LENGTH


def has_spare_column(model_type: str, state_index: int) -> bool:
    """Most classes keep a whole kernel's inputs, of which the next token never reads the oldest."""
    return not (model_type == "zaya" or (model_type.startswith("qwen4") and state_index > 0))


class Watcher:
    """Notes the caches that a model writes to, and which layers read the K and V of others."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self._layer = 0
        self._writers: dict[str, int] = {}
        self._sources: dict[int, int] = {}
        self._calls: dict[str, Any] = {}
        self.output: Any = None

    @contextmanager
    def watching(self) -> Iterator[None]:
        def enter(module: Any, _: Any) -> None:
            self._layer = module.layer_idx

        def write(shared: Any, key: str, value: Any) -> None:
            self._writers[key] = self._layer
            shared.data[key] = value

        def read(shared: Any, key: str) -> Any:
            if self._writers[key] != self._layer:
                self._sources[self._layer] = self._writers[key]
            return shared.data[key]

        with ExitStack() as stack:
            spied = [(Cache, name) for name in CACHE_WRITES] + [(EncoderDecoderCache, "__init__")]
            for owner, name in spied:
                spy = mock.patch.object(owner, name, autospec=True, side_effect=vars(owner)[name])
                self._calls[name] = stack.enter_context(spy)
            stack.enter_context(mock.patch.object(KVSharingDict, "__setitem__", write))
            stack.enter_context(mock.patch.object(KVSharingDict, "__getitem__", read))
            for module in self._model.modules():
                if getattr(module, "layer_idx", None) is not None:
                    stack.enter_context(module.register_forward_pre_hook(enter))
            yield

    def first_cache(self, *methods: str) -> Any:
        """The first object that had one of these called, or None. Not every model returns it."""
        calls = [call for name in methods for call in self._calls[name].call_args_list]
        return calls[0].args[0] if calls else None

    def stores(self, layer_count: int) -> list[list[Json]]:
        by_layer = defaultdict(list)
        for layer, found in (*self._in_cache(), *self._elsewhere()):
            by_layer[layer].append(found)
        return [by_layer[layer] for layer in range(layer_count)]

    def _in_cache(self) -> Iterator[tuple[int, Json]]:
        ratios = {
            (call.args[2], call.kwargs.get("name", "indexer")): call.kwargs.get("group_size", 1)
            for call in self._calls["update_compressed_states"].call_args_list
        }
        cache = self.first_cache(*CACHE_WRITES)
        for index, layer in enumerate(cache.layers if cache is not None else []):
            for number, window in getattr(layer, "conv_states", {}).items():
                if window is not None:
                    spare = has_spare_column(self._model.config.model_type, number)
                    yield index, state(window[..., 1:] if spare else window)
            for name in ("recurrent_states", "compression_tails"):
                tensors = getattr(layer, name, {}).values()
                yield from ((index, state(tensor)) for tensor in tensors if tensor is not None)
            for name, entries in getattr(layer, "compressed_states", {}).items():
                kind = {"indexer": "index", "compressor": "compressed"}[name]
                yield index, store(kind, entries, entries.shape[2:], ratios[index, name])
            if holds_cross_attention(layer):
                yield index, cross(layer)
        for index, tensor in enumerate(getattr(cache, "linear_cache", [])):  # MiniMax
            if isinstance(tensor, torch.Tensor):
                yield index, state(tensor)

    def _elsewhere(self) -> Iterator[tuple[int, Json]]:
        for layer, source in self._sources.items():
            yield layer, {"kind": "shared", "layer": source}
        if (pair := self.first_cache("__init__")) is not None:
            for index, cache_layer in enumerate(pair.cross_attention_cache.layers):
                if cache_layer.is_initialized:
                    yield index, cross(cache_layer)
        match self._model.config.model_type:
            case "rwkv":  # the layer is the last axis
                for tensor in self.output.state:
                    yield from enumerate(map(state, tensor.unbind(-1)))
            case "xlstm":
                caches = [value for value in self.output.values() if hasattr(value, "rnn_state")]
                for index, tensors in caches[0].rnn_state.items():
                    yield from ((index, state(tensor)) for tensor in tensors)
            case "recurrent_gemma":  # its modules hold them
                for index, block in enumerate(self._model.model.layers):
                    if hasattr(mixer := block.temporal_block, "rg_lru"):
                        yield index, state(mixer.conv1d_state)
                        yield index, state(mixer.rg_lru.recurrent_states)
