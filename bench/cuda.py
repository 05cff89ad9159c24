"""Times the CUDA kernels beside a device copy, and beside PyTorch if it is installed.

Usage: scripts/bench cuda [GOOGLE BENCHMARK OPTION...]
Every time is a mean over queued runs. A ratio below 1 means that ours is faster.
"""

import importlib.util
import json
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

Run = dict[str, Any]

SIZES = ("batch_size", "seq_len", "query_len", "query_heads", "kv_heads", "length")


def time_ours(options: list[str]) -> tuple[Run, dict[str, Run]]:
    """The machine, and each benchmark by name. Times are in microseconds."""
    command = ["cuda_bench", "--benchmark_format=json", *options]
    finished = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    if finished.returncode != 0:
        sys.exit(finished.returncode)
    if not finished.stdout.startswith("{"):
        sys.exit(f"{finished.stdout}cuda_bench timed nothing")
    report = json.loads(finished.stdout)
    runs = [run for run in report["benchmarks"] if run["run_type"] == "iteration"]
    return report["context"], {run["name"].split("/")[0]: run for run in runs}


def bytes_per_second(run: Run) -> float:
    return float(run["bytes"] / run["real_time"] * 1e6)


def microseconds_of(torch: Any, attend: Callable[[], object], runs: int = 50) -> float:
    for _ in range(3):
        attend()
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(runs):
        attend()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / runs * 1e6


def time_torch(torch: Any, run: Run) -> float:
    """The faster way to call SDPA on dense float16 tensors of the run's sizes."""
    batch_size, seq_len, query_len, query_heads, kv_heads, length = (int(run[s]) for s in SIZES)
    random = partial(torch.randn, dtype=torch.float16, device="cuda")
    keys, values = random(2, batch_size, kv_heads, seq_len, length)
    query = random(batch_size, query_heads, query_len, length)
    sdpa = torch.nn.functional.scaled_dot_product_attention
    ways = [partial(sdpa, query, keys, values, is_causal=query_len > 1, enable_gqa=True)]
    if query_len == 1:
        group_as_queries = query.view(batch_size, kv_heads, -1, length)
        ways.append(partial(sdpa, group_as_queries, keys, values))
    return min(microseconds_of(torch, way) for way in ways)


def find_torch() -> Any:
    """PyTorch, if it is installed and sees the GPU."""
    if importlib.util.find_spec("torch") is None:
        return None
    import torch

    return torch if torch.cuda.is_available() else None


def main() -> None:
    context, runs = time_ours(sys.argv[1:])
    peak = float(context["peak_bytes_per_second"])
    print(f"{context['gpu']}, whose memory peaks at {peak / 1e9:.0f} GB/s")
    torch = find_torch()
    if torch is None:
        print("No PyTorch with CUDA here: KVCONTRACT_PYTHON names a Python that has it")
    else:
        print(f"PyTorch {torch.__version__}")

    for name, run in runs.items():
        print(f"{name} {run['real_time']:.1f} us")
        if name != "prefill":
            rate = bytes_per_second(run)
            print(f"    {rate / 1e9:.0f} GB/s, {rate / peak:.0%} of the peak")
        if name.startswith("decode") and "copy" in runs:
            print(f"{name}/copy {bytes_per_second(runs['copy']) / bytes_per_second(run):.2f}")
        if name != "copy" and torch is not None:
            print(f"{name}/torch {run['real_time'] / time_torch(torch, run):.2f}", flush=True)


if __name__ == "__main__":
    main()
