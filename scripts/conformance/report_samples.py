"""Runs of every kind, on files of our own, for the tests of the report formats."""

from __future__ import annotations

import json
import os
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from harness import PROGRAM, ROOT

FORMATS = {"json": ".json", "sarif": ".sarif", "junit": ".xml", "markdown": ".md", "html": ".html"}

# Markup of every format. It has no slash, so that it can be a file's name too.
PLANTED = (
    "::stop-commands::x ##[error]y <img src=x onerror=alert(1)> ]]> &amp; \"' {0} [a](b) ``` |"
    " \\| @team #12 www.example.com *b* %0A,z:"
)
CONTROLS = "\n::error::x\r\x1b[2J\x01\x85\u202e\u200f\u2028\ufffe"
PLANTED_FILE = PLANTED + CONTROLS + "\udcff.json"  # and a byte that is not UTF-8

PROJECT = f"""
format = 1
[deployments.fleet]
paths = "fleet/*.json"
runtime = "llama-cpp"
flags = "-c 4096x"
[deployments.export]
paths = ["model.json", "server.json", "model.mlir"]
[deployments.lost]
paths = "absent.json"
[deployments.{json.dumps(PLANTED + CONTROLS)}]
paths = ["model.json", "server.json"]
waive.kv-head-count = {json.dumps(PLANTED + CONTROLS)}
"""

# It reads each sequence's first page, whatever the block table says comes next.
FAULTY_KERNEL = """
import numpy as np

def decode(case):
    group = case.query.shape[1] // case.key_cache.shape[2]
    out = np.zeros((*case.query.shape[:2], case.value_cache.shape[3]))
    for row, length in enumerate(case.seq_lens):
        pages, slots = np.divmod(np.arange(length)[-(case.window or length):], case.block_size)
        pages = case.block_table[row, np.minimum(pages, 1)]
        keys = case.key_cache[pages, slots].astype(float).repeat(group, axis=1)
        values = case.value_cache[pages, slots].astype(float).repeat(group, axis=1)
        logits = case.scale * np.einsum("hc,thc->ht", case.query[row].astype(float), keys)
        weights = np.exp(logits - logits.max(axis=1, keepdims=True))
        out[row] = np.einsum("ht,thc->hc", weights / weights.sum(axis=1, keepdims=True), values)
    return out
"""


@dataclass(frozen=True)
class Sample:
    command: str
    exit_code: int
    verdict: str


SAMPLES = {
    "fail": Sample("check model.json server.json model.mlir", 1, "fail"),
    "pass": Sample("check model.json mended.json model.mlir", 0, "pass"),
    "warning": Sample("check dense.json --runtime llama-cpp -- -c 4096x", 0, "pass"),
    "strict-warning": Sample(
        "check dense.json --strict --runtime llama-cpp -- -c 4096x", 1, "fail"
    ),
    "strict-open": Sample("check dense.json --strict --runtime flash-attention@2", 1, "fail"),
    "shape": Sample("check dense.json --runtime paged --shape key_cache=9x16x24x128", 1, "fail"),
    "unreadable": Sample("check absent.json", 2, "unchecked"),
    "usage": Sample("check model.json --frobnicate", 2, "unchecked"),
    "planted": Sample(f"check model.json {shlex.quote(PLANTED_FILE)}", 1, "fail"),
    "planted-family": Sample("report family.json", 2, "unchecked"),
    "report": Sample("report windowed.json --runtime vllm", 0, "pass"),
    "matrix": Sample("report dense.json --runtime all --set tensor_parallel=4", 0, "fail"),
    "explain": Sample("explain error.log model.json", 0, "fail"),
    "no-error": Sample("explain dense.json", 2, "unchecked"),
    "fuzz": Sample("fuzz --op append --seed 1 --cases 5", 0, "pass"),
    "fuzz-failure": Sample(
        "fuzz --kernel kernel.py:decode --set block_size=8 --seed 1 --cases 300", 1, "fail"
    ),
    "many": Sample("check", 1, "fail"),
}


def lay_out(folder: Path, fleet_size: int = 7) -> None:
    shutil.copytree(ROOT / "fixtures/shortfin", folder, dirs_exist_ok=True)
    shutil.copy(ROOT / "fixtures/stacks/dense.json", folder)
    dense = json.loads((folder / "dense.json").read_text())
    server = json.loads((folder / "server.json").read_text())
    windowed = {"model_type": "gemma3_text", "num_hidden_layers": 26, "sliding_window": 1024}
    files = {
        PLANTED_FILE: json.dumps({"a": "</pre>```", **server}),
        "family.json": json.dumps({"model_type": PLANTED + CONTROLS}),
        "windowed.json": json.dumps(dense | windowed | {"max_position_embeddings": 8192}, indent=1),
        "error.log": "shape dimension 1 mismatch; expected 1048576 but have 4194304\n",
        "kernel.py": FAULTY_KERNEL,
        "kvcontract.toml": PROJECT,
    }
    files |= {f"fleet/{index}.json": json.dumps(dense) for index in range(fleet_size)}
    (folder / "fleet").mkdir(exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8")


def run(folder: Path, command: str, *options: str) -> subprocess.CompletedProcess[bytes]:
    verb, *words = shlex.split(command)
    env = os.environ | {"KVCONTRACT_PYTHON": sys.executable}  # for the samples that fuzz
    return subprocess.run(
        [PROGRAM, verb, *options, *words], cwd=folder, env=env, capture_output=True, check=False
    )


def render(folder: Path, name: str) -> dict[str, str]:
    """The sample's report in every format, by the format's name."""
    sample = SAMPLES[name]
    (folder / "out").mkdir(exist_ok=True)
    paths = {form: folder / "out" / (name + ending) for form, ending in FORMATS.items()}
    paths["text"] = folder / "out" / (name + ".txt")
    outputs = [f"--output={path}" for path in paths.values()]
    done = run(folder, sample.command, "--format", "github", *outputs)
    assert done.returncode == sample.exit_code, (name, done.stdout, done.stderr)
    texts = {form: path.read_bytes().decode() for form, path in paths.items()}
    return texts | {"github": done.stdout.decode()}
