"""Grades kvcontract on one observed model folder. Each grade comes with its reason."""

from __future__ import annotations

import json
import tempfile
from pathlib import Path

import harness
from harness import Json

from . import DECODER_KEYS

Result = tuple[str, str]
RIGHT = ("right", "")

# A latent layer has no KV heads of its own: its rank takes their place.
KV_KEYS = ("kv_lora_rank", "num_key_value_heads", "kv_n_heads", "encoder_num_key_value_heads")


def alarms(outcome: harness.Outcome) -> list[str]:
    """Leaves out a true one: transformers never saves the prediction layers that it declares."""
    return [
        finding["message"]
        for finding in outcome.report["findings"]
        if finding["severity"] != "note" and finding["rule"] != "prediction-layers"
    ]


def grade_cache(outcome: harness.Outcome, seen: Json) -> Result:
    if outcome.exit_code == 2:
        unchecked = outcome.report["unchecked"]
        return "declined", "; ".join(item["reason"] for item in unchecked if item["kind"] != "open")
    model = outcome.report["model"]
    if len(model["layers"]) != len(seen["layers"]):
        return "wrong", f"{len(model['layers'])} layers, not {len(seen['layers'])}"
    for index, (ours, theirs) in enumerate(zip(model["layers"], seen["layers"], strict=True)):
        compared = {key: ours[key] for key in theirs} if ours and theirs else ours
        if compared != theirs:
            return "wrong", f"layer {index} is {ours}, not {theirs}"
    return RIGHT


def as_observed(store: Json) -> Json:
    """A store with no dtype has the cache's, and a model that states none is built in bf16."""
    if store["kind"] == "shared":
        return {"kind": "shared", "layer": store["layer"]}
    sizes = {
        "shape": store["shape"],
        "dtype": store["dtype"] or "bf16",
        "ratio": store.get("ratio", 1),
    }
    return {"kind": store["kind"], **sizes}


def grade_stores(outcome: harness.Outcome, seen: Json) -> Result | None:
    """None if neither side has a store. Their names and their order are not compared."""
    reported = outcome.report["model"].get("stores", [[]] * len(seen["stores"]))
    if not any(reported) and not any(seen["stores"]):
        return None
    for index, (stores, theirs) in enumerate(zip(reported, seen["stores"], strict=True)):
        ours = sorted(map(as_observed, stores), key=str)
        if ours != sorted(theirs, key=str):
            return "wrong", f"layer {index} has {ours}, not {sorted(theirs, key=str)}"
    return RIGHT


def grade_weights(outcome: harness.Outcome, seen: Json) -> Result | None:
    """Untouched weights must pass. Declined means that no attention weight was compared."""
    if raised := alarms(outcome):
        return "wrong", f"false alarm: {raised[0]}"
    if not any(seen["layers"]):
        return None
    compared = [item for item in outcome.report["compared"] if item["rule"] == "weight-shape"]
    if outcome.report["verdict"] != "pass" or len(compared) < 2:  # one is only the embedding
        return "declined", str(outcome.report["unchecked"])
    return RIGHT


def attention_section(config: Json) -> Json:
    inner = [config[key] for key in (*DECODER_KEYS, "attn_config") if config.get(key)]
    return attention_section(inner[0]) if inner else config


def grade_edit(folder: Path) -> Result | None:
    """Another count of KV heads must be one error, at that key. None if there is no such key."""
    config = json.loads((folder / "config.json").read_text())
    section = attention_section(config)
    key = next((key for key in KV_KEYS if section.get(key)), None)
    if "compress_rates" in section:  # DeepSeek-V4's one head is its latent
        key = "head_dim"
    if key is None or section.get("multi_query"):  # that flag overrules the key
        return None
    section[key] = edited = section[key] * 2 if section[key] < 8 else section[key] // 2
    text = json.dumps(config, indent=2)
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "config.json").write_text(text)
        Path(scratch, "model.safetensors").symlink_to(folder / "model.safetensors")
        errors = harness.kvcontract("check", "--headers-only", scratch).errors
    if len(errors) != 1:
        return "wrong", f"{len(errors)} errors after editing {key}"
    location = errors[0]["locations"][0]
    line = text.splitlines()[location.get("line", 1) - 1]
    if not line.strip().startswith(f'"{key}": {edited}'):
        return "wrong", f"editing {key} gives: {errors[0]['message']}, at {location}"
    return RIGHT
