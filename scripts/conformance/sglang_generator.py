"""Draws deployments of SGLang: a real config, a GPU, and flags that users really combine."""

from __future__ import annotations

import json
import random
import re
from collections.abc import Callable
from dataclasses import replace

from deployments import Deployment, with_depth
from harness import Json

GPU_WEIGHTS = {"H100": 7, "B200": 5, "A100": 3, "L4": 2, "RTXPRO6000": 2, "T4": 1}
BACK_ENDS = ["triton", "flashinfer", "fa3", "fa4", "trtllm_mha"]
LATENT_BACK_ENDS = ["triton", "flashinfer", "fa3", "trtllm_mla", "flashmla"]


def flags_for(config_text: str, draw: random.Random) -> list[str]:
    def one_of(name: str, *values: object) -> Callable[[], str]:
        return lambda: f"--{name} {draw.choice(values)}"

    def switch(*lines: str) -> Callable[[], str]:
        return lambda: draw.choice(lines)

    def speculation() -> str:
        sizes = [("num-steps", (1, 3)), ("eagle-topk", (1, 1, 4)), ("num-draft-tokens", (4, 8))]
        given = draw.sample(sizes, draw.choice([0, 0, 3, 3, 3, 2, 1]))
        algorithm = draw.choice(["EAGLE", "NEXTN"] if predicts else ["NGRAM"])
        words = (f"--speculative-{name} {draw.choice(values)}" for name, values in given)
        return " ".join([f"--speculative-algorithm {algorithm}", *words])

    def adapters() -> str:
        extras = [
            (0.9, one_of("max-lora-rank", 8, 16, 64, 256)),
            (0.9, one_of("lora-target-modules", "all", "all", "q_proj v_proj", "down_proj o_proj")),
            (0.4, one_of("max-loras-per-batch", 1, 4, 16)),
            (0.2, one_of("max-loaded-loras", 2, 8, 32)),
            (0.3, one_of("lora-backend", "triton", "csgmv")),
            (0.1, switch("--enable-lora-overlap-loading")),
        ]
        return " ".join(["--enable-lora", *drawn(extras)])

    def one_phase() -> str:
        extras = [(0.5, one_of("disaggregation-transfer-backend", "nixl", "mooncake", "fake"))]
        return " ".join([one_of("disaggregation-mode", "prefill", "decode")(), *drawn(extras)])

    def drawn(chances: list[tuple[float, Callable[[], str]]]) -> list[str]:
        return [flag() for chance, flag in chances if draw.random() < chance]

    def mostly(name: str, values: list[int], suits: Callable[[int], bool]) -> Callable[[], str]:
        """A plain mistake would hide every later refusal, so it is rare."""
        suitable = [value for value in values if suits(value)] or values[:1]
        return lambda: f"--{name} {draw.choice(suitable if draw.random() < 0.9 else values)}"

    def stated(key: str, default: int) -> int:
        found = re.search(rf'"{key}": (\d+)', config_text)
        return int(found[1]) if found else default

    def divides_ranks(groups: int) -> bool:
        return ranks % groups == 0

    heads, context = stated("num_attention_heads", 1), stated("max_position_embeddings", 2048)
    degrees = [1, *[1, 2, 4, 8] * 4, 16, 32, 3, 6, 5, 7]
    shards = mostly("tp", degrees, lambda degree: heads % degree == 0)()
    ranks = int(shards.split()[1])
    has_experts = '"moe_' in config_text or "_experts" in config_text
    has_states = any(word in config_text for word in ('"linear_', '"mamba_', '"conv_L'))
    has_window = "sliding_attention" in config_text or "attention_chunk_size" in config_text
    predicts = '"num_nextn_predict_layers": 1' in config_text or '"linear_num_key' in config_text
    back_ends = LATENT_BACK_ENDS if "kv_lora_rank" in config_text else BACK_ENDS
    chances = [
        (0.1, one_of("pp-size", 2, 3, 4)),
        (0.04, one_of("dp", 2)),
        (0.2 if has_experts else 0.04, mostly("attn-dp-size", [1, 2, 2, 4, 8], divides_ranks)),
        (0.3 if has_experts else 0.02, mostly("ep", [1, 2, 2, 4, 8], divides_ranks)),
        (0.08 * has_experts, one_of("moe-a2a-backend", "deepep")),
        (0.06 * has_experts, one_of("moe-dense-tp-size", 1, 1, 2)),
        (0.04 * has_experts, one_of("ep-num-redundant-experts", 2, 8, 32)),
        (0.05 * has_experts, switch("--enable-dp-lm-head", "--enable-two-batch-overlap")),
        (
            0.06 * has_experts,
            one_of("moe-runner-backend", "triton", "flashinfer_trtllm", "flashinfer_cutlass"),
        ),
        (
            0.25,
            one_of("attention-backend", *back_ends, *back_ends, "torch_native", "flex_attention"),
        ),
        (0.04, one_of("prefill-attention-backend", *back_ends)),
        (0.04, one_of("decode-attention-backend", *back_ends)),
        (0.25, one_of("page-size", 1, 8, 16, 16, 32, 48, 64, 64, 128, 256, 512)),
        (0.2, one_of("kv-cache-dtype", "fp8_e4m3", "fp8_e4m3", "fp8_e5m2", "bf16", "auto")),
        (0.1, one_of("dtype", "bfloat16", "bfloat16", "float16", "float32")),
        (0.07, one_of("quantization", "fp8", "fp8", "awq", "awq_marlin", "modelopt_fp4")),
        (0.25, mostly("context-length", [1024, 8192, 32000, 131072, 200000], context.__ge__)),
        (0.3, one_of("max-total-tokens", 100, 1000, 5000, 20000, 20000, "100k")),
        (0.2, one_of("mem-fraction-static", 0.3, 0.5, 0.7, 0.8, 0.85, 0.9)),
        (0.15, one_of("chunked-prefill-size", -1, 512, 1000, 2048, 4096, 32768)),
        (0.15, one_of("max-running-requests", 1, 4, 32, 256)),
        (0.12, switch("--disable-radix-cache")),
        (0.06, switch("--disable-overlap-schedule")),
        (0.05, one_of("cuda-graph-max-bs-decode", 1, 4, 16, 64)),
        (0.04, switch("--disable-decode-cuda-graph", "--disable-prefill-cuda-graph")),
        (0.03, switch("--enable-deterministic-inference")),
        (0.25 if predicts else 0.05, speculation),
        (0.08, adapters),
        (0.1, one_phase),
        (
            0.15 * ("index_topk" in config_text),
            one_of("enable-prefill-cp --cp-strategy", "interleave"),
        ),
        (0.15 * has_window, switch("--disable-hybrid-swa-memory", "--swa-full-tokens-ratio 0.2")),
        (0.2 * has_states, one_of("max-mamba-cache-size", 3, 8, 64, 200)),
        (0.1 * has_states, one_of("mamba-ssm-dtype", "bfloat16", "float32")),
        (0.1 * has_states, one_of("mamba-full-memory-ratio", 0.2, 2)),
        (
            0.15 if has_states else 0.01,
            one_of("mamba-radix-cache-strategy", "no_buffer", "extra_buffer", "extra_buffer_lazy"),
        ),
        (
            0.15 * ("vision_config" in config_text),
            switch(
                "--enable-multimodal",
                "--mm-enable-dp-encoder",
                "--language-model-only",
                "--language-only",
            ),
        ),
    ]
    return " ".join([shards, *drawn(chances)]).split()


def with_head(case: Deployment, draw: random.Random) -> Deployment:
    """An EAGLE-3 head for the model, at times with a slip that published heads have."""
    config = case.files["config.json"]
    target = config.get("text_config", config)
    head: Json = {
        "architectures": ["LlamaForCausalLMEagle3"],
        "model_type": "llama",
        "num_hidden_layers": 1,
        "hidden_size": target.get("hidden_size", 4096),
        "intermediate_size": 8192,
        "num_attention_heads": 32,
        "num_key_value_heads": draw.choice([4, 8, 32]),
        "head_dim": draw.choice([64, 128]),
        "vocab_size": target.get("vocab_size", 32000),
        "max_position_embeddings": draw.choice([2048, 1 << 24, 1 << 24]),
        "torch_dtype": "bfloat16",
    } | draw.choice([{}, *[{"draft_vocab_size": 16000}] * 9])
    flags = ["--speculative-algorithm", "EAGLE3", "--speculative-draft-model-path", "FOLDER/draft"]
    if draw.random() < 0.7:
        flags += ["--speculative-num-steps", "3", "--speculative-eagle-topk", draw.choice("114")]
        flags += ["--speculative-num-draft-tokens", "4"]
    if draw.random() < 0.5:
        flags.insert(0, "SGLANG_ALLOW_OVERWRITE_LONGER_CONTEXT_LEN=1")
    return replace(case, files=case.files | {"draft/config.json": head}, flags=flags + case.flags)


def generate(seed: int, texts: dict[str, str]) -> Deployment:
    draw = random.Random(seed)
    signs = ("layer_types", "kv_lora_rank", "quant_method", "mamba", "_experts")
    odds = [3 if any(sign in text for sign in signs) else 1 for text in texts.values()]
    name = draw.choices(list(texts), odds)[0]
    gpu = draw.choices(list(GPU_WEIGHTS), list(GPU_WEIGHTS.values()))[0]
    files = json.loads(texts[name])
    files["config.json"] = with_depth(files["config.json"], draw.randint(6, 10))
    case = Deployment(name, gpu, files, flags_for(texts[name], draw))
    takes_head = "--speculative-algorithm" not in case.flags and draw.random() < 0.08
    return with_head(case, draw) if takes_head else case
