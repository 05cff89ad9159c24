#!/usr/bin/env python3
"""Makes seeded random edits to toy checkpoints, and asks both kvcontract and from_pretrained.

Each checkpoint has the tensors that transformers saves for a random config, with no data. The
loader's answers are kept, so a second run only asks kvcontract.
"""

from __future__ import annotations

import argparse
import copy
import hashlib
import json
import math
import random
import struct
import sys
import tempfile
import tomllib
from collections import Counter
from pathlib import Path

import harness
from harness import Json
from transformers_caches import RELEASE, REQUIREMENTS

sys.path.insert(0, str(harness.ROOT / "scripts/manifests"))

from transformers_manifests import PROBE_COUNT, PROBES

ANSWERS = harness.WORK / f"checkpoint-edits-{RELEASE}"
EDITS = (
    "none", "drop", "key", "rename", "reshape", "key", "add", "omit key", "held names", "key",
    "no prefix", "swap tie",
)  # fmt: skip
SMALLEST_PROBES = 8
BYTES_PER_VALUE = 2

Shapes = dict[str, list[int]]


def manifest_types() -> list[str]:
    paths = sorted((harness.ROOT / "contracts/manifests").glob("transformers-*.toml"))
    return [name for path in paths for name in tomllib.loads(path.read_text())["manifests"]]


def edit_config(kind: str, file: Json, rng: random.Random) -> str | None:
    """Changes or omits one key. None if no model could then run, whatever is stored."""
    from from_transformers import probes

    changes = probes.draw_changes(file, 1, rng)
    if kind == "omit key":
        changes = [change for change in changes if change[1] in change[0]]
    else:
        changes = [change for change in changes if change[0].get(change[1], ...) != change[2]]
    if not changes:
        return None
    section, key, value = rng.choice(changes)
    section[key] = value
    if kind == "omit key":
        del section[key]
    try:
        if not probes.can_attend(probes.build(file).config):
            return None
    except Exception:
        return None
    return f"omit {key}" if kind == "omit key" else f"{key} = {json.dumps(value)}"


def edit_tensors(kind: str, probe: Json, rng: random.Random) -> tuple[str, Shapes]:
    shapes: Shapes = dict(probe["saved"])
    # Each kind of tensor is as likely as another, however many layers and experts have it.
    kinds: dict[str, list[str]] = {}
    for name in sorted(shapes):
        kinds.setdefault("".join(c for c in name if not c.isdigit()), []).append(name)
    name = rng.choice(rng.choice(list(kinds.values())))
    module, _, leaf = name.rpartition(".")
    if kind == "drop":
        del shapes[name]
    elif kind == "rename":
        shapes[rng.choice([f"_orig_mod.{name}", f"{module}.base_layer.{leaf}"])] = shapes.pop(name)
    elif kind == "reshape":
        shape = shapes[name]
        axis = rng.randrange(len(shape) or 1)
        grown = [size + (at == axis) for at, size in enumerate(shape)]
        shapes[name] = rng.choice([grown, grown, shape[::-1], [math.prod(shape)]])
    elif kind == "add":
        shapes.setdefault(f"{module}.{rng.choice(['bias', 'weight_copy'])}", shapes[name][:1])
    elif kind == "held names":
        return kind, probe["held"]
    elif kind == "no prefix":
        return kind, {
            n.removeprefix("model.").removeprefix("transformer."): s for n, s in shapes.items()
        }
    elif kind == "swap tie":
        for copied, original in probe["tied"].items():
            shapes[copied] = probe["held"][copied]
            if rng.random() < 0.5:
                shapes.pop(original, None)
    return f"{kind} {name}" if kind in ("drop", "rename", "reshape", "add") else kind, shapes


def write_checkpoint(folder: Path, file: Json, shapes: Shapes) -> None:
    header: Json = {"__metadata__": {"format": "pt"}}
    end = 0
    for name, shape in shapes.items():
        start, end = end, end + math.prod(shape) * BYTES_PER_VALUE
        header[name] = {"dtype": "BF16", "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with (folder / "model.safetensors").open("wb") as weights:
        weights.write(struct.pack("<Q", len(text)) + text)
        weights.truncate(8 + len(text) + end)
    (folder / "config.json").write_text(json.dumps(file | {"dtype": "bfloat16"}, indent=1))


def ask_loader(folder: Path, class_name: str) -> str:
    import transformers

    try:
        config = transformers.AutoConfig.from_pretrained(folder)
        _, info = getattr(transformers, class_name).from_pretrained(
            folder,
            config=config,
            device_map="meta",
            output_loading_info=True,
            attn_implementation="eager",
        )
    except Exception:
        return "raises"
    if info["missing_keys"]:
        return "leaves weights uninitialised"
    return "leaves tensors unused" if info["unexpected_keys"] else "loads"


def grade(loader: str, outcome: harness.Outcome) -> str:
    if outcome.exit_code == 2:
        return "declined"
    if loader == "leaves tensors unused":
        return "unused tensors, " + ("failed" if outcome.exit_code else "passed")
    if (loader == "loads") == (outcome.exit_code == 0):
        return "both refuse" if outcome.exit_code else "both accept"
    if {error["rule"] for error in outcome.errors} == {"heads-share-kv-heads"}:
        return "loads, but its heads do not divide"
    if outcome.exit_code:
        return "false failure"
    is_partial = any("model.safetensors" in item["subject"] for item in outcome.report["unchecked"])
    return "passed, with tensors listed as not compared" if is_partial else "false pass"


def compare(model_type: str, edit_count: int, contracts: list[str], verbose: bool) -> Counter[str]:
    from from_transformers import probes

    toys = []
    for variant in probes.variants(model_type):
        seen = probes.probes(variant, PROBES, PROBE_COUNT)
        toys += sorted(seen, key=lambda p: sum(map(math.prod, p["saved"].values())))[
            :SMALLEST_PROBES
        ]
    path = ANSWERS / f"{model_type}.json"
    answers: dict[str, str] = json.loads(path.read_text()) if path.exists() else {}
    counts: Counter[str] = Counter()
    for seed in range(edit_count):
        rng, kind = random.Random(f"{model_type} {seed}"), EDITS[seed % len(EDITS)]
        probe = rng.choice(toys)
        file, shapes = copy.deepcopy(probe["config"]), probe["saved"]
        if kind in ("key", "omit key"):
            edit = edit_config(kind, file, rng)
        else:
            edit, shapes = edit_tensors(kind, probe, rng)
        if edit is None:
            continue
        with tempfile.TemporaryDirectory() as folder:
            write_checkpoint(Path(folder), file, shapes)
            case = hashlib.sha256(json.dumps([file, shapes]).encode()).hexdigest()[:16]
            if case not in answers:
                answers[case] = ask_loader(Path(folder), file["architectures"][0])
            outcome = harness.kvcontract("check", *contracts, folder)
        result = grade(answers[case], outcome)
        counts[result] += 1
        if result.startswith("false") or (
            verbose and not result.startswith("both") and "failed" not in result
        ):
            said = [f"{item['rule']}: {item['message']}" for item in outcome.errors]
            said += [
                item["reason"] for item in outcome.report["unchecked"] if item["kind"] != "open"
            ]
            print(f"{result}: {model_type} {seed}, {edit}: the loader {answers[case]}; {said[:2]}")
    ANSWERS.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(answers))
    return counts


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model_types", nargs="*", metavar="MODEL_TYPE", help="default: all")
    parser.add_argument("--edits", type=int, default=24, help="for each model type")
    parser.add_argument("--contracts", help="a folder of manifests that are not built in yet")
    parser.add_argument("--verbose", action="store_true", help="also list what was not decided")
    options = parser.parse_args()
    harness.run_inside("transformers", [*REQUIREMENTS, "accelerate"])
    import transformers

    transformers.logging.set_verbosity(transformers.logging.CRITICAL)
    transformers.logging.disable_progress_bar()
    contracts = ["--contracts", options.contracts] if options.contracts else []
    model_types = options.model_types or manifest_types()
    counts: Counter[str] = Counter()
    for model_type in model_types:
        counts += compare(model_type, options.edits, contracts, options.verbose)
    print(f"{counts.total()} checkpoints of {len(model_types)} model types")
    for result in sorted({*counts, "false failure", "false pass"}):
        print(f"{result}: {counts[result]}")
    return 1 if not counts or counts["false failure"] or counts["false pass"] else 0


if __name__ == "__main__":
    sys.exit(main())
