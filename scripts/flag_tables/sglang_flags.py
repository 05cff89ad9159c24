#!/usr/bin/env python3
"""Writes contracts/flags/sglang.toml from the real parser of each release's wheel.

It stops at a converter that it has no type for, and where a type and its converter disagree on
one of PROBES.
"""

from __future__ import annotations

import argparse
import json
import multiprocessing
import re
from dataclasses import replace
from decimal import Decimal
from typing import Any, NoReturn

import sglang_parser
import sglang_variables
from flag_table import Row, argparse_row, write_table
from sglang_parser import RELEASES

PARSER = {"abbreviations": True, "joined_values": True}

DIGITS = r"\d+(?:_\d+)*"
MANTISSA = rf"(?:{DIGITS}(?:\.(?:{DIGITS})?)?|\.{DIGITS})"
TYPES: dict[str, dict[str, Any]] = {
    "int": {"about": "a whole number", "kind": "number", "pattern": rf"\s*([+-]?{DIGITS})\s*"},
    "float": {
        "about": "a number",
        "kind": "number",
        "pattern": rf"\s*([+-]?{MANTISSA}(?:[eE][+-]?{DIGITS})?)\s*",
        "words": ["inf", "Inf", "infinity", "Infinity", "nan", "NaN"],
    },
    "size": {
        "about": "a whole number, or one such as 32k (32000) or 32Ki (32768)",
        "kind": "number",
        "pattern": rf"\s*([+-]?{DIGITS}|\d+(?:\.\d+)?[kMGT]|\d+[KMGT]i)\s*",
        "units": {unit: 1000**power for power, unit in enumerate("kMGT", 1)}
        | {f"{unit}i": 1024**power for power, unit in enumerate("KMGT", 1)},
    },
    "count_or_auto": {
        "about": "a positive whole number, or auto",
        "kind": "number",
        "pattern": r"\d+",
        "least": 1,
        "nulls": ["auto"],
    },
    "true_or_false": {
        "about": "true or false",
        "kind": "boolean",
        "trues": ["true", "True", "TRUE"],
        "falses": ["false", "False", "FALSE"],
    },
    "optional_text": {"about": "text, or None", "nulls": ["None", ""]},
    "json": {"about": "JSON", "kind": "json"},
}
# An empty variable counts as unset.
TYPES |= {f"{name}_variable": TYPES[name] | {"nulls": [""]} for name in ("int", "float")}
TYPES["bool_variable"] = {
    "about": "true or false",
    "kind": "boolean",
    "ignores_case": True,
    "trues": ["1", "true", "yes", "y", "on"],
    "falses": ["0", "false", "no", "n", "off"],
    "nulls": [""],
}
CONVERTERS = {
    "str": "",
    "int": "int",
    "float": "float",
    "human_readable_int": "size",
    "_paged_experts_num_resident": "count_or_auto",
    "_parse_strict_thinking": "true_or_false",
    "nullable_str": "optional_text",
    "loads": "json",
    "json_list_type": "json",
    "parse_cuda_graph_config_arg": "json",
    # These only give a better message for a word that is no longer a choice.
    "parse": "",
    "parse_cuda_graph_backend_arg": "",
}
# It checks the members too. The contract leaves its flag unmodelled.
STRICTER = {"parse_cuda_graph_config_arg"}
# The parser takes any text for this, and the server decodes it at once.
DECODED_LATER = {"json_model_override_args": "json"}
PLAIN_PROBES = """
    0 1 -1 +4 007 1_000 1__0 _1 1_ 0x10 1,000 8.0 0.9 .9 9. . 1e3 1E-3 1e 1_0.5 90%
    32k 32K 200k 1.5k 1.0005k .5k 1.k -1k 1_0k 1m 1M 2G 1T 32Ki 32ki 1.5Ki 1Mi 1KiB k
    inf Infinity nan auto Auto None none null true True FALSE yes word
    {} [1,2] {"a":1} {'a':1} {"a":1,} {a:1} "text"
"""
PROBES = ["", " ", " 8 ", "8 k", " 8k ", *PLAIN_PROBES.split()]
REFUSED = object()

# What took the place of a flag that a parser knows only to refuse it.
ADVICE = {
    "--disable-cuda-graph": "use --disable-decode-cuda-graph --disable-prefill-cuda-graph",
    "--disable-fast-image-processor": "use --image-processor-backend pil",
    "--enable-deepep-moe": "use --moe-a2a-backend deepep",
    "--enable-dp-attention": "use --attn-dp-size in place of --dp-size",
    "--enable-ep-moe": "use --ep-size",
    "--enable-flashinfer-allreduce-fusion": "use --flashinfer-allreduce-fusion-backend auto",
    "--enable-flashinfer-cutedsl-moe": "use --moe-runner-backend flashinfer_cutedsl",
    "--enable-flashinfer-cutlass-moe": "use --moe-runner-backend flashinfer_cutlass",
    "--enable-flashinfer-mxfp4-moe": "use --moe-runner-backend flashinfer_mxfp4",
    "--enable-flashinfer-trtllm-moe": "use --moe-runner-backend flashinfer_trtllm",
    "--enable-triton-kernel-moe": "use --moe-runner-backend triton_kernel",
    "--monokernel-backend": "use --enable-nvidia-megakernel or --enable-amd-monokernel",
}
# `sglang serve` takes these off the line before the parser sees it.
SERVE_ROWS = [Row(("--model-type",)), Row(("--dry-run",), count=0)]


def read_as(kind: dict[str, Any], word: str) -> Any:
    """What the table's type makes of a word."""
    if word in kind.get("nulls", ()):
        return None
    if word in kind.get("words", ()):
        return float(word)
    match kind.get("kind"):
        case "boolean":
            return word in kind["trues"] if word in kind["trues"] + kind["falses"] else REFUSED
        case "json":
            try:
                return json.loads(word, parse_constant=lambda _: REFUSED)
            except ValueError:
                return REFUSED
        case "number":
            found = re.fullmatch(kind["pattern"], word)
            if not found:
                return REFUSED
            text = found[found.lastindex or 0]
            for unit, factor in kind.get("units", {}).items():
                if text.endswith(unit):
                    return int(Decimal(text.removesuffix(unit)) * factor)
            return float(text) if float(text) >= kind.get("least", float(text)) else REFUSED
    return word


def converted(converter: Any, word: str) -> Any:
    try:
        return converter(word)
    except (argparse.ArgumentTypeError, ValueError):
        return REFUSED


def type_name(action: argparse.Action) -> str:
    converter: Any = action.type or str
    name = CONVERTERS[converter.__name__]
    for word in PROBES:
        ours, real = read_as(TYPES.get(name, {}), word), converted(converter, word)
        lenient = real is REFUSED and converter.__name__ in STRICTER
        not_json = name == "json" and word == "Infinity"  # Python's own reader takes it
        if ours != real and repr(ours) != repr(real) and not lenient and not not_json:
            raise RuntimeError(f"{action.option_strings[0]} reads {word!r} as {real!r}")
    return DECODED_LATER.get(action.dest, name)


def refuse(message: str) -> NoReturn:
    raise ValueError(message)


def row_of(action: argparse.Action) -> Row:
    row = argparse_row(action, type_name)
    if type(action).__name__ == "DeprecatedAction":
        parser: Any = argparse.Namespace(error=refuse)
        try:
            action(parser, argparse.Namespace(), None, row.names[0])
        except ValueError:
            return replace(row, refusal=ADVICE.get(row.names[0], "leave it out"))
    taken = (word for word in row.choices if converted(action.type or str, word) is not REFUSED)
    return replace(row, choices=tuple(taken))


def variable_rows(release: str) -> list[Row]:
    """From 1.0 a malformed variable stops the start. Only those in the contract need a row."""
    is_strict = "def validate_env_values" in sglang_variables.environ_of(release)
    kinds = sglang_variables.registered(release if is_strict else RELEASES[-1])
    return [
        Row(variable=name, type=f"{kind.lower()}_variable" if is_strict else "")
        for name, kind in kinds.items()
        if f"{kind.lower()}_variable" in TYPES
        and (
            sglang_variables.is_in_contract(name, "modelled")
            or (is_strict and sglang_variables.is_in_contract(name, "inert"))
        )
    ]


def rows_of(release: str) -> list[Row]:
    parser = sglang_parser.parser_of(sglang_parser.load(release))
    serve = sglang_parser.source_of(release) / "sglang/cli/serve.py"
    text = serve.read_text() if serve.exists() else ""
    own = [row for row in SERVE_ROWS if f'"{row.names[0]}"' in text]
    return [row_of(action) for action in parser._actions] + own + variable_rows(release)


def main() -> None:
    sglang_parser.enter_environment()
    with multiprocessing.Pool(1, maxtasksperchild=1) as pool:
        rows = dict(zip(RELEASES, pool.map(rows_of, RELEASES, chunksize=1), strict=True))
    write_table("sglang", __file__, PARSER, TYPES, rows)


if __name__ == "__main__":
    main()
