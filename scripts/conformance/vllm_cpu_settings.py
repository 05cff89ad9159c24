#!/usr/bin/env python3
"""Compares the vllm contract with vLLM's CPU build, over generated models and flags.

What the contract passes must generate tokens, with the pages that it predicts, and what it fails
must not.
"""

from __future__ import annotations

import random
import sys

from harness import Json, restart_with
from vllm_cpu_build import RELEASE, cpu_build
from vllm_cpu_engine import POOL_GIB, CpuEngine
from vllm_sweep import FlagChoices, choose_flags, parse_seeds_and_release, sweep

HEAD_SIZES = [32, 48, 64, 80, 96, 112, 128, 160, 192, 224, 256, 512]
OTHER_HEAD_SIZES = [16, 40, 72, 144, 320]
FAMILIES = {
    "llama": "LlamaForCausalLM",
    "mistral": "MistralForCausalLM",
    "gemma2": "Gemma2ForCausalLM",
    "qwen3_moe": "Qwen3MoeForCausalLM",
    "deepseek_v2": "DeepseekV2ForCausalLM",
}


def generate_model(chance: random.Random) -> Json:
    family = chance.choice(list(FAMILIES))
    model: Json = {
        "model_type": family,
        "architectures": [FAMILIES[family]],
        "torch_dtype": "bfloat16",
        "num_hidden_layers": 2,
        "num_attention_heads": chance.choice([6, 12]),
        "num_key_value_heads": chance.choice([1, 2, 3, 6]),
        "hidden_size": 192,
        "head_dim": chance.choice(HEAD_SIZES if chance.random() < 0.85 else OTHER_HEAD_SIZES),
        "intermediate_size": chance.choice([320, 384, 384]),
        "vocab_size": chance.choice([256, 350, 384]),
        "max_position_embeddings": 256,
    }
    if chance.random() < 0.3 and family != "deepseek_v2":
        model["max_position_embeddings"] = 1 << 17  # the pool holds that for some sizes of head
    elif chance.random() < 0.2 and family != "gemma2":
        scaling = {"factor": 2.0, "original_max_position_embeddings": 256}
        model["rope_scaling"] = scaling | {"rope_type": chance.choice(["linear", "yarn"])}
    experts = {"num_experts_per_tok": 2, "moe_intermediate_size": chance.choice([128, 192])}
    if family in ("mistral", "gemma2"):
        model["sliding_window"] = 40
    elif family == "qwen3_moe":
        model |= experts | {"num_experts": 6}
    elif family == "deepseek_v2":
        del model["head_dim"]
        model |= experts | {"n_routed_experts": 6, "n_shared_experts": 1, "n_group": 1}
        model |= {"kv_lora_rank": chance.choice([256, 512, 512, 512]), "qk_rope_head_dim": 64}
        model |= {"q_lora_rank": None, "qk_nope_head_dim": 128, "v_head_dim": 128, "topk_group": 1}
        model |= {"first_k_dense_replace": 1, "num_key_value_heads": model["num_attention_heads"]}
    return model


def generate(chance: random.Random) -> tuple[Json, list[str]]:
    choices: FlagChoices = [
        (0.4, "--tensor-parallel-size", [2, 2, 3, 4]),
        (0.4, "--block-size", [16, 32, 48, 64, 96, 256]),
        (0.2, "--kv-cache-dtype", ["float16", "bfloat16", "fp8", "int8_per_token_head"]),
        (0.1, "--attention-backend", ["CPU_ATTN", "FLASHINFER", "TRITON_MLA"]),
        (0.2, "--max-model-len", [128, 256, 512]),
        (0.3, "--dtype", ["float16", "float32"]),
    ]
    model, flags = generate_model(chance), choose_flags(chance, choices)
    return model, flags + ["--enable-lora"] * (chance.random() < 0.25)


def main() -> int:
    seeds, release = parse_seeds_and_release(__doc__, RELEASE)
    restart_with(cpu_build(release))
    options = ["--runtime", f"vllm@{release}", "--set", "platform=cpu"]
    options += ["--set", f"pool_bytes={POOL_GIB << 30}"]
    return 0 if sweep(seeds, generate, options, CpuEngine().start) else 1


if __name__ == "__main__":
    sys.exit(main())
