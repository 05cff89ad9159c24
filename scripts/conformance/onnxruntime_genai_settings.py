#!/usr/bin/env python3
"""Compares the onnxruntime-genai contract with the real runtime, on the CPU.

Each case is a generated graph and its config, often with one key changed. What we pass must
generate tokens, and what we fail must not. A wrong size must be one finding, with the right value.
"""

from __future__ import annotations

import argparse
import json
import multiprocessing
import os
import random
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness import Json, Outcome, kvcontract, run_inside

if TYPE_CHECKING:
    from onnxruntime_genai_graphs import Decoder

SIZES = ("num_key_value_heads", "head_size", "num_hidden_layers")


def draw_decoder(rng: random.Random, release: tuple[int, ...]) -> Decoder:
    from onnxruntime_genai_graphs import Decoder

    caches = ["default"] * 4 + ["combined"]
    caches += ["hybrid"] * (release >= (0, 14)) + ["paged"] * 2 * (release >= (0, 18))
    cache = rng.choice(caches)
    usual = rng.choice([1, 2, 4]), rng.choice([8, 16, 24])
    layers: list[tuple[int, int] | None] = [usual] * rng.randint(2, 5)
    if cache == "hybrid" or (cache == "default" and rng.random() < 0.15):
        layers[rng.randrange(len(layers) - 1)] = None
    if cache != "hybrid" and len(layers) > 2 and rng.random() < 0.15:
        layers[-1] = rng.choice([(3, usual[1]), (usual[0], 32)])
    is_dense = cache in ("default", "hybrid")
    return Decoder(
        cache,
        tuple(layers),
        symbolic_head_size=is_dense and len(set(layers) - {None}) == 1 and rng.random() < 0.3,
        fixed_tokens=32 if is_dense and rng.random() < 0.2 else None,
        ring_layers=(0,) if cache == "paged" and rng.random() < 0.5 else (),
        past=rng.choice(["past_key_values.%d", "past_%d"]),
        present=rng.choice(["present.%d", "out_%d"]),
    )


def change_one_key(rng: random.Random, config: Json) -> str:
    """Returns the key, or nothing if the config is left as it was."""
    model, search = config["model"], config["search"]
    decoder = model["decoder"]
    changes: list[tuple[Json, str, list[Any]]] = [
        ({}, "", [None]),
        (decoder, "num_key_value_heads", [decoder["num_attention_heads"], 5, None]),
        (decoder, "head_size", [decoder["head_size"] * 2, 40, None]),
        (decoder, "num_hidden_layers", [decoder["num_hidden_layers"] + step for step in (-1, 2)]),
    ] * 2
    changes += [
        (decoder, "num_attention_heads", [7, None]),
        (model, "context_length", [16, 128, None]),
        (search, "max_length", [20, 48, 65, None]),
        (search, "past_present_share_buffer", [True, False]),
        (search, "num_beams", [2]),
    ]
    for names in (decoder["inputs"], decoder["outputs"]):
        key = rng.choice([key for key in names if "conv" not in key])
        changes.append((names, key, ["other.%d.name", None]))
    if "engine" in config:
        changes += [(config["engine"]["dynamic_batching"], "block_size", [32, None])] * 2
    if "sliding_window" in decoder:
        every_layer = list(range(decoder["num_hidden_layers"]))
        changes += [(decoder["sliding_window"], "layers", [[0, 9], every_layer])] * 3
        changes += [(search, "chunk_size", [4, None])] * 2
    section, key, values = rng.choice(changes)
    section[key] = rng.choice(values)
    if section[key] is None:
        del section[key]
    return key


def source_config(decoder: Decoder) -> Json | None:
    """The Hugging Face config that a plain decoder could have been exported from."""
    if decoder.cache not in ("default", "paged") or len(set(decoder.layers)) > 1:
        return None
    keys = decoder.config()["model"]["decoder"]
    shared = ("num_hidden_layers", "num_attention_heads", "num_key_value_heads")
    return {
        "model_type": "llama",
        "head_dim": keys["head_size"],
        "hidden_size": keys["head_size"] * keys["num_attention_heads"],
    } | {key: keys[key] for key in shared}


def generate(folder: Path, paged: bool) -> None:
    import numpy as np
    import onnxruntime_genai as genai

    with (folder / ".log").open("w") as log:
        os.dup2(log.fileno(), sys.stderr.fileno())
    model = genai.Model(str(folder))
    prompt = np.array([2, 3, 4], dtype=np.int32)
    if paged:
        engine = genai.Engine(model)
        request = engine.create_request()
        request.begin_turn(prompt)
        events = engine.create_event_buffer(4)
        for _ in range(3):
            for event in engine.run(events):
                if event.error_code != genai.EngineErrorCode.NONE:
                    sys.exit(str(event.error_code))
        return
    generator = genai.Generator(model, genai.GeneratorParams(model))
    generator.append_tokens(prompt)
    for _ in range(3):
        generator.generate_next_token()


def runs(folder: Path, paged: bool) -> bool:
    """In a process of its own, as a bad config may crash the runtime."""
    child = multiprocessing.get_context("fork").Process(target=generate, args=(folder, paged))
    child.start()
    child.join()
    return child.exitcode == 0


def judge(outcome: Outcome, ran: bool, key: str, decoder: Decoder) -> str:
    left_open = any(item["subject"] == "stale-head-size" for item in outcome.report["unchecked"])
    if outcome.exit_code == 0 and not ran and key == "head_size" and left_open:
        return "listed as not checked"
    if outcome.exit_code != (0 if ran else 1):
        return "WRONG verdict"
    findings = outcome.errors or outcome.report["findings"]
    if key in SIZES and len(set(decoder.layers)) == 1:
        advice = f"{key} to {decoder.config()['model']['decoder'][key]}"
        # Where the graph is silent, either of the two configs may be the wrong one.
        is_tie = key == "head_size" and decoder.symbolic_head_size and len(findings) == 1
        if is_tie and any(advice in note for note in findings[0]["notes"]):
            return "both fail, with the right key second"
        if len(findings) != 1 or advice not in (findings[0]["fix"] or ""):
            return "WRONG advice" if findings else "both pass"
    return "both pass" if ran else "both fail"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("release", nargs="?", default="0.18.0")
    parser.add_argument("--cases", type=int, default=300)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--contracts", help="a folder of contracts, in place of the built-in ones")
    options = parser.parse_args()
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    name = f"onnxruntime-genai=={options.release}"
    run_inside(name.replace("==", "-"), [name, "onnx==1.24.0"])
    import onnxruntime_genai  # noqa: F401 (loaded once, for all the children)
    from onnxruntime_genai_graphs import Graph

    flags = ["--runtime", f"onnxruntime-genai@{options.release}"]
    flags += ["--contracts", options.contracts] if options.contracts else []
    rng = random.Random(options.seed)
    counts: Counter[str] = Counter()
    for _ in range(options.cases):
        decoder = draw_decoder(rng, tuple(map(int, options.release.split("."))))
        config = decoder.config()
        key = change_one_key(rng, config)
        source = source_config(decoder) if rng.random() < 0.5 else None
        with tempfile.TemporaryDirectory() as path:
            folder = Path(path)
            Graph(decoder).write(folder / "model.onnx")
            (folder / "genai_config.json").write_text(json.dumps(config))
            if source:
                (folder / "config.json").write_text(json.dumps(source))
            outcome = kvcontract("check", folder, *flags)
            verdict = judge(outcome, runs(folder, decoder.cache == "paged"), key, decoder)
            counts[verdict] += 1
            if verdict.startswith("WRONG"):
                ours = [(item["message"], item.get("fix")) for item in outcome.report["findings"]]
                theirs = (folder / ".log").read_text().strip().splitlines()[-1:]
                print(f"{verdict}: {key or 'nothing'} changed, {source=}, {decoder}")
                print(f"  exit {outcome.exit_code}: {ours}\n  runtime: {theirs}", flush=True)
    print(f"{name}: {dict(counts.most_common())}")
    return int(any(verdict.startswith("WRONG") for verdict in counts))


if __name__ == "__main__":
    sys.exit(main())
