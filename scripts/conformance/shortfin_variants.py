"""The exports that shortfin_exports.py checks, and how each is made."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
from dataclasses import asdict, dataclass
from pathlib import Path

import harness

EXPORTS = harness.WORK / "shortfin"
WORKER = Path(__file__).with_name("shortfin_worker.py")

# One torch serves every release. sharktank imports several of these without declaring them.
COMMON_REQUIREMENTS = [
    "torch==2.6.0", "transformers==4.52.1", "dataclasses-json", "datasets", "einops", "fastapi",
    "fire", "gguf", "ml_dtypes", "parameterized", "decorator", "pillow", "pytest", "sentencepiece",
    "uvicorn",
]  # fmt: skip
CPU_TARGET = ["--iree-hal-target-device=local", "--iree-hal-local-target-device-backends=llvm-cpu"]
WAVE_LANG = {"3.7.0": "1.0.2", "3.8.0": "3.7.0", "3.9.0": "3.8.0"}


@dataclass(frozen=True)
class Sizes:
    """No two are equal, so that one in place of another shows."""

    block_count: int = 3
    query_heads: int = 20
    kv_heads: int = 4
    key_length: int = 12
    embedding_length: int = 240
    feed_forward_length: int = 72
    vocab_size: int = 768
    context_length: int = 1536  # the exporter needs a 128th of it to divide vocab_size


@dataclass(frozen=True)
class Variant:
    release: str
    name: str
    flags: str = ""
    sizes: Sizes = Sizes()
    source: str = "irpa"  # or "gguf", or "hugging-face"
    tensor_parallel: int = 1
    fault: str | None = None  # why the server cannot run it as exported
    lowered_from: str | None = None  # the variant that iree-compile takes to the phase in `name`

    @property
    def label(self) -> str:
        return f"{self.release}/{self.name}"

    @property
    def folder(self) -> Path:
        return EXPORTS / self.label


BATCHES = "--bs-prefill 7 --bs-decode 9"
BF16 = "--attention-dtype bfloat16 --activation-dtype bfloat16 --kv-cache-dtype bfloat16"
LARGE_PAGES = "--block-seq-stride 64 --device-block-count 101"
EXTEND = "--use-extend-attention --has-prefill-position --bs-prefill 5"  # the exporter refuses 7
TWO_STAGES = f"{BATCHES} --pipeline-parallelism-size 2"  # of 2 and 1 layers
ONE_LAYER = Sizes(block_count=1)  # the quickest to export
NARROW = Sizes(block_count=1, embedding_length=40)  # the head size is not width / query_heads

# An export takes half a minute, so most vary several things at once.
VARIANTS = [
    Variant("3.8.0", "plain", BATCHES),
    Variant("3.8.0", "two-stages", TWO_STAGES),
    Variant("3.8.0", "top-k", f"{BATCHES} --top-k 11"),
    Variant("3.8.0", "prefill-position", f"{BATCHES} --has-prefill-position"),
    Variant("3.6.0", "two-shards", BATCHES, tensor_parallel=2),
    Variant("3.6.0", "two-shards-two-stages", TWO_STAGES, tensor_parallel=2),
    *(
        Variant("3.8.0", f"lowered-to-{phase}", lowered_from="top-k")
        for phase in ("input", "flow", "stream")
    ),
    Variant("3.0.0", "grouped-query", "--bs 7", fault="query heads are written for KV heads"),
    Variant("3.9.0", "extend", EXTEND, ONE_LAYER),
    Variant(
        "3.4.0",
        "argmax-two-stages",
        f"{TWO_STAGES} --top-k 1",
        fault="unequal stages get equal pages",
    ),
    Variant("3.7.0", "argmax", f"{BATCHES} --has-prefill-position --top-k 1"),
    Variant("3.5.0", "argmax", f"{BATCHES} --top-k 1 --block-seq-stride 16"),
    Variant("3.9.0", "hugging-face", f"{BATCHES} {LARGE_PAGES}", ONE_LAYER, "hugging-face"),
    Variant("3.8.0", "bf16", f"{BATCHES} {BF16} --prefill-final-logits", NARROW, "gguf"),
]


def package_of(release: str) -> str:
    return "amdsharktank" if release == "3.9.0" else "sharktank"


def python_of(release: str) -> tuple[Path, dict[str, str]]:
    """A Python, and the variables that give it that release's exporter, compiler and server."""
    pinned = [
        package_of(release),
        "shortfin",
        "iree-turbine",
        "iree-base-compiler",
        "iree-base-runtime",
    ]
    requirements = ["--no-deps", *(f"{name}=={release}" for name in pinned)]
    if release in WAVE_LANG:
        requirements.append(f"wave-lang=={WAVE_LANG[release]}")
    python = harness.environment("sharktank-base", COMMON_REQUIREMENTS)
    tools = harness.environment(f"sharktank-{release}", requirements).parents[1]
    site_packages = next(tools.glob("lib/*/site-packages"))
    return python, os.environ | {"PYTHONPATH": str(site_packages), "PYTHONWARNINGS": "ignore"}


def run_python(release: str, folder: Path, *arguments: str | Path, given: str = "") -> str:
    """Returns what it prints."""
    python, variables = python_of(release)
    command = [python, *arguments]
    return subprocess.check_output(command, cwd=folder, env=variables, input=given, text=True)


def export(variant: Variant) -> None:
    """Makes the variant's folder, which appears only when the exporter has finished."""
    if variant.folder.exists():
        return
    if variant.lowered_from:
        source = f"{variant.release}/{variant.lowered_from}"
        export(next(other for other in VARIANTS if other.label == source))
    print(f"exporting {variant.label}", file=sys.stderr)
    partial = variant.folder.with_name(f"{variant.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)

    if variant.lowered_from:
        shutil.copytree(partial.with_name(variant.lowered_from), partial, dirs_exist_ok=True)
        phase = variant.name.removeprefix("lowered-to-")
        compiler = ["-m", "iree.compiler.tools.scripts.iree_compile", *CPU_TARGET]
        files = ["model.mlir", "-o", "lowered.mlir"]
        run_python(variant.release, partial, *compiler, f"--compile-to={phase}", *files)
        (partial / "lowered.mlir").replace(partial / "model.mlir")
    else:
        job = asdict(variant) | {"package": package_of(variant.release)}
        run_python(variant.release, partial, WORKER, json.dumps(job))
    partial.rename(variant.folder)
