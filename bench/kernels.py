"""Times the SIMD kernels beside a plain read, and beside PyTorch if it is installed.

Usage: scripts/bench kernels [GOOGLE BENCHMARK OPTION...]
Every time is the fastest of its repetitions, which are interleaved with those of the others.
One thread is timed by its CPU clock, which other processes disturb less, and two by the wall clock.
"""

import importlib.util
import json
import math
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

# The sizes of the first benchmarks in kernels.cpp.
BATCH_SIZE, QUERY_HEADS, KV_HEADS, LENGTH, BLOCK_SIZE = 8, 32, 8, 128, 16
DECODE_TOKENS, PREFILL_TOKENS = 4096, 2048
GROUP_SIZE = QUERY_HEADS // KV_HEADS
THREAD_SUFFIXES = {1: "", 2: "-2-threads"}

Runs = dict[str, Callable[[], object]]


def time_ours(options: list[str]) -> dict[str, float]:
    """Milliseconds, by name, in the order in which the benchmarks are registered."""
    command = [
        "kernels_bench",
        "--benchmark_format=json",
        "--benchmark_enable_random_interleaving",
        *options,
    ]
    finished = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    if finished.returncode != 0 or not finished.stdout.startswith("{"):
        sys.exit(f"{finished.stdout}kernels_bench timed nothing")
    report = json.loads(finished.stdout)
    print(f"target {report['context']['target']}")
    times: dict[str, float] = {}
    for run in sorted(report["benchmarks"], key=lambda run: run["family_index"]):
        if run.get("error_occurred"):
            sys.exit(f"{run['name']}: {run['error_message']}")
        if run["run_type"] == "iteration":
            name = run["name"].split("/")[0]
            clock = "real_time" if name.endswith("-threads") else "cpu_time"
            times[name] = min(run[clock], times.get(name, math.inf))
    return times


def fastest(runs: Runs, rounds: int, clock: Callable[[], float]) -> tuple[float, str]:
    """The milliseconds and name of the fastest way. Ways that prove far slower are dropped."""
    times = dict.fromkeys(runs, math.inf)
    for done in range(rounds):
        for name, run in runs.items():
            if done < 2 or times[name] < 3 * min(times.values()):
                start = clock()
                run()
                times[name] = min(times[name], (clock() - start) * 1000)
    return min((milliseconds, name) for name, milliseconds in times.items())


def dense_decodes(torch: Any) -> Runs:
    """Each usual way to decode from a dense cache, in each float type."""
    sdpa = torch.nn.functional.scaled_dot_product_attention

    def by_matmul(query: Any, keys: Any, values: Any) -> Any:
        return torch.softmax(query @ keys.mT * LENGTH**-0.5, dim=-1) @ values

    runs: Runs = {}
    cache = torch.randn(2, BATCH_SIZE, KV_HEADS, DECODE_TOKENS, LENGTH)
    for name in ("float32", "float16", "bfloat16"):
        keys, values = cache.to(getattr(torch, name))
        query = torch.randn(BATCH_SIZE, QUERY_HEADS, 1, LENGTH, dtype=keys.dtype)
        folded = query.view(BATCH_SIZE, KV_HEADS, GROUP_SIZE, LENGTH)
        runs[f"{name} SDPA"] = partial(sdpa, query, keys, values, enable_gqa=True)
        runs[f"{name} SDPA, a group's heads as queries"] = partial(sdpa, folded, keys, values)
        runs[f"{name} matmul"] = partial(by_matmul, folded, keys, values)
    return runs


def paged_decodes(torch: Any) -> Runs:
    pages = BATCH_SIZE * DECODE_TOKENS // BLOCK_SIZE
    pool = torch.randn(2, pages, BLOCK_SIZE, KV_HEADS, LENGTH).half()
    table = torch.randperm(pages).view(BATCH_SIZE, -1)
    query = torch.randn(BATCH_SIZE, KV_HEADS, GROUP_SIZE, LENGTH).half()

    def run() -> object:
        keys, values = (part[table].flatten(1, 2).transpose(1, 2) for part in pool)
        return torch.nn.functional.scaled_dot_product_attention(query, keys, values)

    return {"page gather, then float16 SDPA": run}


def prefills(torch: Any) -> Runs:
    sdpa = partial(torch.nn.functional.scaled_dot_product_attention, is_causal=True)
    query = torch.randn(1, QUERY_HEADS, PREFILL_TOKENS, LENGTH)
    cache = torch.randn(2, 1, KV_HEADS, PREFILL_TOKENS, LENGTH)
    repeated = cache.repeat_interleave(GROUP_SIZE, dim=2)
    return {
        "float32 SDPA": partial(sdpa, query, *cache, enable_gqa=True),
        "float32 SDPA, KV heads repeated": partial(sdpa, query, *repeated),
    }


def compare(name: str, ours: float, baseline: str, theirs: float, how: str = "") -> None:
    print(f"{name}/{baseline} {ours / theirs:.2f}")
    print(f"    {ours:.1f} ms against {theirs:.1f} ms {how}".rstrip(), flush=True)


def compare_with_torch(times: dict[str, float]) -> None:
    import torch

    print(f"PyTorch {torch.__version__}")
    for operation, baseline, prepare, rounds in (
        ("decode", "torch", dense_decodes, 10),
        ("decode", "torch-paged", paged_decodes, 3),
        ("prefill", "torch", prefills, 3),
    ):
        for threads, suffix in THREAD_SUFFIXES.items():
            name = operation + suffix
            if name in times:
                torch.set_num_threads(threads)
                clock = time.process_time if threads == 1 else time.perf_counter
                theirs, how = fastest(prepare(torch), rounds, clock)
                compare(name, times[name], baseline, theirs, f"({how})")


def main() -> None:
    times = time_ours(sys.argv[1:])
    for name, ours in times.items():
        yardstick = name.replace("decode", "read")
        if name.startswith("decode") and yardstick in times:
            compare(name, ours, "read", times[yardstick])
        elif not name.startswith("read"):
            print(f"{name} {ours:.1f} ms")
    if importlib.util.find_spec("torch") is None:
        print("PyTorch is not installed here: KVCONTRACT_PYTHON names a Python that has it")
    else:
        compare_with_torch(times)


if __name__ == "__main__":
    main()
