"""Prints, as JSON, each flag of one release and what its converter makes of some words.

vllm_probe.py SOURCES WORDS_AS_JSON
"""

from __future__ import annotations

import argparse
import contextlib
import io
import json
import sys
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from flag_table import argparse_row
from vllm_parser import import_without_dependencies, made_from_placeholders, serve_parser

REFUSED = "<refused>"
# Flags that show a habit of the parser, and the setting that must then hold a value.
HABITS = {
    "abbreviations": (["--tensor-parallel-s", "2"], "tensor_parallel_size", 2),
    "joined_values": (["--seed=2"], "seed", 2),
    "underscores": (["--tensor_parallel_size", "2"], "tensor_parallel_size", 2),
    "dotted_keys": (["--hf-overrides.a.b", "c"], "hf_overrides", {"a": {"b": "c"}}),
    "dashed_values": (["--revision", "-x"], "revision", "-x"),
    "attached_values": (["-qfp8"], "quantization", "fp8"),
}


def converted(action: argparse.Action, word: str) -> object:
    try:
        value = action.type(word) if callable(action.type) else word
        if type(action).__name__ == "StoreBoolean":  # it converts as it stores
            action(argparse.ArgumentParser(), stored := argparse.Namespace(), word)
            value = getattr(stored, action.dest)
    except Exception:
        return REFUSED
    return value if isinstance(value, str | int | float | None) else "<json>"


def later_choices(action: argparse.Action) -> list[str | None] | None:
    """The words of a flag that the parser leaves for vLLM's config to check."""
    if action.dest == "kv_cache_dtype":
        return list(sys.modules["vllm.config.cache"].KV_CACHE_DTYPES)
    if action.dest != "attention_backend":
        return None
    attention = sys.modules["vllm.config.attention"]
    names = [None, *attention.AttentionBackendEnum.__members__]
    with contextlib.suppress(ValueError):
        attention.AttentionConfig.validate_backend_before("auto")
        names.append("auto")
    return names


def describe(action: argparse.Action, serve: argparse.ArgumentParser, words: list[str]) -> Any:
    action.choices = action.choices or later_choices(action)
    row = argparse_row(action, lambda _: "")
    if opposite := getattr(action, "negative_option_strings", None):  # --disable-x for --enable-x
        names = [name for name, own in serve._option_string_actions.items() if own is action]
        row = replace(
            row,
            names=tuple(name for name in names if name not in opposite),
            negations=tuple(name for name in names if name in opposite),
        )
    # Some list the word None, which their converter turns into something that they do not list.
    taken = [word for word in row.choices if converted(action, word) in (action.choices or ())]
    return {
        "row": asdict(replace(row, choices=tuple(taken))),
        "values": [converted(action, word) for word in words] if row.count else [],
    }


def has_habit(parser: argparse.ArgumentParser, flags: list[str], name: str, value: object) -> bool:
    try:
        with contextlib.redirect_stderr(io.StringIO()):
            return bool(getattr(parser.parse_args(["serve", "model", *flags]), name) == value)
    except (SystemExit, AttributeError):
        return False


def main() -> None:
    sources, words = Path(sys.argv[1]), json.loads(sys.argv[2])
    with contextlib.redirect_stdout(sys.stderr):
        import_without_dependencies(sources)
        parser, serve = serve_parser()
        found = {
            "flags": [
                describe(each, serve, words) for each in serve._actions if each.option_strings
            ],
            "habits": {name: has_habit(parser, *trial) for name, trial in HABITS.items()},
            "doubtful": sorted(made_from_placeholders(serve)),
        }
    json.dump(found, sys.stdout)


if __name__ == "__main__":
    main()
