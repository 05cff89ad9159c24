#!/usr/bin/env python3
"""Compares the llama-cpp contract with a real libllama, on generated models and settings.

What kvcontract passes must load and decode, with cache tensors of the shapes that it reports and
buffers of exactly its bytes. What it fails must be refused.
"""

from __future__ import annotations

import argparse
import random
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import gguf_files
import harness
import llama_cpp_builds as builds
import llama_cpp_models as models
from gguf_files import Keys
from harness import Json
from libllama import TYPE_IDS, Library, Settings

GRADES = ("both run", "both refuse", "runs wrongly", "declined", "wrong")
ENCODER_DECODER = "t5"  # cannot decode before it has encoded
UNCHECKED_RULE = "unfused-key-head-fills-blocks"  # llama_cpp_split_blocks.py shows its damage


def random_settings(chance: random.Random) -> Settings:
    def cache_type() -> str:
        return chance.choice([name for name in TYPE_IDS if name != "f8_e4m3"])

    type_k = chance.choice(["f16", cache_type()])
    return Settings(
        n_ctx=chance.choice([0, 100, 700, 1537, 3000]),
        n_batch=chance.choice([2048, 2048, 240]),
        n_ubatch=chance.choice([512, 64, 233, 234, 0]),
        n_seq_max=chance.choice([1, 1, 2, 3, 7]),
        flash_attn=chance.choice(["auto", "on", "off"]),
        type_k=type_k,
        type_v=chance.choice([type_k, type_k, "f16", cache_type()]),
        swa_full=chance.random() < 0.2,
        kv_unified=chance.random() < 0.5,
    )


def flags(settings: Settings) -> list[str]:
    valued = {
        "-c": settings.n_ctx,
        "-b": settings.n_batch,
        "-ub": settings.n_ubatch,
        "-np": settings.n_seq_max,
        "-fa": settings.flash_attn,
        "-ctk": settings.type_k,
        "-ctv": settings.type_v,
    }
    switches = ["-kvu"] * settings.kv_unified + ["--swa-full"] * settings.swa_full
    return [str(word) for pair in valued.items() for word in pair] + switches


def resized(keys: Keys, chance: random.Random) -> Keys:
    """The same model with one size changed, often to one that its architecture does not allow."""
    if "attention.kv_lora_rank" in keys and "attention.key_length_mla" in keys:
        rank = chance.choice([48, 80, 112])
        width = rank + keys["rope.dimension_count"]
        return keys | {"attention.kv_lora_rank": rank} | models.head_sizes(width, rank)
    kv_heads, stated = chance.choice([1, 3, 4, 6]), keys.get(models.KV_HEADS)
    regrouped = [count and kv_heads for count in stated] if type(stated) is list else kv_heads
    changes: list[Keys] = [
        {},
        {models.KV_HEADS: regrouped},
        {"attention.head_count": chance.choice([2, 4])},
        models.head_sizes(*chance.choice([(64, 64), (48, 48), (64, 32)])),
        {"rope.dimension_count": 16},
    ]
    return keys | chance.choice(changes)


def cases(library: Library, architecture: str, count: int) -> Iterator[tuple[Keys, Settings]]:
    """Each starts from a variant that llama.cpp accepts, and that has a KV cache."""
    observe = partial(builds.observe, library, architecture)
    variants = models.variants(architecture, library.build)
    loaded = (models.load(architecture, variant, observe) for variant in variants)
    starts = [seen["keys"] for seen in loaded if seen.get("caches")]
    chance = random.Random(architecture)
    for _ in range(count if starts else 0):
        yield resized(chance.choice(starts), chance), random_settings(chance)


def cache_shapes(report: Json) -> dict[str, list[int]]:
    """By llama.cpp's own name for each tensor."""
    names = {"key_cache": "cache_k_l", "value_cache": "cache_v_l"}
    return {
        f"{names[tensor['name']]}{layer}": tensor["shape"]
        for tensor in report["tensors"]
        if tensor["name"] in names
        for layer in tensor["layers"]
    }


def grade(outcome: harness.Outcome, seen: Json) -> tuple[str, str]:
    verdict = builds.verdict_on_starting(outcome)
    if verdict == "unchecked":
        return "declined", str(outcome.report["unchecked"])
    if "refusal" in seen:
        return ("both refuse", "") if verdict == "fail" else ("wrong", f"missed {seen['refusal']}")
    if {error["rule"] for error in outcome.errors} - {"window-ignored"} == {UNCHECKED_RULE}:
        return "runs wrongly", ""
    if verdict == "fail":
        return "wrong", f"false alarm: {outcome.errors[0]['message']}"
    if (total := outcome.report["memory"]["total_bytes"]) is None:
        return "declined", "the cache's bytes"
    ours = cache_shapes(outcome.report)
    for name, shape in seen["tensors"].items():
        if ours.get(name) != shape:
            return "wrong", f"{name} is {ours.get(name)}, but llama.cpp has {shape}"
    if total != seen["bytes"]:
        return "wrong", f"{total} bytes, but llama.cpp allocates {seen['bytes']}"
    return "both run", ""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    builds.add_arguments(parser)
    parser.add_argument("--cases", type=int, default=8, help="for each architecture")
    options = parser.parse_args()
    library = builds.load(options.build)

    decoders = [name for name in library.architectures() if name != ENCODER_DECODER]
    totals: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder, "model.gguf")
        for architecture in options.architectures or decoders:
            for keys, settings in cases(library, architecture, options.cases):
                gguf_files.write_model(model, architecture, keys, {})
                runtime = ["--runtime", f"llama-cpp@{options.build}", "--", *flags(settings)]
                outcome = harness.kvcontract("report", model, *runtime)
                seen = builds.observe(library, architecture, keys, settings)
                result, detail = grade(outcome, seen)
                totals[result] += 1
                if result == "wrong" or (detail and options.verbose):
                    sizes = {key: keys[key] for key in keys if key.startswith(("att", "rope"))}
                    print(
                        f"{result} {architecture}: {detail}\n  {' '.join(runtime)}\n  {sizes}",
                        flush=True,
                    )
    print(", ".join(f"{totals[name]} {name}" for name in GRADES))
    return 0 if totals["both run"] and totals["both refuse"] and not totals["wrong"] else 1


if __name__ == "__main__":
    sys.exit(main())
