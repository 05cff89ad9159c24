"""Times `kvcontract check`, from start to exit, beside md5sum of the bytes that it has to read,
on a model of many shards beside Python's json, and on a folder of manifests.

Given the path of another kvcontract, it also times a verdict and a GGUF file beside that one's
checks of a config and of that file.
"""

from __future__ import annotations

import json
import math
import os
import struct
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

ROUNDS = 30
SHARDED_ROUNDS = 7
# Kimi K2's sizes, in FP8.
SHARDED_CONFIG = {
    "model_type": "deepseek_v3", "architectures": ["DeepseekV3ForCausalLM"], "dtype": "bfloat16",
    "num_hidden_layers": 61, "hidden_size": 7168, "vocab_size": 163840, "intermediate_size": 18432,
    "num_attention_heads": 64, "num_key_value_heads": 64, "q_lora_rank": 1536, "kv_lora_rank": 512,
    "qk_nope_head_dim": 128, "qk_rope_head_dim": 64, "v_head_dim": 128, "first_k_dense_replace": 1,
    "n_routed_experts": 384, "n_shared_experts": 1, "moe_intermediate_size": 2048,
    "max_position_embeddings": 131072,
    "quantization_config": {"quant_method": "fp8", "weight_block_size": [128, 128]},
}  # fmt: skip
DTYPE_BYTES = {"F8_E4M3": 1, "BF16": 2, "F32": 4}

Tensors = dict[str, tuple[str, list[int]]]  # the dtype and shape of each


@dataclass
class Command:
    """The least of its times, since other work on the machine only ever adds to one."""

    arguments: list[str | Path]
    wall_ms: float = float("inf")
    cpu_ms: float = float("inf")

    def run(self) -> None:
        start = time.perf_counter()
        process = subprocess.Popen(self.arguments, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        self.wall_ms = min(self.wall_ms, 1000 * (time.perf_counter() - start))
        self.cpu_ms = min(self.cpu_ms, 1000 * (usage.ru_utime + usage.ru_stime))
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode != 0:
            raise subprocess.CalledProcessError(process.returncode, self.arguments)

    def peak_mebibytes(self) -> float:
        # A child's peak includes its parent's, so the parent must be smaller than Python is.
        timed = ["time", "--format=%M", *self.arguments]
        return int(subprocess.run(timed, capture_output=True, check=True).stderr) / 1024


@dataclass
class Case:
    name: str
    check: Command
    md5sum: Command
    read_bytes: int


def make_case(name: str, checked: Path, hashed: list[Path]) -> Case:
    read_bytes = sum(path.stat().st_size for path in hashed)
    check = Command(["kvcontract", "check", checked])
    return Case(name, check, Command(["md5sum", *hashed]), read_bytes)


def measure(folder: Path) -> None:
    subprocess.run(["check_inputs", folder], check=True)
    header, module = folder / "header-x1", folder / "export/model.mlir"
    export = make_case("export: module, config, GGUF", folder / "export", [module, header])
    gguf = make_case("Llama-3-8B GGUF", folder / "model-x1.gguf", [header])
    tenfold = make_case("ten times its header", folder / "model-x10.gguf", [folder / "header-x10"])
    cases = [export, gguf, tenfold]
    for _ in range(ROUNDS):
        for case in cases:
            case.check.run()
            case.md5sum.run()

    print("| Input | MB read | check, ms (CPU) | md5sum, ms (CPU) | Ratio (CPU) | Peak MiB |")
    print("|---|--:|--:|--:|--:|--:|")
    for case in cases:
        check, md5sum = case.check, case.md5sum
        print(
            f"| {case.name} | {case.read_bytes / 1e6:.1f} "
            f"| {check.wall_ms:.1f} ({check.cpu_ms:.1f}) "
            f"| {md5sum.wall_ms:.1f} ({md5sum.cpu_ms:.1f}) "
            f"| {check.wall_ms / md5sum.wall_ms:.2f} ({check.cpu_ms / md5sum.cpu_ms:.2f}) "
            f"| {check.peak_mebibytes():.1f} |"
        )
    growth = tenfold.check.cpu_ms / gguf.check.cpu_ms
    print(f"\nTen times the header takes {growth:.1f} times the CPU time.")


def layer_tensors(layer: int) -> Tensors:
    vectors = {"input_layernorm": 7168, "post_attention_layernorm": 7168}
    vectors |= {"self_attn.q_a_layernorm": 1536, "self_attn.kv_a_layernorm": 512}
    tensors = {f"{name}.weight": ("BF16", [size]) for name, size in vectors.items()}
    matrices = {
        "self_attn.q_a_proj": [1536, 7168],
        "self_attn.q_b_proj": [12288, 1536],
        "self_attn.kv_a_proj_with_mqa": [576, 7168],
        "self_attn.kv_b_proj": [16384, 512],
        "self_attn.o_proj": [7168, 8192],
    }
    mlps, width = ["mlp"], 18432
    if layer:
        mlps, width = ["mlp.shared_experts", *(f"mlp.experts.{each}" for each in range(384))], 2048
        tensors["mlp.gate.weight"] = ("BF16", [384, 7168])
        tensors["mlp.gate.e_score_correction_bias"] = ("F32", [384])
    for mlp in mlps:
        matrices |= {f"{mlp}.{name}_proj": [width, 7168] for name in ("gate", "up")}
        matrices[f"{mlp}.down_proj"] = [7168, width]
    for name, shape in matrices.items():
        tensors[f"{name}.weight"] = ("F8_E4M3", shape)
        tensors[f"{name}.weight_scale_inv"] = ("F32", [math.ceil(size / 128) for size in shape])
    return {f"model.layers.{layer}.{name}": tensors[name] for name in sorted(tensors)}


def write_shard(path: Path, tensors: Tensors) -> None:
    header: dict[str, object] = {"__metadata__": {"format": "pt"}}
    end = 0
    for name, (dtype, shape) in tensors.items():
        start, end = end, end + math.prod(shape) * DTYPE_BYTES[dtype]
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(header, separators=(",", ":")).encode()
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        file.truncate(8 + len(text) + end)  # the weights are a hole, which takes no room


def write_sharded(folder: Path) -> int:
    """Returns the count of tensors."""
    shards = [layer_tensors(layer) for layer in range(61)]
    shards[0] |= dict.fromkeys(
        ["model.embed_tokens.weight", "lm_head.weight"], ("BF16", [163840, 7168])
    )
    shards[0]["model.norm.weight"] = ("BF16", [7168])
    folder.mkdir()
    weight_map: dict[str, str] = {}
    for number, tensors in enumerate(shards, 1):
        name = f"model-{number:05}-of-{len(shards):05}.safetensors"
        write_shard(folder / name, tensors)
        weight_map |= dict.fromkeys(tensors, name)
    index = json.dumps({"metadata": {}, "weight_map": weight_map}, indent=2)
    (folder / "model.safetensors.index.json").write_text(index)
    (folder / "config.json").write_text(json.dumps(SHARDED_CONFIG, indent=2))
    return len(weight_map)


def python_cpu_ms(folder: Path) -> float:
    """To load the shards' headers and keep them. Python's start and the index are not counted."""
    start, headers = time.process_time(), []
    for path in sorted(folder.glob("*.safetensors")):
        with path.open("rb") as file:
            headers.append(json.loads(file.read(*struct.unpack("<Q", file.read(8)))))
    return 1000 * (time.process_time() - start)


def measure_sharded(folder: Path) -> None:
    tensor_count = write_sharded(folder)
    check, python_ms = Command(["kvcontract", "check", folder]), float("inf")
    for _ in range(SHARDED_ROUNDS):
        check.run()
        python_ms = min(python_ms, python_cpu_ms(folder))
    print("\n| Input | check, CPU ms | Python's json, CPU ms | Ratio | Peak MiB |")
    print("|---|--:|--:|--:|--:|")
    print(
        f"| {tensor_count:,} tensors in shards | {check.cpu_ms:.0f} | {python_ms:.0f} "
        f"| {check.cpu_ms / python_ms:.2f} | {check.peak_mebibytes():.1f} |"
    )


def write_manifests(folder: Path, server_count: int, different_count: int) -> None:
    """A thousand Deployments. The rest of them start a web server."""
    manifest = Path("fixtures/launch/deploy/chat.yaml").read_text()
    manifest = manifest.replace("org/chat", "/models/chat").replace('size", "4"', 'size", "2"')
    folder.mkdir()
    for number in range(1000):
        text = manifest.replace("name: chat", f"name: chat-{number}")
        text = text.replace("4096", str(4096 + number % different_count))
        if number >= server_count:
            text = text.replace("vllm/vllm-openai", "nginx").replace("--max-model-len", "--workers")
        (folder / f"{number}.yaml").write_text(text)


def measure_manifests(folder: Path) -> None:
    print("\n| Of 1,000 manifests, servers | Different ones | check, ms (CPU) |")
    print("|--:|--:|--:|")
    for server_count, different_count in ((100, 100), (1000, 10), (1000, 1000)):
        own = folder / f"manifests-{server_count}-{different_count}"
        write_manifests(own, server_count, different_count)
        mount = "/models/chat=fixtures/shortfin/model.json"
        check = Command(["kvcontract", "check", own, "--mount", mount])
        for _ in range(3):
            check.run()
        print(f"| {server_count} | {different_count} | {check.wall_ms:.0f} ({check.cpu_ms:.0f}) |")


def measure_beside(baseline: str, gguf: Path) -> None:
    config = "fixtures/shortfin/model.json"
    verdict: list[str | Path] = ["kvcontract", "check", config, "--runtime=vllm", "--gpu=H100"]
    flags = ["--", "-tp", "2", "--max-model-len", "4096", "--kv-cache-dtype", "fp8"]
    of_config = Command([baseline, "check", config])
    of_gguf = Command([baseline, "check", gguf])
    pairs = {
        "vLLM": (Command(verdict), of_config),
        "vLLM with flags": (Command([*verdict, *flags]), of_config),
        "Llama-3-8B GGUF": (Command(["kvcontract", "check", gguf]), of_gguf),
    }
    for _ in range(ROUNDS):
        for command in (of_config, of_gguf, *(own for own, _ in pairs.values())):
            command.run()
    print("\n| Check | CPU ms | The baseline, CPU ms | Ratio |")
    print("|---|--:|--:|--:|")
    for name, (own, other) in pairs.items():
        print(
            f"| {name} | {own.cpu_ms:.1f} | {other.cpu_ms:.1f} | {own.cpu_ms / other.cpu_ms:.2f} |"
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        measure(Path(scratch))
        measure_sharded(Path(scratch) / "sharded")
        measure_manifests(Path(scratch))
        if len(sys.argv) > 1:
            measure_beside(sys.argv[1], Path(scratch) / "model-x1.gguf")
