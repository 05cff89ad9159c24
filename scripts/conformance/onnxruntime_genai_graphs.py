"""Tiny decoders with no weights that ONNX Runtime GenAI runs, and their configs.

Run with a folder, in an environment that has `onnx`, it writes the graphs of our fixtures there.
"""

from __future__ import annotations

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import Json
from onnx import TensorProto, helper

VOCABULARY = 16
CONTEXT = 64
GROUP = 3  # query heads for each KV head
PAGES = 24
PAGE_TOKENS = 16

Shape = list[int | str]


@dataclass(frozen=True)
class Decoder:
    cache: str  # "default", "combined", "hybrid" or "paged"
    layers: tuple[tuple[int, int] | None, ...]  # KV heads and head size, where there is a cache
    symbolic_head_size: bool = False
    fixed_tokens: int | None = None
    ring_layers: tuple[int, ...] = ()
    past: str = "past_key_values.%d"
    present: str = "present.%d"

    def config(self) -> Json:
        kv_heads, head_size = next(layer for layer in self.layers if layer)
        decoder: Json = {
            "filename": "model.onnx",
            "session_options": {"intra_op_num_threads": 1, "provider_options": []},
            "num_hidden_layers": len(self.layers),
            "num_attention_heads": GROUP * kv_heads,
            "num_key_value_heads": kv_heads,
            "head_size": head_size,
        }
        for section, tense, name in (
            ("inputs", "past", self.past),
            ("outputs", "present", self.present),
        ):
            halves = {f"{tense}_{half}_names": f"{name}.{half}" for half in ("key", "value")}
            decoder[section] = {f"{tense}_names": name} if self.cache == "combined" else halves
            if self.cache == "hybrid":
                decoder[section][f"{tense}_conv_names"] = f"{tense}_conv.%d"
        model = {
            "type": {"combined": "gpt2", "hybrid": "lfm2"}.get(self.cache, "llama"),
            "vocab_size": VOCABULARY,
            "context_length": CONTEXT,
            "eos_token_id": VOCABULARY - 1,
            "decoder": decoder,
        }
        config: Json = {"model": model, "search": {"max_length": self.fixed_tokens or CONTEXT}}
        if self.fixed_tokens:
            config["search"]["past_present_share_buffer"] = True
        if self.cache == "hybrid":
            decoder["layer_types"] = ["full_attention" if x else "conv" for x in self.layers]
        if self.cache == "paged":
            pool = {"block_size": PAGE_TOKENS, "num_blocks": PAGES, "max_batch_size": 1}
            config["engine"] = {"dynamic_batching": pool}
        if self.ring_layers:
            decoder["sliding_window"] = {
                "window_size": 8,
                "slide_key_value_cache": False,
                "slide_inputs": False,
                "layers": list(self.ring_layers),
            }
            config["search"]["chunk_size"] = 8
        return config


class Graph:
    def __init__(self, decoder: Decoder) -> None:
        self.decoder = decoder
        self.nodes: list[Any] = []
        self.inputs: list[Any] = []
        self.outputs: list[Any] = []
        if decoder.cache == "paged":
            self.add_paged_inputs()
        else:
            self.add_dense_inputs()
        for index, layer in enumerate(decoder.layers):
            if layer:
                self.add_cache(index, *layer)
            elif decoder.cache == "hybrid":
                past, present = f"past_conv.{index}", f"present_conv.{index}"
                self.declare(past, present, ["batch", 4, 3], ["batch", 4, 3])
                self.node("Identity", past, out=[present])

    def node(self, op: str, *inputs: str, out: list[str] | None = None, **attributes: Any) -> str:
        out = out or [f"n{len(self.nodes)}"]
        self.nodes.append(helper.make_node(op, inputs, out, **attributes))
        return out[0]

    def integers(self, *values: int) -> str:
        return self.node("Constant", value_ints=values)

    def zeros(self, *sizes: str, out: list[str] | None = None) -> str:
        return self.node("ConstantOfShape", self.node("Concat", *sizes, axis=0), out=out)

    def size(self, name: str, axis: int) -> str:
        return self.node("Shape", name, start=axis, end=axis + 1)

    def add_input(self, name: str, dtype: int, shape: Shape) -> None:
        self.inputs.append(helper.make_tensor_value_info(name, dtype, shape))

    def add_output(self, name: str, shape: Shape) -> None:
        self.outputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))

    def declare(self, past: str, present: str, before: Shape, after: Shape) -> None:
        self.add_input(past, TensorProto.FLOAT, before)
        self.add_output(present, after)

    def add_dense_inputs(self) -> None:
        self.add_input("input_ids", TensorProto.INT32, ["batch", "new"])
        self.add_input("attention_mask", TensorProto.INT32, ["batch", "mask"])
        self.batch, self.new = self.size("input_ids", 0), self.size("input_ids", 1)
        self.zeros(self.batch, self.new, self.integers(VOCABULARY), out=["logits"])
        self.add_output("logits", ["batch", "new", VOCABULARY])
        lengths = self.node("ReduceSum", "attention_mask", self.integers(1), keepdims=0)
        one = self.node("Cast", self.integers(1), to=TensorProto.INT32)
        self.last_positions = self.node("Sub", lengths, one)
        self.total = self.node("ReduceMax", lengths, keepdims=0)

    def add_paged_inputs(self) -> None:
        self.add_input("input_ids", TensorProto.INT64, ["new"])
        self.add_input("cumulative_sequence_lengths", TensorProto.INT32, ["bounds"])
        self.add_input("past_sequence_lengths", TensorProto.INT32, ["batch"])
        self.add_input("block_table", TensorProto.INT32, ["batch", "row"])
        if self.decoder.ring_layers:
            self.add_input("block_table_windowed", TensorProto.INT32, ["batch", "row"])
        self.zeros(self.size("input_ids", 0), self.integers(VOCABULARY), out=["logits"])
        self.add_output("logits", ["new", VOCABULARY])

    def add_cache(self, index: int, kv_heads: int, head_size: int) -> None:
        decoder = self.decoder
        past, present = decoder.past % index, decoder.present % index
        width: int | str = "channels" if decoder.symbolic_head_size else head_size
        before: Shape = ["batch", kv_heads, decoder.fixed_tokens or "past", width]
        after: Shape = ["batch", kv_heads, decoder.fixed_tokens or "total", width]
        if decoder.cache == "combined":
            self.declare(past, present, [2, *before], [2, *after])
            two, heads, channels = (self.integers(size) for size in (2, kv_heads, head_size))
            added = self.zeros(two, self.batch, heads, self.new, channels)
            self.node("Concat", past, added, axis=3, out=[present])
            return
        if decoder.cache == "paged":
            pages: int | str = "ring" if index in decoder.ring_layers else "pages"
            before = after = [pages, PAGE_TOKENS, kv_heads, head_size]
        for half in ("key", "value"):
            self.declare(f"{past}.{half}", f"{present}.{half}", before, after)
            if decoder.cache == "paged":
                self.node("Identity", f"{past}.{half}", out=[f"{present}.{half}"])
        if decoder.cache != "paged":
            packed = self.integers((GROUP + 2) * kv_heads * head_size)
            self.node(
                "GroupQueryAttention",
                *(self.zeros(self.batch, self.new, packed), "", ""),
                *(f"{past}.key", f"{past}.value", self.last_positions, self.total),
                out=[f"attended{index}", f"{present}.key", f"{present}.value"],
                domain="com.microsoft",
                num_heads=GROUP * kv_heads,
                kv_num_heads=kv_heads,
            )

    def write(self, path: Path) -> None:
        graph = helper.make_graph(self.nodes, "decoder", self.inputs, self.outputs)
        operators = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
        model = helper.make_model(graph, opset_imports=operators, ir_version=8)
        path.write_bytes(model.SerializeToString())


FIXTURES = {
    "model": Decoder("default", ((2, 16),) * 3),
    "symbolic": Decoder("default", ((2, 16),) * 3, symbolic_head_size=True),
    "fixed": Decoder("default", ((2, 16),) * 3, fixed_tokens=32),
    "mixed": Decoder("default", ((2, 16), None, (1, 32))),
    "combined": Decoder("combined", ((2, 16),) * 3, past="past_%d", present="present_%d"),
    "paged": Decoder("paged", ((2, 8),) * 3, ring_layers=(0,)),
}

if __name__ == "__main__":
    for stem, fixture in FIXTURES.items():
        Graph(fixture).write(Path(sys.argv[1]) / f"{stem}.onnx")
