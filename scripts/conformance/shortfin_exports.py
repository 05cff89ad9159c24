#!/usr/bin/env python3
"""Checks kvcontract against exports that the real sharktank makes of toy models.

Each untouched export must get its known verdict, and a sound one must pass in every subset of
model, config and module. A copy with one key edited must fail with one error, located at that key.
Each release's server then parses configs of every release, with keys dropped and added, and
kvcontract must refuse the same ones.

Exports are kept, so a second run only checks. The first run installs several gigabytes.
"""

from __future__ import annotations

import argparse
import copy
import itertools
import json
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import harness
from harness import Json
from shortfin_variants import VARIANTS, Variant, export, run_python

SERVER = Path(__file__).with_name("shortfin_server.py").resolve()
CACHE = "paged_kv_cache"

# What was tried, and what is wrong with the result, if anything.
Trial = tuple[str, str | None]


def config_of(variant: Variant) -> Json:
    config: Json = json.loads((variant.folder / "config.json").read_text())
    return config


def section_with(config: Json, key: str) -> Json:
    section: Json = config[CACHE] if key in config.get(CACHE, {}) else config
    return section


def runtime_of(release: str) -> str:
    return f"shortfin@{release.removesuffix('.0')}"


def summary(outcome: harness.Outcome) -> str:
    messages = [f"{item['rule']}: {item['message']}" for item in outcome.report["findings"]]
    return f"exit {outcome.exit_code}, {messages or outcome.report['unchecked']}"


def untouched(variant: Variant) -> Iterator[Trial]:
    named = harness.kvcontract("check", variant.folder, "--runtime", runtime_of(variant.release))
    if variant.fault:
        yield variant.fault, None if named.exit_code == 1 else summary(named)
        return
    dated = harness.kvcontract("check", variant.folder)
    unclean = [
        outcome for outcome in (named, dated) if outcome.exit_code or outcome.report["findings"]
    ]
    yield "the folder", summary(unclean[0]) if unclean else None


def model_of(variant: Variant) -> Path:
    return variant.folder / ("model.gguf" if variant.source == "gguf" else "model.irpa")


def subsets(variant: Variant) -> Iterator[Trial]:
    files = [model_of(variant), variant.folder / "config.json", variant.folder / "model.mlir"]
    for size in (1, 2):
        for given in itertools.combinations(files, size):
            outcome = harness.kvcontract("check", *given)
            name = " and ".join(path.name for path in given)
            yield name, None if outcome.exit_code == 0 else summary(outcome)


def wrong_values(variant: Variant, config: Json) -> dict[str, Any]:
    cache = config[CACHE]
    values: dict[str, Any] = {
        "attention_head_count_kv": variant.sizes.query_heads,
        "attn_head_dim": 2 * config["attn_head_dim"],
        "transformer_block_count": config["transformer_block_count"] + 2,
        "block_seq_stride": 2 * cache["block_seq_stride"],
        "prefill_batch_sizes": [*config["prefill_batch_sizes"], 13],
        "decode_batch_sizes": [13],
        "module_name": "llama",
    }
    if "kv_cache_dtype" in cache:
        values["kv_cache_dtype"] = "float32"
    if "has_prefill_position" in config:
        values["has_prefill_position"] = not config["has_prefill_position"]
    if pages := cache.get("paged_kv_block_size_elements_per_device"):
        values["paged_kv_block_size_elements_per_device"] = [*pages[:-1], 5 * pages[-1]]
    return values


def edits(variant: Variant, scratch: Path) -> Iterator[Trial]:
    path = scratch / "config.json"
    for key, value in wrong_values(variant, config_of(variant)).items():
        config = config_of(variant)
        section_with(config, key)[key] = value
        # One key to a line, so that a line names a key.
        lines = json.dumps(config).replace(', "', ',\n"').replace('{"', '{\n"').splitlines()
        path.write_text("\n".join(lines))
        outcome = harness.kvcontract(
            "check", model_of(variant), path, variant.folder / "model.mlir"
        )
        places = outcome.errors[0]["locations"] if len(outcome.errors) == 1 else []
        blamed = [lines[place["line"] - 1] for place in places if place.get("file") == str(path)]
        is_right = outcome.exit_code == 1 and blamed and blamed[0].startswith(f'"{key}"')
        yield f"{key} = {value}", None if is_right else f"at {blamed}: {summary(outcome)}"


def config_changes(config: Json) -> Iterator[tuple[str, Json]]:
    for key in [*config, *config[CACHE]]:
        changed = copy.deepcopy(config)
        del section_with(changed, key)[key]
        yield f"without {key}", changed
    yield "with an unknown key", config | {"note": 1}
    for key, value in {"note": 1, "prefix_sharing_algorithm": "none"}.items():
        yield f"with {CACHE}.{key}", config | {CACHE: config[CACHE] | {key: value}}


def as_documented_for_first_release(config: Json, kv_heads: int) -> Json:
    """The first exporter's config had to be edited by hand before the server took it."""
    cache = {"block_seq_stride": config.pop("block_seq_stride"), "device_block_count": 256}
    return config | {"attn_head_count": kv_heads, CACHE: cache}


def parsed_configs(release: str, variants: list[Variant], scratch: Path) -> Iterator[Trial]:
    own = {variant.release: config_of(variant) for variant in reversed(variants)}
    if "3.0.0" in own:
        own["3.0.0"] = as_documented_for_first_release(own["3.0.0"], variants[0].sizes.kv_heads)
    configs = {f"the config of {other}": config for other, config in own.items()}
    configs |= config_changes(own[release])
    answers = run_python(release, scratch, SERVER, given=json.dumps(list(configs.values())))
    for (name, config), is_accepted in zip(configs.items(), json.loads(answers), strict=True):
        path = scratch / "config.json"
        path.write_text(json.dumps(config))
        outcome = harness.kvcontract("check", path, "--runtime", runtime_of(release))
        agrees = outcome.exit_code == (0 if is_accepted else 1)
        server = "accepts" if is_accepted else "refuses"
        yield name, None if agrees else f"the server {server} it: {summary(outcome)}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="*", help="of RELEASE/VARIANT: '3.8.0/*'")
    pattern = parser.parse_args().pattern
    variants = [variant for variant in VARIANTS if fnmatch(variant.label, pattern)]
    for variant in variants:
        export(variant)

    tried: Counter[str] = Counter()
    wrong: Counter[str] = Counter()

    def record(kind: str, subject: str, trials: Iterator[Trial]) -> None:
        for name, problem in trials:
            tried[kind] += 1
            if problem:
                wrong[kind] += 1
                print(f"{subject}, {name}: {problem}")

    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        for variant in variants:
            record("untouched exports", variant.label, untouched(variant))
            if not variant.fault:
                record("subsets of their files", variant.label, subsets(variant))
                record("one-key edits", variant.label, edits(variant, scratch))
        unsharded = [variant for variant in variants if variant.tensor_parallel == 1]
        for release in sorted({variant.release for variant in variants}):
            trials = parsed_configs(release, [*unsharded, *variants], scratch)
            record("configs that the server parsed", release, trials)
    for kind, count in tried.items():
        print(f"{count - wrong[kind]} of {count} right: {kind}")
    return 0 if tried and not wrong else 1


if __name__ == "__main__":
    sys.exit(main())
