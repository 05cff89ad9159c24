#!/usr/bin/env python3
"""Fuzzes code that is not ours, through the adapters in the package and in examples/.

Each run must end in the findings that docs/measurements.md gives. Arguments pick the runs whose
names start with them. The first run installs several gigabytes.
"""

from __future__ import annotations

import os
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from unittest import mock

import autoawq_releases
import shortfin_variants
import vllm_cpu_build
from harness import ROOT, environment, kvcontract

# A Python, and the variables that it needs.
Host = tuple[Path, dict[str, str]]


def autoawq(release: str) -> Host:
    return autoawq_releases.python(), {"PYTHONPATH": str(autoawq_releases.folder_of(release))}


def vllm() -> Host:
    """It has PyTorch and Triton too."""
    return vllm_cpu_build.cpu_build(), {"TRITON_INTERPRET": "1"}


def sharktank() -> Host:
    return shortfin_variants.python_of("3.9.0")


def installed(*requirements: str) -> Callable[[], Host]:
    return lambda: (environment(requirements[0].replace("==", "-"), requirements), {})


@dataclass(frozen=True)
class Run:
    host: Callable[[], Host]
    kernel: str
    options: str
    rules: tuple[str, ...] = ()


AUTOAWQ = "caches/autoawq.py:Cache", "--op sequence --cases 1000"
FLOATS = "--op mixed --cases 1000 --set cache_dtype=f32,f16,bf16"
VLLM = "adapters/vllm_cpu.py:attend"
SHARKTANK = "adapters/sharktank_cache.py:"
DECOMPOSED = SHARKTANK + "attend_decomposed"
# IREE compiles the read of the pages for each of their shapes.
FEW_SHAPES = """--runtime shortfin --cases 100 --set block_count=3 --set pipeline_parallel=1
    --set attention_head_count_kv=2 --set key_length=12 --set block_size=4 --set cache_dtype=f32"""
SHORT = f"{FEW_SHAPES} --set batch_size=1,2 --set context_length=16"
NO_NAN = "--without nan-poison"

WITH_SINKS = (
    "--replay case-v1,attention_head_count=2,key_length=32,value_length=32,block_size=16,"
    "num_blocks=4,cache_dtype=f16,query_dtype=f16,sinks=1"
)
WRONG = ("paged-equals-dense",)

RUNS = {
    "current-vllm-alibi": Run(
        installed("vllm==0.36.0"),
        "vllm-triton",
        f"{WITH_SINKS},operation=prefill,alibi=1,seq_lens=3,query_lens=3",
        WRONG,
    ),
    "current-sglang-decode": Run(
        installed("sglang==1.0.1"),
        "sglang-triton",
        f"{WITH_SINKS},log_sum_exp=1,seq_lens=1,query_lens=1",
        WRONG,
    ),
    "current-sglang-extend": Run(
        installed("sglang==1.0.1"),
        "sglang-triton",
        f"{WITH_SINKS},operation=prefill,log_sum_exp=1,pattern=extreme,seq_lens=9,query_lens=9",
        WRONG,
    ),
    "onnxruntime": Run(installed("onnxruntime==1.32.0", "onnx"), "onnxruntime", "--op mixed"),
    "autoawq-0.2.7.post2": Run(partial(autoawq, "0.2.7.post2"), *AUTOAWQ),
    "autoawq-0.2.8": Run(partial(autoawq, "0.2.8"), *AUTOAWQ, ("completes",)),
    "autoawq-0.2.9": Run(partial(autoawq, "0.2.9"), *AUTOAWQ, ("matches-model",)),
    "pytorch": Run(
        vllm,
        "kernels/torch_attention.py:attend",
        f"{FLOATS} --with window,alibi,strided,empty-sequences",
    ),
    "triton": Run(
        vllm,
        "kernels/triton_decode.py:decode",
        "--cases 40 --with window,strided --set attention_head_count=2,4 --set batch_size=1,2",
    ),
    "vllm": Run(
        vllm, VLLM, f"{FLOATS} --with window,alibi,sinks --without evicted-pages", ("nan-poison",)
    ),
    "vllm-soft-cap": Run(vllm, VLLM, f"{FLOATS} {NO_NAN} --with softcap", ("paged-equals-dense",)),
    "sharktank-append": Run(sharktank, SHARKTANK + "append", f"{FEW_SHAPES} --op append"),
    "sharktank-torch": Run(
        sharktank, SHARKTANK + "attend_torch", f"{SHORT} --op mixed", ("nan-poison",)
    ),
    "sharktank-decomposed": Run(
        sharktank, DECOMPOSED, f"{SHORT} --op mixed {NO_NAN} --with softcap,sinks"
    ),
    "sharktank-window": Run(
        sharktank, DECOMPOSED, f"{SHORT} {NO_NAN} --with window", ("paged-equals-dense",)
    ),
}


def ends_as_expected(name: str, run: Run) -> bool:
    python, variables = run.host()
    kernel = (
        f"--kernel={ROOT}/examples/{run.kernel}" if ":" in run.kernel else f"--kernel={run.kernel}"
    )
    with mock.patch.dict(os.environ, variables, KVCONTRACT_PYTHON=str(python)):
        outcome = kvcontract("fuzz", kernel, "--seed=1", *run.options.split())
    summary = outcome.report.get("fuzz") or {}
    longest = summary.get("reached", {}).get("sizes", {}).get("seq_len", [0])[-1]
    print(f"{name}: {summary.get('cases')} cases of up to {longest} tokens", flush=True)
    for finding in outcome.errors:
        print(f"  {finding['rule']}", *finding["notes"], sep="\n    ")
    found = tuple(finding["rule"] for finding in outcome.errors)
    if (outcome.exit_code, found) == (1 if run.rules else 0, run.rules):
        return True
    print(f"  UNEXPECTED: exit {outcome.exit_code}, {outcome.report['unchecked']}")
    return False


def main() -> None:
    chosen = [name for name in RUNS if name.startswith(tuple(sys.argv[1:]) or "")]
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)  # where failing cases are kept
        results = [ends_as_expected(name, RUNS[name]) for name in chosen]
    sys.exit(0 if results and all(results) else 1)


if __name__ == "__main__":
    main()
