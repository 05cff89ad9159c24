"""Times a bare `kvcontract check` of many deployments, beside one command for each of them."""

from __future__ import annotations

import json
import random
import subprocess
import tempfile
import time
from pathlib import Path

RUNTIMES = ("vllm", "sglang", "tensorrt-llm", "flashinfer")
MOST_COMMANDS = 1000  # the time of more is scaled from these
FAMILIES = ("llama", "mistral", "qwen3", "gemma2", "phi3")


def write_project(folder: Path, count: int) -> list[list[str]]:
    """Returns the command that checks each deployment. One in ten has a degree that fails."""
    choose = random.Random(1).choice
    lines, commands = ["format = 1"], []
    for index in range(count):
        query_heads = choose((32, 64))
        config = {
            "model_type": choose(FAMILIES),
            "num_hidden_layers": choose((28, 32, 40, 64, 80)),
            "hidden_size": 128 * query_heads,
            "intermediate_size": 14336,
            "num_attention_heads": query_heads,
            "num_key_value_heads": 8,
            "head_dim": 128,
            "vocab_size": 128256,
        }
        name, runtime = f"model-{index:05}", choose(RUNTIMES)
        degree = 3 if index % 10 == 0 else choose((1, 2, 4, 8))
        (folder / name).mkdir(parents=True)
        (folder / name / "config.json").write_text(json.dumps(config, indent=2))
        lines += [f"[deployments.{name}]", f'paths = "{name}"', f'runtime = "{runtime}"']
        lines += [f"set.tensor_parallel = {degree}"]
        commands.append([name, "--runtime", runtime, "--set", f"tensor_parallel={degree}"])
    (folder / "kvcontract.toml").write_text("\n".join(lines))
    return commands


def timed_check(folder: Path, words: list[str]) -> tuple[float, list[str]]:
    """Returns its seconds, and the verdict on each deployment."""
    start = time.perf_counter()
    command = ["kvcontract", "check", "--format", "json", *words]
    output = subprocess.run(command, cwd=folder, capture_output=True, check=False).stdout
    seconds = time.perf_counter() - start
    report = json.loads(output)
    return seconds, [each["verdict"] for each in report.get("deployments", [report])]


def peak_mebibytes(folder: Path) -> float:
    # A child's peak includes its parent's, so the parent must be smaller than Python is.
    command = ["time", "--quiet", "--format=%M", "kvcontract", "check", "--format", "json"]
    return int(subprocess.run(command, cwd=folder, capture_output=True, check=False).stderr) / 1024


def measure(folder: Path, count: int) -> None:
    commands = write_project(folder, count)
    seconds, verdicts = min(timed_check(folder, []) for _ in range(3))
    singly = [timed_check(folder, words) for words in commands[:MOST_COMMANDS]]
    alone = [verdict for _, (verdict,) in singly]
    if len(verdicts) != count or verdicts[: len(alone)] != alone or "unchecked" in verdicts:
        raise SystemExit("the two ways differ, or left a deployment unchecked")
    baseline = sum(each for each, _ in singly) * count / len(singly)
    failed = verdicts.count("fail")
    print(
        f"| {count} | {failed} | {seconds:.2f} | {baseline:.2f} | {seconds / baseline:.2f} "
        f"| {peak_mebibytes(folder):.0f} |"
    )


if __name__ == "__main__":
    print("| Deployments | Failing | One run, s | A command for each, s | Ratio | Peak MiB |")
    print("|--:|--:|--:|--:|--:|--:|")
    for deployments in (100, 1000, 10000):
        with tempfile.TemporaryDirectory() as scratch:
            measure(Path(scratch), deployments)
