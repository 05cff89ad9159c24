"""Asks a real libllama which weights and which caches it builds for a GGUF header.

llama.cpp makes the weights itself, as zeros. The caches are read off the graph that it reserves.
"""

from __future__ import annotations

import ctypes as c
import json
import os
import re
import resource
import struct
import tempfile
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from harness import Json

COMPLAINT = re.compile(
    r"(?:error |failed to init|GGML_ASSERT|fatal|from_model: (?!enabling|flash_attn is)).*"
)

# Where llama_model_params has load_mtp. Left false, a header with prediction layers aborts.
LOAD_MTP_OFFSET = {11739: 77}

# Where llama_context_params has each setting, in builds 9222 and 11739.
CONTEXT_OFFSETS = {
    "n_ctx": (0, 0),
    "n_batch": (4, 4),
    "n_ubatch": (8, 8),
    "n_seq_max": (12, 12),
    "n_threads": (20, 28),
    "n_threads_batch": (24, 32),
    "flash_attn": (44, 52),
    "type_k": (96, 104),
    "type_v": (100, 108),
    "swa_full": (124, 140),
    "kv_unified": (125, 141),
}
TYPE_IDS = {
    "f32": 0, "f16": 1, "q4_0": 2, "q4_1": 3, "q5_0": 6, "q5_1": 7, "q8_0": 8, "iq4_nl": 20,
    "bf16": 30, "f8_e4m3": 43,
}  # fmt: skip
SETTING_CODES = TYPE_IDS | {"auto": -1, "off": 0, "on": 1}


@dataclass(frozen=True)
class Settings:
    """The context's parameters, with llama-server's defaults."""

    n_ctx: int = 0
    n_batch: int = 2048
    n_ubatch: int = 512
    n_seq_max: int = 4
    flash_attn: str = "auto"
    type_k: str = "f16"
    type_v: str = "f16"
    swa_full: bool = False
    kv_unified: bool = True


class Tensor(c.Structure):
    """ggml_tensor, up to its name."""

    _fields_ = (
        ("type", c.c_int),
        ("buffer", c.c_void_p),
        ("ne", c.c_int64 * 4),
        ("nb", c.c_size_t * 4),
        ("op", c.c_int),
        ("op_params", c.c_int32 * 16),
        ("flags", c.c_int32),
        ("src", c.c_void_p * 10),
        ("view_src", c.c_void_p),
        ("view_offs", c.c_size_t),
        ("data", c.c_void_p),
        ("name", c.c_char * 64),
    )


class Defaults(c.Structure):
    """Room for any release's model or context parameters, whose layouts differ."""

    _fields_ = (("bytes", c.c_uint8 * 512),)


class GgufParams(c.Structure):
    _fields_ = (("no_alloc", c.c_bool), ("context", c.c_void_p))


class Vector(c.Structure):
    _fields_ = tuple((name, c.c_void_p) for name in ("begin", "end", "capacity"))


OnTensor = c.CFUNCTYPE(None, c.POINTER(Tensor), c.c_void_p)


class Library:
    def __init__(self, folder: Path, build: int) -> None:
        self.build = build
        os.environ["GGML_NO_BACKTRACE"] = "1"
        self._library = c.CDLL(str(folder / "libllama.so"))

    def _call(self, name: str, result: Any, *arguments: Any) -> Any:
        function = self._library[name]
        function.restype = result
        value = function(*arguments)
        return c.c_void_p(value) if result is c.c_void_p else value

    def architectures(self) -> list[str]:
        vector = self._call("_Z12llm_arch_allv", Vector)
        ids = (c.c_int * ((vector.end - vector.begin) // 4)).from_address(vector.begin)
        names = {self._call("_Z13llm_arch_name8llm_arch", c.c_char_p, id).decode() for id in ids}
        return sorted(names - {"(unknown)", "clip"})

    def observe(self, path: Path, settings: Settings | None = None) -> Json:
        """What was built, or {"refusal"}. With settings, tokens are also decoded.

        Forks, because llama.cpp refuses most things by aborting.
        """
        with tempfile.TemporaryFile("w+") as log, tempfile.TemporaryFile("w+") as answer:
            if (child := os.fork()) == 0:
                try:
                    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
                    os.dup2(log.fileno(), 2)
                    if seen := self._load(path, settings):
                        print(json.dumps(seen), file=answer, flush=True)
                finally:
                    os._exit(0)
            os.waitpid(child, 0)
            log.seek(0)
            answer.seek(0)
            text, reply = log.read(), answer.read()
        if not reply:
            complaints = COMPLAINT.findall(text)
            return {"refusal": complaints[0] if complaints else f"ended after: {text[-120:]}"}
        observed: Json = json.loads(reply)
        window = observed.pop("window")
        marks = re.findall(r"layer +(\d+) assigned to device \w+, is_swa = (\d)", text)
        observed["windows"] = {layer: window for layer, mark in marks if mark == "1"}
        return observed

    def _load(self, path: Path, settings: Settings | None) -> Json | None:
        weights: dict[str, list[int]] = {}

        def note(pointer: Any, _: Any) -> None:
            shape = list(reversed(pointer.contents.ne))
            while len(shape) > 1 and shape[0] == 1:
                del shape[0]
            weights[pointer.contents.name.decode()] = shape
            if settings:
                c.memset(pointer.contents.data, 0, self._call("ggml_nbytes", c.c_size_t, pointer))

        call, handle = self._call, c.c_void_p
        header = call("gguf_init_from_file", handle, bytes(path), GgufParams(True, None))
        defaults = call("llama_model_default_params", Defaults)
        if self.build in LOAD_MTP_OFFSET:
            defaults.bytes[LOAD_MTP_OFFSET[self.build]] = True
        model = call("llama_model_init_from_user", handle, header, OnTensor(note), None, defaults)
        if not model:
            return None
        chosen = settings or Settings(n_ctx=256, n_ubatch=32, n_seq_max=1, kv_unified=False)
        context = call("llama_init_from_model", handle, model, self._context_params(chosen))
        if not context:
            return None
        if settings:
            tokens = (c.c_int32 * 3)(1, 2, 3)
            batch = call("llama_batch_get_one", Defaults, tokens, len(tokens))
            if call("llama_decode", c.c_int32, context, batch) != 0:
                return None
        streams = 1 if chosen.kv_unified else chosen.n_seq_max
        keeps_memory = call("llama_get_memory", handle, context)
        nodes = self._graph(context, streams) if keeps_memory else []
        views = list(cache_views(nodes))
        rotations = [node for node in nodes if call("ggml_op_name", c.c_char_p, node.op) == b"ROPE"]
        buffers = {cache.buffer for _, cache in views}
        return {
            "weights": weights,
            "caches": heads_by_layer(views),
            "ropes": ropes_by_layer(rotations),
            "window": call("llama_model_n_swa", c.c_int32, model),
            "tensors": {cache.name.decode(): list(cache.ne)[2::-1] for _, cache in views},
            "bytes": sum(
                call("ggml_backend_buffer_get_size", c.c_size_t, handle(buffer))
                for buffer in buffers
            ),
        }

    def _context_params(self, settings: Settings) -> Any:
        params = self._call("llama_context_default_params", Defaults)
        values: Json = asdict(settings) | {"n_threads": 1, "n_threads_batch": 1}
        for name, value in values.items():
            field = c.c_bool if isinstance(value, bool) else c.c_int32
            offset = CONTEXT_OFFSETS[name][self.build > 9222]
            code = SETTING_CODES[value] if isinstance(value, str) else value
            field.from_buffer(params, offset).value = code
        return params

    def _graph(self, context: c.c_void_p, streams: int) -> list[Tensor]:
        reserve = "_Z19llama_graph_reserveP13llama_contextjjj"
        graph = self._call(reserve, c.c_void_p, context, streams, streams, streams)
        return [
            self._call("ggml_graph_node", c.POINTER(Tensor), graph, index).contents
            for index in range(self._call("ggml_graph_n_nodes", c.c_int, graph))
        ]


def cache_views(nodes: list[Tensor]) -> Iterator[tuple[Tensor, Tensor]]:
    """Each node that looks into a K or V cache, with that cache."""
    for node in nodes:
        if node.view_src:
            cache = Tensor.from_address(node.view_src)
            if cache.name.startswith((b"cache_k_l", b"cache_v_l")):
                yield node, cache


def ropes_by_layer(rotations: list[Tensor]) -> dict[str, list[float]]:
    """[rotated channels, base frequency, scaling factor] of each layer's last rotation."""
    ropes = {}
    for rotation in rotations:
        node = rotation
        while not (layer := re.search(rb"-(\d+)", node.name)) and node.src[0]:
            node = Tensor.from_address(node.src[0])
        channels, base, scale = struct.unpack_from("4xi12xff", rotation.op_params)
        if layer and b"indexer" not in node.name:
            ropes[layer[1].decode()] = [channels, base, 1 / scale]
    return ropes


def heads_by_layer(views: list[tuple[Tensor, Tensor]]) -> dict[str, list[list[int]]]:
    """[kv_heads, key_length, value_length] of each cache that a layer's attention reads."""
    key_heads: dict[str, set[tuple[int, int]]] = {}
    value_rows: dict[str, int] = {}
    for view, cache in views:
        kind, _, layer = cache.name.decode().rpartition("_l")
        if kind == "cache_v":
            value_rows[layer] = max(value_rows.get(layer, 0), cache.ne[0])
        # Attention sees a row of K as (kv_head, channel); the views that write it see it flat.
        elif view.ne[0] * view.ne[1] == cache.ne[0] and view.nb[2] == cache.nb[1]:
            key_heads.setdefault(layer, set()).add((view.ne[1], view.ne[0]))
    return {
        layer: [
            [kv_heads, key_length, value_rows.get(layer, 0) // kv_heads]
            for kv_heads, key_length in sorted(sizes)
        ]
        for layer, sizes in key_heads.items()
    }
