#!/usr/bin/env python3
"""Compares how the llama-cpp contract and a real llama-server read the same command line.

The server loads a whole file, with zeros for weights, and decodes once to warm up. kvcontract must
pass exactly the command lines that get that far, with the cells and streams that the server logs.
"""

from __future__ import annotations

import math
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path

import gguf_files
import harness
import llama_cpp_builds as builds
import llama_cpp_models as models
from libllama import Library

COMMAND_LINES = {
    "gemma3": [
        "",
        "-c 0 -np 1",
        "--ctx-size 5000",
        "--ctx_size 5000 --parallel 3",
        "-c 5000 -np 4",
        "-c 5000 -np -1 --no-kv-unified",
        "-c 5000 -np 3 -kvu -ub 200",
        "-c 5000 -np 2 --swa-full",
        "-c 5000 -b 200",
        "-c 100 -c 3000 --temp 0.5",
        "-np 257",
        "-c 5000 -np -2",
        "-c 5000 -np 3 --no-kv-unified -kvu",
        "-c 5000 -b 8 -np 16",
        "-c 5000 -b -1 -ub -1",
        "-c -1",
        "-c 1",
        "-b 0",
        "-b 1",
        "--embeddings -ub 0",
        "--embeddings -c 5000 -ub 300",
        "--mirostat 2",
        "--mirostat 3",
        "--spec-type ngram-mod",
        "--spec-type draft-mtp",
        "-dev none -sm none",
        "-dev none -sm tensor",
        "-ot exps=CPU",
        "-ot exps=cpu",
        "-ctk q8_0",
        "-ctv q4_0",
        "-ctv q8_0 -fa off",
        "-ctv q8_0 --flash-attn 0",
        "-ctk q5_1 -ctv iq4_nl -fa on",
        "-ctk q6_K",
        "-fa maybe",
        "-c 9000 --override-kv gemma3.attention.sliding_window=int:900",
        "--override-kv gemma3.attention.sliding_window=int:0,gemma3.context_length=int:2000",
        "--override-kv gemma3.attention.head_count_kv=int:3",
        "--override-kv gemma3.block_count=int:7",
    ],
    "llama": ["-c 2000 -np 2 -fa off", "--override-kv llama.rope.dimension_count=int:16"],
    "deepseek2": ["-c 2000", "-ctk q8_0"],
    "qwen2": ["-c 256", "--override-kv qwen2.attention.head_count_kv=int:2"],
    "qwen3next": ["-c 2000 -np 2"],
}

CACHE_LINE = re.compile(r"\( *(\d+) cells, +(\d+) layers, +\d+/(\d+) seqs\), K \((\w+)\)")

LayersByCache = Counter[tuple[int, int, str]]  # by streams, cells and the dtype of K


def write_whole_model(library: Library, architecture: str, path: Path) -> None:
    variant = models.Variant("served", models.GROUPED | models.TOKENIZER)
    seen = models.load(architecture, variant, partial(builds.observe, library, architecture))
    # Left to make the weights, llama.cpp also makes every optional scale, which no file has.
    weights = {name: shape for name, shape in seen["weights"].items() if "scale" not in name}
    keys = seen["keys"]
    if architecture == "qwen2":  # as an exporter that forgot the key would write it
        del keys[models.KV_HEADS]
    gguf_files.write_model(path, architecture, keys, weights)
    data_bytes = sum(math.ceil(math.prod(shape) / 8) * 32 for shape in weights.values())
    os.truncate(path, path.stat().st_size + data_bytes)


def served_caches(model: Path, flags: list[str]) -> LayersByCache | None:
    """None if the server does not start."""
    server = builds.program("llama-server")
    own_flags = ["--host", str(model.with_suffix(".sock")), "--threads", "1", "--fit", "off", "-v"]
    model.with_suffix(".sock").unlink(missing_ok=True)
    caches: LayersByCache = Counter()
    with subprocess.Popen(
        [str(server), "-m", str(model), *own_flags, *flags],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        env=os.environ | {"GGML_NO_BACKTRACE": "1"},
    ) as process:
        for line in process.stdout or []:
            if found := CACHE_LINE.search(line):
                caches[int(found[3]), int(found[1]), found[4]] += int(found[2])
            if "server is listening" in line:
                process.kill()
                return +caches
    return None


def reported_caches(model: Path, flags: list[str]) -> LayersByCache | None:
    runtime = f"llama-cpp@{builds.CONDA_BUILD}"
    outcome = harness.kvcontract("report", model, "--runtime", runtime, "--", *flags)
    if builds.verdict_on_starting(outcome) != "pass":
        return None
    caches: LayersByCache = Counter()
    for tensor in outcome.report["tensors"]:
        if tensor["name"] == "key_cache":
            streams, cells, _ = tensor["shape"]
            caches[streams, cells, tensor["dtype"]] += len(tensor["layers"])
    return caches


def main() -> int:
    library = builds.load(builds.CONDA_BUILD)
    totals: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder, "model.gguf")
        for architecture, lines in COMMAND_LINES.items():
            write_whole_model(library, architecture, model)
            for line in lines:
                flags = line.split()
                ours, theirs = reported_caches(model, flags), served_caches(model, flags)
                totals["wrong" if ours != theirs else "both run" if ours else "both refuse"] += 1
                if ours != theirs:
                    print(f"wrong {architecture} {line}: {ours}, but the server has {theirs}")
    print(", ".join(f"{totals[name]} {name}" for name in ("both run", "both refuse", "wrong")))
    return 0 if totals["both run"] and not totals["wrong"] else 1


if __name__ == "__main__":
    sys.exit(main())
