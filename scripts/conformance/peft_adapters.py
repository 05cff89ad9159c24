#!/usr/bin/env python3
"""Compares `check BASE ADAPTER` with PEFT, on small adapters that PEFT saved and that were edited.

PEFT agrees with a pass if it loads the adapter, leaves no LoRA weight unset, and drops no tensor.
"""

from __future__ import annotations

import argparse
import json
import os
import random
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path
from typing import Any

import harness

REQUIREMENTS = ["transformers==5.27.1", "torch==2.16.0", "peft==0.22.0"]
SIZES = {
    "hidden_size": 48,
    "intermediate_size": 56,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "head_dim": 8,
    "num_hidden_layers": 3,
    "vocab_size": 100,
    "pad_token_id": 0,
}
FAMILIES = ["llama", "qwen2", "qwen3", "mistral", "gemma2", "phi3", "granite", "olmo2"]
MODULES = ["q_proj", "k_proj", "v_proj", "qkv_proj", "o_proj", "up_proj", "down_proj"]


def random_options(chance: random.Random) -> harness.Json:
    options: harness.Json = {"r": chance.choice([2, 4]), "task_type": "CAUSAL_LM"}
    some = ["o_proj", *chance.sample(MODULES, 2)]
    options["target_modules"] = chance.choice([some, some, "all-linear", r".*\.[ov]_proj"])
    extras: list[harness.Json] = [
        {},
        {"use_dora": True},
        {"rank_pattern": {"o_proj": 3}},
        {"modules_to_save": ["lm_head"]},
        {"exclude_modules": ["layers.0.self_attn.o_proj"]},
        {"target_modules": some, "layers_to_transform": [0, 2]},
        {"target_modules": [*some, "embed_tokens"]},
    ]
    return options | chance.choice(extras)


def spoil(chance: random.Random, config: harness.Json, tensors: dict[str, Any]) -> str:
    """Makes one edit, which may be harmless, and returns its name."""
    edit = chance.choice(["none", "none", "drop", "narrow", "prefix", "rank", "targets", "layers"])
    name = chance.choice(sorted(tensors))
    if edit == "drop":
        del tensors[name]
    elif edit == "narrow":
        tensors[name] = tensors[name][1:].clone()
    elif edit == "prefix":
        for old in list(tensors):
            tensors[old.replace("model.", "model._orig_mod.", 1)] = tensors.pop(old)
    elif edit == "rank":
        config["r"] = chance.choice([2, 4, 8])
    elif edit == "targets":
        config["target_modules"] = chance.sample(MODULES, 2)
    elif edit == "layers" and isinstance(config["target_modules"], list):
        config["layers_to_transform"] = [1]
    return f"{edit} {name}"


def loads_cleanly(model: Any, folder: Path) -> bool:
    import peft

    try:
        tuned = peft.get_peft_model(model, peft.PeftConfig.from_pretrained(folder))
        result = tuned.load_adapter(folder, "default")
    except (KeyError, RuntimeError, ValueError):
        return False
    return not result.missing_keys and not result.unexpected_keys


def compare(seed: int, folder: Path) -> str:
    import peft
    import transformers
    from safetensors.torch import load_file, save_file

    chance = random.Random(seed)
    base = transformers.AutoConfig.for_model(chance.choice(FAMILIES), **SIZES)
    base.tie_word_embeddings = False
    base.save_pretrained(folder / "base")
    build = transformers.AutoModelForCausalLM.from_config
    adapter = folder / "adapter"
    tuned = peft.get_peft_model(build(base), peft.LoraConfig(**random_options(chance)))
    tuned.save_pretrained(adapter)

    config = json.loads((adapter / "adapter_config.json").read_text())
    stored = load_file(adapter / "adapter_model.safetensors")
    tensors = {name: tensor.clone() for name, tensor in stored.items()}
    edit = spoil(chance, config, tensors)
    (adapter / "adapter_config.json").write_text(json.dumps(config))
    save_file(tensors, adapter / "adapter_model.safetensors")

    ours = harness.kvcontract("check", folder / "base", adapter)
    loads = loads_cleanly(build(base), adapter)
    if ours.exit_code == 2:
        return "declined"
    if (ours.exit_code == 0) == loads:
        return "both take" if loads else "both refuse"
    print(f"seed {seed}, {base.model_type}, {edit}: {[e['message'] for e in ours.errors]}")
    return "disagree"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cases", type=int, default=300)
    options = parser.parse_args()
    harness.run_inside("peft", REQUIREMENTS)
    os.environ["HF_HUB_OFFLINE"] = os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    warnings.simplefilter("ignore")
    counts: Counter[str] = Counter()
    for seed in range(options.seed, options.seed + options.cases):
        with tempfile.TemporaryDirectory() as folder:
            counts[compare(seed, Path(folder))] += 1
    print(dict(counts))
    return 1 if counts["disagree"] else 0


if __name__ == "__main__":
    sys.exit(main())
