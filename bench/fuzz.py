"""Usage: scripts/bench fuzz [speed | mutants [SEEDS] | sound [CASES]]

fuzz_bench measures kernels in its own process. This adds the speed of a user's kernel in a worker:
the wall time of the whole command, with both processes on one core.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import time

SMALL = ["attention_head_count=4", "key_length=16", "value_length=16", "context_length=64"]


def cases_per_second(kernel: str, cases: int) -> float:
    command = ["kvcontract", "fuzz", "--op=decode", f"--kernel={kernel}", f"--cases={cases}"]
    command += ["--seed=1", "--format=json", *(f"--set={s}" for s in [*SMALL, "cache_dtype=f32"])]
    start = time.perf_counter()
    tested: int = json.loads(subprocess.check_output(command))["fuzz"]["cases"]
    return tested / (time.perf_counter() - start)


def measure_workers() -> None:
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    with tempfile.TemporaryDirectory() as folder:
        library = f"{folder}/decode.so"
        source = ["-Iinclude", "examples/kernels/decode.c", "-lm"]
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", "-o", library, *source], check=True)
        baseline = cases_per_second("reference", 10_000)
        for label, speed in (
            ("the reference, no worker", baseline),
            ("C in a worker", cases_per_second(f"{library}:decode", 10_000)),
            (
                "NumPy in a worker",
                cases_per_second("examples/kernels/numpy_kernels.py:decode", 3000),
            ),
        ):
            print(f"{label:<28} {speed:>6.0f} small cases/s, {speed / baseline:.2f} of the first")


if __name__ == "__main__":
    status = subprocess.run(["fuzz_bench", *sys.argv[1:]], check=False).returncode
    if sys.argv[1:] in ([], ["speed"]):
        measure_workers()
    sys.exit(status)
