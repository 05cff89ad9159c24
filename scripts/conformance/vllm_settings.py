#!/usr/bin/env python3
"""Compares the vllm contract with vLLM itself, over generated models and flags.

What the contract passes must start, with the pages that it predicts, and what it fails must not.
It needs the CUDA Toolkit, and no GPU.
"""

from __future__ import annotations

import random
import sys

from harness import Json, run_inside
from vllm_host import RELEASE, Host
from vllm_sweep import FlagChoices, choose_flags, parse_seeds, sweep

HEAD_BACK_ENDS = ["FLASH_ATTN", "FLASHINFER", "TRITON_ATTN", "FLEX_ATTENTION"]
LATENT_BACK_ENDS = ["FLASH_ATTN_MLA", "FLASHMLA", "TRITON_MLA"]  # those that Hopper runs
FP8_BLOCKS = {
    "quant_method": "fp8",
    "activation_scheme": "dynamic",
    "weight_block_size": [128, 128],
}
AWQ = {"quant_method": "awq", "bits": 4, "group_size": 128, "zero_point": True, "version": "gemm"}


def generate_model(chance: random.Random) -> Json:
    kv_heads = chance.choice([1, 2, 3, 4, 6, 12])
    model: Json = {
        "model_type": "llama",
        "architectures": ["LlamaForCausalLM"],
        "torch_dtype": "bfloat16",
        "num_hidden_layers": chance.choice([3, 4, 5]),
        "num_attention_heads": chance.choice([12, 24]),
        "num_key_value_heads": kv_heads,
        "hidden_size": 1536,
        "head_dim": chance.choice([20, 64, 80, 100, 128, 128, 128, 256]),
        "intermediate_size": chance.choice([1280, 1536, 3072, 3072]),
        "vocab_size": chance.choice([1500, 1536, 2000]),
        "max_position_embeddings": 256,
    }
    if chance.random() < 0.3:
        scaling = {"factor": 2.0, "original_max_position_embeddings": 256}
        model["rope_scaling"] = scaling | {"rope_type": chance.choice(["linear", "yarn"])}
    experts = {"num_experts_per_tok": 2, "moe_intermediate_size": chance.choice([384, 640, 768])}
    kind = chance.random()
    if kind < 0.2:
        model |= experts | {"num_experts": 12, "model_type": "qwen3_moe"}
        model["architectures"] = ["Qwen3MoeForCausalLM"]
    elif kind < 0.35:
        del model["head_dim"]
        model |= experts | {"model_type": "deepseek_v2", "architectures": ["DeepseekV2ForCausalLM"]}
        model |= {"n_routed_experts": 12, "n_shared_experts": 1, "first_k_dense_replace": 1}
        model |= {"kv_lora_rank": 512, "q_lora_rank": None, "qk_rope_head_dim": 64, "n_group": 1}
        model |= {"qk_nope_head_dim": 128, "v_head_dim": 128, "topk_group": 1}
        model["num_key_value_heads"] = model["num_attention_heads"]
    if model.get("head_dim") == 128 and chance.random() < 0.7:
        model["quantization_config"] = (
            chance.choice([FP8_BLOCKS, AWQ]) if kind >= 0.2 else FP8_BLOCKS
        )
    return model


def generate_flags(chance: random.Random, model: Json) -> list[str]:
    back_ends = LATENT_BACK_ENDS if "kv_lora_rank" in model else HEAD_BACK_ENDS
    choices: FlagChoices = [
        (0.8, "--tensor-parallel-size", [2, 2, 3, 4, 4, 6, 8, 12]),
        (0.2, "--pipeline-parallel-size", [2, 3]),
        (0.3, "--block-size", [8, 16, 32, 48, 64, 128]),
        (0.3, "--kv-cache-dtype", ["auto", "fp8", "fp8_e5m2", "int8_per_token_head"]),
        (0.3, "--attention-backend", [*back_ends, "TRITON_ATTN"]),
        (0.2, "--max-model-len", [128, 256, 512, "1k"]),
        (0.1, "--dtype", ["float16", "float32"]),
    ]
    flags = choose_flags(chance, choices)
    if chance.random() < (0.3 if "moe_intermediate_size" in model else 0.03):
        flags.append("--enable-expert-parallel")
    return flags


def generate(chance: random.Random) -> tuple[Json, list[str]]:
    model = generate_model(chance)
    return model, generate_flags(chance, model)


def main() -> int:
    seeds = parse_seeds(__doc__)
    run_inside("vllm", [f"vllm=={RELEASE}"])
    return 0 if sweep(seeds, generate, ["--runtime", f"vllm@{RELEASE}"], Host().start) else 1


if __name__ == "__main__":
    sys.exit(main())
