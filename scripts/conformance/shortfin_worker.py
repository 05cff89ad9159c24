"""Writes a toy Llama and exports it. Runs with one release of sharktank on the import path.

The one argument is the JSON of a `Variant` of shortfin_variants.py, with the name of the
exporter's package. Files are written to the current folder.
"""

from __future__ import annotations

import importlib
import json
import runpy
import sys
import tempfile
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import safetensors.numpy

Sizes = dict[str, int]

NORM_EPSILON = 1e-5
ROPE_BASE = 10000.0


def weights(sizes: Sizes) -> dict[str, Any]:
    """Zeros under GGUF's names: an export depends only on shapes and dtypes."""
    width, hidden = sizes["embedding_length"], sizes["feed_forward_length"]
    query_rows = sizes["query_heads"] * sizes["key_length"]
    kv_rows = sizes["kv_heads"] * sizes["key_length"]
    layer = {
        "attn_norm": (width,),
        "attn_q": (query_rows, width),
        "attn_k": (kv_rows, width),
        "attn_v": (kv_rows, width),
        "attn_output": (width, query_rows),
        "ffn_norm": (width,),
        "ffn_gate": (hidden, width),
        "ffn_up": (hidden, width),
        "ffn_down": (width, hidden),
    }
    shapes = {
        "token_embd": (sizes["vocab_size"], width),
        **{f"blk.{i}.{name}": layer[name] for i in range(sizes["block_count"]) for name in layer},
        "output_norm": (width,),
        "output": (sizes["vocab_size"], width),
    }
    return {
        f"{name}.weight": np.zeros(shape, np.float32 if len(shape) == 1 else np.float16)
        for name, shape in shapes.items()
    }


def write_gguf(sizes: Sizes, path: Path) -> None:
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(sizes["block_count"])
    writer.add_context_length(sizes["context_length"])
    writer.add_embedding_length(sizes["embedding_length"])
    writer.add_feed_forward_length(sizes["feed_forward_length"])
    writer.add_vocab_size(sizes["vocab_size"])
    writer.add_head_count(sizes["query_heads"])
    writer.add_head_count_kv(sizes["kv_heads"])
    if sizes["query_heads"] * sizes["key_length"] != sizes["embedding_length"]:
        writer.add_key_length(sizes["key_length"])
        writer.add_value_length(sizes["key_length"])
    writer.add_rope_dimension_count(sizes["key_length"])
    writer.add_rope_freq_base(ROPE_BASE)
    writer.add_layer_norm_rms_eps(NORM_EPSILON)
    for name, weight in weights(sizes).items():
        writer.add_tensor(name, weight)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_hugging_face(sizes: Sizes, folder: Path) -> None:
    config = {
        "architectures": ["LlamaForCausalLM"],
        "model_type": "llama",
        "num_hidden_layers": sizes["block_count"],
        "max_position_embeddings": sizes["context_length"],
        "hidden_size": sizes["embedding_length"],
        "intermediate_size": sizes["feed_forward_length"],
        "vocab_size": sizes["vocab_size"],
        "num_attention_heads": sizes["query_heads"],
        "num_key_value_heads": sizes["kv_heads"],
        "head_dim": sizes["key_length"],
        "rope_theta": ROPE_BASE,
        "rms_norm_eps": NORM_EPSILON,
        "torch_dtype": "float16",
    }
    (folder / "config.json").write_text(json.dumps(config))
    names = {
        "token_embd": "model.embed_tokens",
        "blk": "model.layers",
        "attn_norm": "input_layernorm",
        "attn_q": "self_attn.q_proj",
        "attn_k": "self_attn.k_proj",
        "attn_v": "self_attn.v_proj",
        "attn_output": "self_attn.o_proj",
        "ffn_norm": "post_attention_layernorm",
        "ffn_gate": "mlp.gate_proj",
        "ffn_up": "mlp.up_proj",
        "ffn_down": "mlp.down_proj",
        "output_norm": "model.norm",
        "output": "lm_head",
    }
    renamed = {
        ".".join(names.get(part, part) for part in name.split(".")): weight
        for name, weight in weights(sizes).items()
    }
    safetensors.numpy.save_file(renamed, folder / "model.safetensors")


def run_tool(module: str, *arguments: str | Path) -> None:
    """Runs a tool of sharktank as `python -m` would, without importing torch anew."""
    sys.argv = [module, *map(str, arguments)]
    runpy.run_module(module, run_name="__main__")


def export(job: dict[str, Any], scratch: Path) -> None:
    package, sizes, flags = job["package"], job["sizes"], job["flags"].split()
    source = Path("model.gguf") if job["source"] == "gguf" else scratch / "model.gguf"
    archive = Path("model.irpa")
    write_gguf(sizes, source)
    if job["source"] == "hugging-face":
        write_hugging_face(sizes, scratch)
        run_tool(
            f"{package}.tools.import_hf_dataset",
            f"--config-json={scratch / 'config.json'}",
            f"--params={scratch / 'model.safetensors'}",
            f"--output-irpa-file={archive}",
        )
    elif job["tensor_parallel"] > 1:
        flags.append(f"--tensor-parallelism-size={job['tensor_parallel']}")
        run_tool(
            f"{package}.examples.sharding.shard_llm_dataset",
            f"--gguf-file={source}",
            f"--output-irpa-file={archive}",
            flags[-1],
        )
    elif job["source"] == "irpa":
        importlib.import_module(f"{package}.types").Dataset.load(source).save(archive)
    run_tool(
        f"{package}.examples.export_paged_llm_v1",
        f"--gguf-file={source}" if job["source"] == "gguf" else f"--irpa-file={archive}",
        "--output-mlir=model.mlir",
        "--output-config=config.json",
        *flags,
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch_folder:
        export(json.loads(sys.argv[1]), Path(scratch_folder))
