#!/usr/bin/env python3
"""Compares the sglang contract with SGLang itself, on generated deployments of real configs.

What we pass must start, with our plan. What we fail must not, and must start once it has the
first fix that we propose. It needs the CUDA Toolkit, and no GPU. SGLang's answers are kept, so a
second run on the same seeds costs only our own checks.
"""

from __future__ import annotations

import re
import subprocess
import sys
from pathlib import Path

from deployments import Deployment, Runtime, compare_with
from harness import WORK, Json, environment
from sglang_generator import generate

# The stand-in replaces the kernels. FlashInfer needs nccl-extensions only to talk between ranks.
NOT_INSTALLED = ("sgl-", "sglang-kernel", "nvshmem", "nvidia-mathdx", "modelscope", "tml-")
OVERRIDE = 'nccl-extensions; sys_platform == "none"'
KERNEL_LIMIT = re.compile(
    r"the kernels of \w+ do not (take heads|run)|^triton does not take"
    r"|the (flashmla|dsa|dsv4) back end does not run"
)


def install(release: str) -> Path:
    """The Python of an environment with the release, less its kernels."""
    folder = WORK / "environments" / f"sglang-{release}"
    python, overrides = folder / "bin/python", folder / "overrides.txt"
    if not (folder / "installed").exists():
        uv = environment("uv", ["uv"]).with_name("uv")
        add: list[str | Path] = [uv, "pip", "install", "--quiet", "--python", python]
        subprocess.run([uv, "venv", "--allow-existing", "-p", sys.executable, folder], check=True)
        subprocess.run([*add, "--no-deps", f"sglang=={release}"], check=True)
        (metadata,) = folder.glob("lib/*/site-packages/sglang-*.dist-info/METADATA")
        needs = re.findall(r"(?m)^Requires-Dist: (?!.*extra ==)(.*)$", metadata.read_text())
        overrides.write_text(OVERRIDE)
        wanted = [need for need in needs if not need.startswith(NOT_INSTALLED)]
        subprocess.run([*add, "--override", overrides, *wanted], check=True)
        (folder / "installed").touch()
    return python


def judge_plan(case: Deployment, ours: Json, theirs: Json) -> str:
    """The stand-in draws one set of overheads, so an estimate may differ by their range."""
    if ours.get("block_size", theirs["block_size"]) != theirs["block_size"]:
        return "ANOTHER PAGE"
    if "tokens" not in ours:
        return "both start, and we give no plan"
    # The stand-in builds only the first stage, and counts only the target's plain pools.
    stages = any(flag.startswith("--pp-size") for flag in case.flags)
    drafts = any(flag.startswith("--speculative-algorithm") for flag in case.flags)
    has_bytes = theirs["cache_bytes"] and not (stages or drafts)
    gap_bytes = abs(ours["cache_bytes"] - theirs["cache_bytes"]) if has_bytes else 0
    if not ours["estimated"]:
        is_same = ours["tokens"] == theirs["tokens"] and gap_bytes == 0
        return "both start, with the same plan" if is_same else "ANOTHER PLAN"
    if stages or "weight_bytes" not in ours:
        return "both start, with the same page"
    doubt_bytes = ours["most_overhead_bytes"] + theirs["weight_bytes"] / 10
    token_gap = abs(ours["tokens"] / theirs["tokens"] - 1)
    is_near = gap_bytes <= doubt_bytes and token_gap <= doubt_bytes / ours["cache_bytes"] + 0.01
    return "both start, within the estimate" if is_near else "ANOTHER ESTIMATE"


def write_tables(release: str) -> None:
    import sglang_tables

    for script in sglang_tables.SCRIPTS:
        subprocess.run([sys.executable, script], check=True)
    (packages,) = install(release).parents[1].glob("lib/*/site-packages")
    sglang_tables.write_tables(packages)


SGLANG = Runtime("sglang", "1.0.1", install, generate, judge_plan, write_tables, KERNEL_LIMIT)

if __name__ == "__main__":
    sys.exit(compare_with(SGLANG, __doc__))
