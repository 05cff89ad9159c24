#!/usr/bin/env python3
"""Compares the GGUF reader with the `gguf` package, on files that the package writes.

Each file is a small llama model with sparse data. kvcontract must report the sizes and offsets that
the package reads back, accept the data up to its last byte and no less, and find a wrong shape.
"""

from __future__ import annotations

import math
import os
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import gguf_files
import harness
from gguf_files import Keys

QUANTITIES = {
    "block_count": "block_count",
    "context_length": "context_length",
    "embedding_length": "embedding_length",
    "feed_forward_length": "feed_forward_length",
    "attention_head_count": "attention.head_count",
    "attention_head_count_kv": "attention.head_count_kv",
    "key_length": "attention.key_length",
    "value_length": "attention.value_length",
}

SAMPLES = {"STRING": "é\0\n", "BOOL": True, "FLOAT32": 0.5, "FLOAT64": -0.25}


@dataclass(frozen=True)
class Case:
    name: str
    tensor_type: str = "F16"
    count_type: str = "UINT32"
    kv_heads: int | list[int] = 2
    alignment: int | None = None
    big_endian: bool = False
    splitting: dict[str, Any] = field(default_factory=dict)
    extra_key_rows: int = 0  # makes the last layer's attn_k wrong


def cases() -> Iterator[Case]:
    import gguf

    integers = [kind.name for kind in gguf.GGUFValueType if "INT" in kind.name]
    for case in (
        *(Case(kind.name, tensor_type=kind.name) for kind in gguf.GGMLQuantizationType),
        *(Case(f"counts as {kind}", count_type=kind) for kind in integers),
        *(Case(f"array of {kind}", count_type=kind, kv_heads=[2, 1, 4]) for kind in integers),
        *(Case(f"aligned to {size}", "Q4_0", alignment=size) for size in (8, 64, 4096)),
        Case("split", splitting={"split_max_tensors": 5}),
        Case("split after the keys", splitting={"split_max_tensors": 7, "small_first_shard": True}),
    ):
        yield case
        yield replace(case, name=f"{case.name}, big-endian", big_endian=True)


def weights(case: Case) -> dict[str, tuple[int, int]]:
    shapes = {"token_embd.weight": (11, 768)}
    for layer in range(3):
        kv_heads = case.kv_heads[layer] if isinstance(case.kv_heads, list) else case.kv_heads
        extra_rows = case.extra_key_rows if layer == 2 else 0
        shapes[f"blk.{layer}.attn_q.weight"] = (8 * 64, 768)
        shapes[f"blk.{layer}.attn_k.weight"] = (kv_heads * 64 + extra_rows, 768)
        shapes[f"blk.{layer}.attn_v.weight"] = (kv_heads * 64, 768)
        shapes[f"blk.{layer}.attn_output.weight"] = (768, 8 * 64)
    return shapes | {"blk.2.ffn_up.weight": (13, 768)}


def write(case: Case, folder: Path) -> list[Path]:
    """The case's files, each ending with its last tensor's last byte."""
    import gguf

    kinds = gguf.GGUFValueType
    order = gguf.GGUFEndian.BIG if case.big_endian else gguf.GGUFEndian.LITTLE
    large: Keys = {"context_length": 70000, "embedding_length": 768}
    writer = gguf_files.new_writer(
        folder / "m.gguf", "llama", large, endianess=order, **case.splitting
    )
    # A value whose size is misread would spoil every key after it.
    for kind in set(kinds) - {kinds.ARRAY}:
        sample = SAMPLES.get(kind.name, 101)
        writer.add_key_value(f"sample.{kind.name.lower()}", sample, kind)
        writer.add_key_value(f"samples.{kind.name.lower()}", [sample] * 3, kinds.ARRAY, kind)
    writer.add_array("samples.nested", [[1, 2], [3]])
    counts = {
        "block_count": 3,
        "feed_forward_length": 13,
        "attention.head_count": 8,
        "attention.head_count_kv": case.kv_heads,
        "attention.key_length": 64,
        "attention.value_length": 64,
    }
    for key, count in counts.items():
        kind = kinds[case.count_type]
        types = (kinds.ARRAY, kind) if isinstance(count, list) else (kind,)
        writer.add_key_value(f"llama.{key}", count, *types)
    if case.alignment:
        writer.add_custom_alignment(case.alignment)

    tensor_type = gguf.GGMLQuantizationType[case.tensor_type]
    block_values, block_bytes = gguf.GGML_QUANT_SIZES[tensor_type]
    for name, shape in weights(case).items():
        size = math.prod(shape) // block_values * block_bytes
        writer.add_tensor_info(name, shape, "float32", size, tensor_type)
    paths = gguf_files.write_headers(writer)
    for path in paths:
        os.truncate(path, 1 << 26)  # room for the reader, which then says where the data ends
        reader = gguf.GGUFReader(path)
        ends = [tensor.data_offset + tensor.n_bytes for tensor in reader.tensors]
        os.truncate(path, max(ends, default=reader.data_offset))
    return paths


def disagreements(case: Case, folder: Path) -> Iterator[str]:
    import gguf

    first, *_ = paths = write(case, folder)
    whole = harness.kvcontract("report", first)
    if whole.report["verdict"] != "pass":
        yield f"the exact size gives {whole.report['findings'] or whole.report['unchecked']}"
        return
    fields = gguf.GGUFReader(first).fields
    for quantity, key in QUANTITIES.items():
        ours, theirs = whole.report["model"]["hparams"][quantity], fields[f"llama.{key}"]
        # An array's origin is its first item.
        name = theirs.name + "[0]" * isinstance(ours["value"], list)
        offset = theirs.offset + sum(part.nbytes for part in theirs.parts[: theirs.data[0]])
        if ours["value"] != theirs.contents() or ours["origin"]["key"] != name:
            yield f"{quantity} is {ours}, but the package reads {theirs.contents()}"
        if ours["origin"].get("byte_offset") != offset:
            yield f"{quantity} is at {ours['origin']}, but the package has byte {offset}"

    os.truncate(paths[-1], paths[-1].stat().st_size - 1)
    cut = harness.kvcontract("check", first)
    if cut.exit_code == 0 or "cut short" not in str(cut.report):
        yield "data cut short by one byte is not reported"

    write(replace(case, extra_key_rows=64), folder)
    if "blk.2.attn_k.weight" not in str(harness.kvcontract("check", first).errors):
        yield "no error names the wrong weight"


def main() -> int:
    harness.run_inside("gguf", gguf_files.REQUIREMENTS)
    import gguf

    # The package still has this block's two scales as f32; ggml stores them as f16.
    gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType.Q8_1] = (32, 36)
    agreed = []
    for case in cases():
        with tempfile.TemporaryDirectory() as folder:
            problems = list(disagreements(case, Path(folder)))
        agreed.append(not problems)
        for problem in problems:
            print(f"wrong  {case.name}: {problem}")
    print(f"gguf reader: {sum(agreed)} right, {agreed.count(False)} wrong")
    return 0 if all(agreed) else 1


if __name__ == "__main__":
    sys.exit(main())
