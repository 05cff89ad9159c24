"""What the sweeps of vLLM share: the two answers for a generated case, and whether they agree."""

from __future__ import annotations

import argparse
import json
import random
import tempfile
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from harness import Json, Outcome, kvcontract

ITEM_BYTES = {"f32": 4, "f16": 2, "bf16": 2}
OFFLINE_AND_QUIET = {
    "HF_HUB_OFFLINE": "1",
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "VLLM_HAS_FLASHINFER_CUBIN": "1",  # else it asks NVIDIA's server, and drops back ends
    "VLLM_LOGGING_LEVEL": "CRITICAL",
    "TRANSFORMERS_VERBOSITY": "error",
}

Pages = dict[int, tuple[int, ...]]  # for each layer: heads, tokens, and the bytes of each
FlagChoices = Sequence[tuple[float, str, Sequence[object]]]  # how often, the flag, its values


@dataclass(frozen=True)
class Start:
    refusal: str = ""  # the traceback
    pages: Pages = field(default_factory=dict)


def parse_seeds_and_release(description: str, release: str) -> tuple[range, str]:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--release", default=release)
    parser.add_argument("--cases", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0, help="the first case's")
    options = parser.parse_args()
    return range(options.seed, options.seed + options.cases), options.release


def choose_flags(chance: random.Random, choices: FlagChoices) -> list[str]:
    return [f"{flag}={chance.choice(values)}" for p, flag, values in choices if chance.random() < p]


def predicted_pages(report: Json) -> Pages:
    return {
        layer: (*tensor["shape"][-3:-1], tensor["shape"][-1] * ITEM_BYTES.get(tensor["dtype"], 1))
        for tensor in report["tensors"]
        if tensor["name"] == "cache"
        for layer in tensor["layers"]
    }


def judge(outcome: Outcome, start: Start) -> str:
    """The kind of agreement, or of disagreement in capitals."""
    if outcome.report["verdict"] == "unchecked":
        return f"declined, and {'refused' if start.refusal else 'starts'}"
    if outcome.errors:
        if not start.refusal:
            return "FAILED, BUT STARTS"
        notes = [note for error in outcome.errors for note in error.get("notes", [])]
        words = [note.removeprefix("vllm says: ") for note in notes if note.startswith("vllm says")]
        return "both refuse" + (
            ", in the same words" if any(w in start.refusal for w in words) else ""
        )
    if start.refusal:
        warned = any("-needs-" in finding["rule"] for finding in outcome.report["findings"])
        return "warned of other hardware, and refused" if warned else "PASSED, BUT REFUSED"
    predicted = predicted_pages(outcome.report)
    return "both start, with the same pages" if predicted == start.pages else "OTHER PAGES"


def sweep(
    seeds: range,
    generate: Callable[[random.Random], tuple[Json, list[str]]],
    options: Sequence[str],
    start_vllm: Callable[[Path, Sequence[str]], Start],
) -> bool:
    counts: Counter[str] = Counter()
    for seed in seeds:
        model, flags = generate(random.Random(seed))
        with tempfile.TemporaryDirectory() as name:
            config = Path(name) / "config.json"
            config.write_text(json.dumps(model))
            outcome = kvcontract("report", config, *options, "--", *flags)
            start = start_vllm(config.parent, flags)
        result = judge(outcome, start)
        counts[result] += 1
        if result.isupper():
            print(f"{result}: seed {seed}, {' '.join(flags)}\n  {json.dumps(model)}")
            print(f"  {start.refusal[-400:] or start.pages}")
            print(*(f"  {error['message']}\n" for error in outcome.errors), end="", flush=True)
    for result, count in counts.most_common():
        print(f"{count:5} {result}")
    return not any(result.isupper() for result in counts)
