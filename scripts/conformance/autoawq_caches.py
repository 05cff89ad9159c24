#!/usr/bin/env python3
"""Compares the autoawq contract with AutoAWQ's own fused attention and cache, on a CPU.

For each generated model and settings, a layer takes a prompt. Where that works, it decodes until
the cache has rolled, takes a second prompt, and takes a smaller and a larger batch. The contract
must give a rule's error just where the prompt raises, the error of an operation just where the
rest raises or loses a token, and the shapes that the cache really has.

Flash attention needs a GPU, so zeros stand in for its output, which the cache does not depend on.
"""

from __future__ import annotations

import argparse
import importlib
import importlib.util
import json
import random
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any
from unittest import mock

import autoawq_releases
import harness

RELEASES = ["0.2.7.post2", "0.2.8", "0.2.9"]
ROLLED_TOKENS = 100

if importlib.util.find_spec("torch") is None:
    harness.run_inside("autoawq", autoawq_releases.REQUIREMENTS)
torch = importlib.import_module("torch")


@dataclass(frozen=True)
class Case:
    model_type: str
    query_heads: int
    kv_heads: int
    key_length: int
    embedding_length: int
    batch_size: int
    max_seq_len: int
    seq_len: int


class LostTokensError(Exception):
    pass


def generate(rng: random.Random, release: str) -> Case:
    kv_heads = rng.choice([1, 2, 3, 8])
    query_heads = kv_heads * rng.choice([1, 2, 7])
    key_length = rng.choice([8, 16, 24, 40, 12, 20])
    # A cache that is no longer than one roll is emptied by it, whatever the axis.
    max_seq_len = ROLLED_TOKENS + rng.randint(2, 30)
    return Case(
        model_type=rng.choice(["llama", "qwen2", *(["qwen3"] if release == "0.2.9" else [])]),
        query_heads=query_heads,
        kv_heads=kv_heads,
        key_length=key_length,
        embedding_length=query_heads * (key_length + rng.choice([0, 0, 0, 0, 8])),
        batch_size=rng.randint(2, 4),
        max_seq_len=max_seq_len,
        seq_len=max_seq_len + rng.choice([-9, -5, -1, 0, 0, 1]),
    )


def load(release: str) -> SimpleNamespace:
    """The release's fused modules, without the package's `__init__`, which needs a GPU stack."""
    folder = autoawq_releases.folder_of(release)
    package = ModuleType("awq")
    package.__path__ = [str(folder / "awq")]
    flash = SimpleNamespace(
        flash_attn_func=lambda q, **_: torch.zeros(q.shape),
        flash_attn_with_kvcache=lambda q, **_: torch.zeros(q.shape),
    )
    stand_ins = {
        "awq": package,
        "awq.modules.linear": mock.Mock(),
        "transformers": ModuleType("transformers"),
        "flash_attn": flash,
    }
    with mock.patch.dict(sys.modules, stand_ins):
        return SimpleNamespace(
            attention=importlib.import_module("awq.modules.fused.attn").QuantAttentionFused,
            prepare_cache=importlib.import_module("awq.utils.fused_utils").prepare_cache,
        )


class Layer:
    """One fused attention layer, which is given Q, K and V in place of hidden states."""

    def __init__(self, awq: SimpleNamespace, case: Case) -> None:
        self.awq = awq
        self.case = case
        self.attn = awq.attention(
            case.embedding_length,
            case.query_heads,
            case.kv_heads,
            qkv_layer=torch.nn.Identity(),
            o_proj=torch.nn.Identity(),
            dev="cpu",
            max_seq_len=case.max_seq_len,
            head_dim=case.key_length if case.model_type == "qwen3" else None,  # as its fuser does
        )

    def held(self, batch_size: int) -> Any:
        """V and K: [2, batch_size, tokens, kv_heads, key_length]"""
        head_size = [self.case.key_length] if self.attn.cache.k.dim() == 5 else []
        return torch.stack(self.attn.cache.get_kv(batch_size, 0, self.attn.start_pos, *head_size))

    def forward(self, batch_size: int, tokens: int) -> None:
        case = self.case
        heads = case.query_heads + 2 * case.kv_heads
        fused = torch.randn(batch_size, tokens, heads, case.key_length)
        before = self.held(batch_size) if tokens == 1 else None
        self.awq.prepare_cache([self], tokens)
        self.attn(fused.flatten(2))
        after = self.held(batch_size)
        kept = after.shape[2] - tokens
        if not torch.equal(after[0, :, kept:], fused[:, :, -case.kv_heads :]):
            raise LostTokensError
        if before is not None and not torch.equal(after[:, :, :kept], before[:, :, -kept:]):
            raise LostTokensError

    def go_on(self) -> None:
        case = self.case
        for _ in range(case.max_seq_len - case.seq_len + 2):
            self.forward(case.batch_size, 1)
        for batch_size in (case.batch_size, case.batch_size - 1, case.batch_size + 1):
            self.forward(batch_size, 5)
            self.forward(batch_size, 1)


def observe(awq: SimpleNamespace, case: Case) -> tuple[str, list[str]]:
    """What happens, and the cache's shapes as arguments of kvcontract."""
    layer = Layer(awq, case)
    try:
        layer.forward(case.batch_size, case.seq_len)
    except (AssertionError, IndexError, RuntimeError):
        return "prompt raises", []
    shapes = [
        f"--shape={name}={'x'.join(map(str, tensor.shape))}"
        for name, tensor in (("key_cache", layer.attn.cache.k), ("value_cache", layer.attn.cache.v))
    ]
    try:
        layer.go_on()
    except IndexError:
        return "roll raises", shapes
    except LostTokensError:
        return "tokens are lost", shapes
    return "runs", shapes


def predict(release: str, case: Case, shapes: list[str], folder: Path) -> str:
    config = {
        "model_type": case.model_type,
        "num_hidden_layers": 2,
        "hidden_size": case.embedding_length,
        "num_attention_heads": case.query_heads,
        "num_key_value_heads": case.kv_heads,
        "head_dim": case.key_length,
    }
    path = folder / "config.json"
    path.write_text(json.dumps(config))
    settings = [f"--runtime=autoawq@{release}", f"--set=seq_len={case.seq_len}", *shapes]
    flags = [f"max_seq_len={case.max_seq_len}", f"batch_size={case.batch_size}"]
    outcome = harness.kvcontract("check", path, *settings, "--", *flags)
    errors = {error["rule"]: error["message"] for error in outcome.errors}
    if outcome.exit_code == 2 or "tensor-shape" in errors:
        return f"exit {outcome.exit_code}, {errors}"
    if errors.keys() - {"operation-axis"}:
        return "prompt raises"
    if errors:
        return "roll raises" if "indexes" in errors["operation-axis"] else "tokens are lost"
    return "runs"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=100, help="for each release")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rng = random.Random(options.seed)
    torch.manual_seed(options.seed)
    disagreements = 0
    with tempfile.TemporaryDirectory() as folder:
        for release in RELEASES:
            awq = load(release)
            counts: Counter[str] = Counter()
            for _ in range(options.cases):
                case = generate(rng, release)
                observed, shapes = observe(awq, case)
                predicted = predict(release, case, shapes, Path(folder))
                counts[observed] += 1
                if predicted != observed:
                    disagreements += 1
                    print(f"{release} {case}: {observed}, but kvcontract says: {predicted}")
            print(release, dict(counts))
    print(f"{disagreements} disagreements, with torch {torch.__version__}")
    return 1 if disagreements else 0


if __name__ == "__main__":
    sys.exit(main())
